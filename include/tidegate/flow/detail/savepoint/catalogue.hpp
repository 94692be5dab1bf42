// Reads the checkpoints of a directory whose writer may be retiring them meanwhile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/store/manifest_log.hpp>
#include <tidegate/flow/detail/savepoint/stored_job.hpp>

namespace tidegate::detail {

/// Whether the failure is what a reader meets when a checkpoint is removed under it.
inline bool may_be_retirement(const error& failure) noexcept {
    return failure.code() == errc::damaged || failure.code() == errc::not_found ||
           failure.code() == errc::source_changed;
}

template <class Use = on_use>
class catalogue {
public:
    /// A reader gives up after it has lost this many checkpoints to their writer.
    static constexpr int attempts = 32;

    struct found {
        std::uint64_t number;  // of its record
        checkpoint_info info;
        std::optional<stored_job<Use>> job{};  // none if the record or the channels are damaged
    };

    explicit catalogue(storage_site site)
        : directory(site.files, site.directory, site.checksum, site.stop), site_(std::move(site)) {}

    /// The newest first.
    std::vector<found> all() {
        for (int attempt = 0; attempt < attempts; ++attempt) {
            std::vector<found> listed = read_all();
            const auto is_damaged = [](const found& each) { return !each.info.damage.empty(); };
            if (!listed.empty() && std::ranges::none_of(listed, is_damaged)) return listed;
            const std::uint64_t newest = directory.newest();
            const auto before = directory.records();
            directory.list();
            std::erase_if(listed, [&](const found& each) {
                // A writer retires records after it has published one, which may have been listed.
                const bool is_superseded = directory.newest() != newest ||
                                           (each.number < newest && before.contains(each.number));
                return is_damaged(each) && is_superseded &&
                       !directory.records().contains(each.number);
            });
            if (!listed.empty() || directory.newest() == newest) return listed;
        }
        give_up();
    }

    /// With an `id` of 0 the newest, and never an older one in its place.
    found one(checkpoint_id id) {
        std::string others;
        for (found& each : all()) {
            if (id == 0 || each.info.id == id) {
                if (each.info.damage.empty()) return std::move(each);
                raise(errc::damaged, each.info.damage);
            }
            if (each.info.damage.empty()) others += ' ' + std::to_string(each.info.id);
        }
        raise(errc::not_found,
              "'" + site_.directory + "' has no " +
                  (id == 0 ? "checkpoint or savepoint" : "checkpoint " + std::to_string(id)) +
                  (others.empty() ? "" : "; it has" + others));
    }

    bool has_retired(const found& checkpoint) {
        directory.list();
        return !directory.records().contains(checkpoint.number);
    }

    [[noreturn]] void give_up() const {
        raise(errc::timed_out, "the job in '" + site_.directory +
                                   "' removes each checkpoint before it can be read; let the job "
                                   "keep more of them, or read a savepoint that the job has made");
    }

    manifest_directory<Use> directory;

private:
    std::vector<found> read_all() {
        directory.list();
        std::vector<found> listed;
        const auto add_missing = [&](std::uint64_t number, const std::string& path) {
            listed.push_back({number, {.path = path, .damage = "'" + path + "' is missing"}});
        };
        const auto& records = directory.records();
        for (auto next = records.rbegin(); next != records.rend(); ++next) {
            found each{*next, {.path = directory.record_path(*next)}};
            const std::optional<std::uint64_t> follows = read(each);
            if (!follows) {
                listed.push_back(std::move(each));
            } else if (listed.empty() && *follows != 0 && !records.contains(*follows)) {
                // Retention keeps what a claim follows until there is a newer checkpoint.
                add_missing(*follows, directory.record_path(*follows));
            }
        }
        if (records.empty() && !directory.state_files().empty()) {
            add_missing(0, directory.root() + "manifest-*");
        }
        return listed;
    }

    /// For a record that is no checkpoint, returns the number of the record that it follows.
    std::optional<std::uint64_t> read(found& into) const try {
        auto record = directory.read(into.number);
        if (!record.checkpoint) return record.previous;
        into.info.id = record.checkpoint->id;
        into.info.settings = record.checkpoint->settings;
        into.info.bytes = site_.files.open(into.info.path, site_.stop).size();
        into.info.damage = damage_in(directory, record, {}).value_or("");
        into.job.emplace(std::move(*record.checkpoint), record.store_id, site_).describe(into.info);
        return std::nullopt;
    } catch (const error& failure) {
        if (!may_be_retirement(failure)) throw;
        if (into.info.damage.empty()) into.info.damage = without_prefix(failure.what());
        return std::nullopt;
    }

    storage_site site_;
};

}  // namespace tidegate::detail
