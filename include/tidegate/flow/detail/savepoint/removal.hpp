// Removes all that a job has stored. The newest checkpoint's record goes last, after a sync, so
// that a removal which is cut off still shows that the job had finished.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/saved/pending_mark.hpp>
#include <tidegate/flow/detail/savepoint/origin.hpp>

namespace tidegate::detail {

/// It runs on the site's `io`, and blocks there.
template <class Use = on_use>
class removal {
public:
    static lazy<void> remove(storage_site site, bool force) {
        catalogue<Use> listing(site);
        const std::vector<found> all = listing.all();
        const manifest_directory<Use>& directory = listing.directory;
        const bool is_empty = all.empty() && directory.records().empty();
        if (!force && !is_empty) check_has_finished(site, all);

        const auto newest = std::ranges::find_if(all, [](const found& each) { return !!each.job; });
        if (newest != all.end() && !newest->info.is_savepoint) {
            co_await discard_state(site, *newest->job, force);
        }
        const std::uint64_t last = newest != all.end() ? newest->number : 0;
        for (const std::uint64_t number : directory.records()) {
            if (number != last) directory.remove(directory.record_path(number));
        }
        for (const std::uint64_t number : directory.noted_damaged()) {
            directory.remove(directory.damage_note_path(number));
        }
        for (const auto& [path, file] : directory.state_files()) directory.remove(path);
        if (!is_empty) directory.remove(join_path(site.directory, origin_file));
        directory.remove(pending_mark_in(site.directory));
        directory.remove_empty_state_directories(UINT64_MAX);
        directory.sync();
        if (last != 0) directory.remove(directory.record_path(last));
        directory.sync();
    }

private:
    using found = typename catalogue<Use>::found;

    static void check_has_finished(const storage_site& site, const std::vector<found>& all) {
        const char* cause = "is of a job that has not finished";
        if (!all.empty() && all[0].info.is_savepoint) {
            cause = "is a savepoint";
        } else if (!all.empty() && !all[0].job) {
            cause = "has a damaged checkpoint, so its job may not have finished";
        } else if (!all.empty() && all[0].info.is_finished) {
            if (!if_found([&] {
                    return read_file(site.files, pending_mark_in(site.directory), site.stop);
                }))
                return;
            cause = "has output that may not have reached its sinks, so run its job once more";
        }
        raise(errc::no_state,
              "'" + site.directory + "' " + cause + "; to remove it all the same, set `force`");
    }

    static lazy<void> discard_state(const storage_site& site, const stored_job<Use>& saved,
                                    bool force) {
        const auto backend = state_copy<Use>::backend_of(site);
        if (!backend || !backend->can_discard()) {
            if (force || saved.backend() != "redis") co_return;
            raise(errc::incompatible, "the state of '" + site.directory +
                                          "' is in Redis; give a make_backend for its server");
        }
        const key_group_range all{0, saved.key_groups, saved.key_groups};
        future<void> discarded =
            backend->discard(saved.manifest.id, all, saved.job.states, saved.location(site));
        try {
            co_await std::move(discarded);
        } catch (const error& failure) {
            if (!force || failure.code() != errc::not_found) throw;
        }
    }
};

}  // namespace tidegate::detail
