// Finds the checkpoint to resume from, and checks that it is this job's.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/store/manifest_directory.hpp>
#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/shape.hpp>

namespace tidegate::detail {

/// Why each checkpoint cannot be used, by the number of its record.
using damage_causes = std::map<std::uint64_t, std::string>;

template <class Use>
struct found_checkpoint {
    deferred<recovery_point, Use> point;
    std::uint64_t number = 0;                    // of its record, or 0
    std::uint64_t previous = 0;                  // as that record gives it
    deferred<damage_causes, Use> passed_over{};  // what `point.damaged` lists

    /// The newest record that is, or may have been, a checkpoint.
    [[nodiscard]] std::uint64_t newest() const {
        return passed_over.empty() ? number : passed_over.rbegin()->first;
    }
};

/// What is wrong with a checkpoint whose record can be read, if anything is.
template <class Use>
std::optional<std::string> damage_in(const manifest_directory<Use>& directory,
                                     const deferred<manifest_record, Use>& record,
                                     const deferred<damage_causes, Use>& rejected) {
    const std::string name = "'" + directory.record_path(record.number) + "' ";
    if (const auto cause = rejected.find(record.number); cause != rejected.end()) {
        return name + "cannot be restored: " + cause->second;
    }
    if (const auto fault = directory.fault_in(*record.checkpoint)) {
        return name + "names a damaged file: " + *fault;
    }
    if (directory.noted_damaged().contains(record.number)) {
        return name + "is damaged, as '" + directory.damage_note_path(record.number) + "' explains";
    }
    return std::nullopt;
}

/// Walks back from the newest record of the last listing, past the checkpoints that a job has
/// `rejected`. Throws `errc::damaged` rather than find nothing in a store that once held something.
template <class Use>
found_checkpoint<Use> find_latest(const manifest_directory<Use>& directory,
                                  const deferred<damage_causes, Use>& rejected = {}) {
    found_checkpoint<Use> found;
    auto& damaged = found.point.damaged;
    // Notes the damage of record `number`, and gives the highest record number up to `most`.
    const auto skip = [&](std::uint64_t number, std::uint64_t most, const std::string& cause) {
        damaged.push_back({directory.record_path(number), cause});
        found.passed_over[number] = cause;
        const auto above = directory.records().upper_bound(most);
        return above == directory.records().begin() ? 0 : *std::prev(above);
    };

    for (std::uint64_t number = directory.newest(); number > 0;) {
        if (!directory.records().contains(number)) {
            number = skip(number, number - 1, "'" + directory.record_path(number) + "' is missing");
            continue;
        }
        try {
            auto record = directory.read(number);
            if (found.point.store_id.empty()) found.point.store_id = record.store_id;
            if (!record.checkpoint) {
                number = record.previous;
            } else if (const auto cause = damage_in(directory, record, rejected)) {
                number = skip(number, record.previous, *cause);
            } else {
                found.point.checkpoint = std::move(record.checkpoint);
                found.number = number;
                found.previous = record.previous;
                return found;
            }
        } catch (const error& failure) {
            if (failure.code() != errc::damaged) throw;
            number = skip(number, number - 1, failure.what());
        }
    }

    const std::string none = "no checkpoint in '" + directory.root() + "' is whole: ";
    if (!damaged.empty()) raise(errc::damaged, none + damaged.front().cause);
    if (directory.records().empty() && !directory.state_files().empty()) {
        raise(errc::damaged, none + "it has state files, and its manifests are missing");
    }
    return found;
}

template <class Use = on_use>
void check_settings(const std::vector<job_setting>& stored, const std::vector<job_setting>& given,
                    const std::string& path) {
    deferred<std::map<std::string, std::pair<std::string, std::string>>, Use> both;
    for (const job_setting& each : stored) both[each.name].first = "'" + each.value + "'";
    for (const job_setting& each : given) {
        both[each.name].second = "'" + each.value + "'";
        if (each.value == retired_setting) both.erase(each.name);
    }
    const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
    for (const auto& [name, values] : both) {
        if (values.first == values.second) continue;
        std::string message = "the checkpoint '" + path + "' is of a different job: its ";
        message += name + " is " + shown(values.first) + ", and this job's is ";
        raise(errc::incompatible,
              message + shown(values.second) + "; " + std::string(how_to_start_over));
    }
}

/// A type whose shape was not stored is taken on trust, and gains one at the next checkpoint.
template <class = on_use>
void check_shapes(const std::vector<type_shape>& stored, const std::vector<type_shape>& given,
                  const std::string& path) {
    for (const type_shape& now : given) {
        const auto before = std::ranges::find_if(
            stored, [&](const type_shape& each) { return each.name == now.name; });
        if (before == stored.end() || can_read_shape(before->shape, now.shape)) continue;
        std::string message = "the checkpoint '" + path + "' stores its " + now.name + " as ";
        message += before->shape + ", and this job's " + now.name + " is " + now.shape;
        raise(errc::incompatible,
              message + "; change the type back or, " + std::string(how_to_start_over));
    }
}

}  // namespace tidegate::detail
