// Finds the checkpoint to resume from, and checks that it is this job's.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/manifest_directory.hpp>
#include <tidegate/checkpoint/store_options.hpp>

namespace tidegate::detail {

struct found_checkpoint {
    recovery_point point;
    std::uint64_t number = 0;    // of its record, or 0
    std::uint64_t previous = 0;  // as that record gives it
};

/// Walks back from the newest record of the last listing. Throws `errc::damaged` rather than find
/// nothing in a store that once held something.
inline found_checkpoint find_latest(const manifest_directory& directory) {
    found_checkpoint found;
    std::vector<damaged_checkpoint>& damaged = found.point.damaged;
    // Gives the newest record that is at most `most`.
    const auto skip = [&](std::uint64_t number, std::uint64_t most, std::string cause) {
        damaged.push_back({directory.record_path(number), std::move(cause)});
        const auto above = directory.records().upper_bound(most);
        return above == directory.records().begin() ? 0 : *std::prev(above);
    };

    for (std::uint64_t number = directory.newest(); number > 0;) {
        if (!directory.records().contains(number)) {
            number = skip(number, number - 1, "'" + directory.record_path(number) + "' is missing");
            continue;
        }
        try {
            manifest_record record = directory.read(number);
            if (!record.checkpoint) {
                number = record.previous;
            } else if (auto fault = directory.fault_in(*record.checkpoint)) {
                number =
                    skip(number, record.previous,
                         "'" + directory.record_path(number) + "' names a damaged file: " + *fault);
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

inline void check_settings(const std::vector<job_setting>& stored,
                           const std::vector<job_setting>& given, const std::string& path) {
    std::map<std::string, std::pair<std::string, std::string>> both;
    for (const job_setting& each : stored) both[each.name].first = "'" + each.value + "'";
    for (const job_setting& each : given) both[each.name].second = "'" + each.value + "'";
    const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
    for (const auto& [name, values] : both) {
        if (values.first == values.second) continue;
        std::string message = "the checkpoint '" + path + "' is of a different job: its ";
        message += name + " is " + shown(values.first) + ", and this job's is ";
        raise(errc::incompatible,
              message + shown(values.second) + "; to start over, use a new checkpoint directory");
    }
}

}  // namespace tidegate::detail
