// The files of an external shuffle: partitions, and a manifest for each data set.
#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/if_found.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/shuffle/detail/remove_each.hpp>
#include <tidegate/shuffle/partition_file.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>

namespace tidegate::detail {

inline constexpr file_format data_set_format{"TGDATSET", 1, "a data set's manifest"};

template <class = on_use>
std::vector<partition_id> ids_of(const std::vector<partition_descriptor>& partitions) {
    std::vector<partition_id> ids;
    ids.reserve(partitions.size());
    for (const partition_descriptor& each : partitions) ids.push_back(each.id);
    return ids;
}

/// The blocking work of `external_shuffle`.
template <class = on_use>
class shuffle_directory {
public:
    shuffle_directory(any_file_system files, std::string path, any_checksum checksum)
        : files_(std::move(files)), path_(std::move(path)), checksum_(checksum) {
        if (path_.empty()) raise(errc::invalid_argument, "external_shuffle: name a directory");
    }

    [[nodiscard]] partition_descriptor describe(const partition_id& id) const {
        return {id, std::nullopt, partition_path(path_, id)};
    }

    [[nodiscard]] std::vector<partition_id> missing(const std::vector<partition_id>& ids,
                                                    const std::stop_token& stop) const {
        std::vector<partition_id> gone;
        for (const partition_id& id : ids) {
            const std::string path = partition_path(path_, id);
            if (!if_found([&] { return files_.open(path, stop).size(); })) gone.push_back(id);
        }
        return gone;
    }

    void remove(const std::vector<partition_id>& ids, const std::stop_token& stop) const {
        std::vector<std::string> paths;
        paths.reserve(ids.size());
        for (const partition_id& id : ids) paths.push_back(partition_path(path_, id));
        remove_each(files_, paths, stop);
    }

    void publish(data_set_id set, const std::vector<partition_id>& ids,
                 const std::stop_token& stop) const {
        if (const auto gone = missing(ids, stop); !gone.empty()) {
            throw partition_error(gone.front(), "its file is missing");
        }
        const auto file = frame(data_set_format, text_as_bytes(encode(ids)), checksum_);
        try {
            write_file(files_, manifest_of(set), bytes_as_text(file), {.sync = true, .stop = stop});
        } catch (const error& failure) {
            // An earlier try may have written it and lost the answer.
            if (failure.code() != errc::already_exists || read(manifest_of(set), stop) != ids) {
                throw;
            }
            files_.sync_directory(path_);
        }
    }

    /// The manifest goes first, so that none names a removed file. Another set's is left alone.
    void withdraw(data_set_id set, const std::vector<partition_id>& ids,
                  const std::stop_token& stop) const {
        try {
            if (read(manifest_of(set), stop) == ids) files_.remove(manifest_of(set));
        } catch (const error& failure) {
            const std::error_code code = failure.code();
            if (code == errc::damaged || code == errc::newer_format || code == errc::incompatible) {
                remove(ids, stop);  // nobody could load them, and the manifest may not be ours
            }
            throw;
        }
        files_.sync_directory(path_);
        remove(ids, stop);
    }

    [[nodiscard]] std::optional<data_set> load(data_set_id set) const {
        const auto ids = read(manifest_of(set), {});
        if (!ids) return std::nullopt;
        data_set loaded{set, {}};
        for (const partition_id& id : *ids) loaded.partitions.push_back(describe(id));
        return loaded;
    }

    void sweep(job_id job) const {
        const std::string partitions = join_path(path_, partition_file_prefix(job));
        const std::string manifests = join_path(path_, manifest_prefix);
        std::vector<std::string> unwanted;
        std::set<std::string> kept;
        for (const file_info& file : files_.list(path_)) {
            if (is_numbered(file.path, partitions, 2)) unwanted.push_back(file.path);
            if (!is_numbered(file.path, manifests, 0)) continue;
            for (const auto& id : read(file.path, {}).value_or(std::vector<partition_id>{})) {
                if (id.job == job) kept.insert(partition_path(path_, id));
            }
        }
        std::erase_if(unwanted, [&](const std::string& path) { return kept.contains(path); });
        files_.sync_directory(path_);  // or a manifest that was withdrawn could come back
        remove_each(files_, unwanted);
    }

    void attach(loss_reporter report) {
        const std::lock_guard lock(mutex_);
        reporters_.push_back(std::move(report));
    }

    void report(const std::vector<partition_id>& lost) {
        const std::lock_guard lock(mutex_);
        for (const loss_reporter& each : reporters_) each(lost);
    }

private:
    static constexpr std::string_view manifest_prefix = "tidegate-data-set-";

    static bool is_numbered(std::string_view path, std::string_view prefix, int dashes) {
        if (!path.starts_with(prefix)) return false;
        path.remove_prefix(prefix.size());
        return !path.empty() && path.find_first_not_of("0123456789-") == std::string_view::npos &&
               std::ranges::count(path, '-') == dashes;
    }

    [[nodiscard]] std::string manifest_of(data_set_id set) const {
        return join_path(path_, std::string(manifest_prefix) + std::to_string(set));
    }

    [[nodiscard]] std::optional<std::vector<partition_id>> read(const std::string& manifest,
                                                                const std::stop_token& stop) const {
        const auto file = if_found([&] { return read_file(files_, manifest, stop); });
        if (!file) return std::nullopt;
        return decode<std::vector<partition_id>>(
            unframe(data_set_format, text_as_bytes(*file), manifest, checksum_));
    }

    any_file_system files_;
    std::string path_;
    any_checksum checksum_;
    std::mutex mutex_;
    std::vector<loss_reporter> reporters_;
};

}  // namespace tidegate::detail
