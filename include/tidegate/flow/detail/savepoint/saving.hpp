// Makes a savepoint of a checkpoint.
#pragma once

#include <string>
#include <utility>

#include <tidegate/flow/detail/savepoint/checkpoint_copy.hpp>
#include <tidegate/flow/detail/savepoint/new_store.hpp>

namespace tidegate::detail {

/// These run on the job's `io`, and block there.
template <class Use = on_use>
struct saving {
    /// A job that has finished may be run again with the savepoint that it has made.
    static void check_target(const storage_site& job, const saved_point& to) {
        if (const auto backend = state_copy<Use>::backend_of(job)) {
            state_copy<Use>::check_has_scan(*backend);
        }
        const storage_site target = site_of(job, to);
        const auto held = catalogue<Use>(target).all();
        if (held.empty()) {
            // The file is never committed. It shows now whether the directory can be written.
            (void)target.files.create(join_path(target.directory, "trial"), {});
            return;
        }
        const auto own = catalogue<Use>(job).all();
        if (own.empty() || !own[0].info.is_finished || !is_copy(held[0], own[0])) refuse(target);
    }

    static lazy<checkpoint_id> save(storage_site job, checkpoint_id id, saved_point to) {
        const storage_site target = site_of(job, to);
        checkpoint_copy<Use> copy(job, id);
        if (const auto held = catalogue<Use>(target).all(); !held.empty()) {
            if (!is_copy(held[0], copy.source)) refuse(target);
            portable_reader<Use>::verify(*held[0].job, target);
            target.files.sync_directory(target.directory);  // its maker may have died before that
            co_return held[0].info.id;
        }
        new_store<Use> store(target, copy.source.info.settings);
        checkpoint_manifest manifest = co_await copy.copy_to(store.where);
        manifest.states.push_back({savepoint_entry, copy.source.job->identity, {}});
        store.publish(std::move(manifest));
        co_return copy.source.info.id;
    }

private:
    using found = typename catalogue<Use>::found;

    static storage_site site_of(const storage_site& job, const saved_point& to) {
        const std::string& directory = to.storage.directory;
        if (directory.empty()) raise(errc::invalid_argument, "a savepoint needs a directory");
        if (!to.storage.files &&
            normal_form_of(directory + "/x") == normal_form_of(job.directory + "/x")) {
            raise(errc::invalid_argument, "a savepoint needs a directory of its own, and '" +
                                              directory + "' is for the job's checkpoints");
        }
        return job.beside(to.storage);
    }

    static bool is_copy(const found& savepoint, const found& of) {
        return savepoint.info.is_savepoint && savepoint.info.damage.empty() && of.job &&
               savepoint.job->identity == of.job->identity;
    }

    [[noreturn]] static void refuse(const storage_site& target) {
        raise(errc::already_exists, "'" + target.directory +
                                        "' holds a savepoint or a checkpoint already, which is "
                                        "never replaced; save to another directory");
    }
};

}  // namespace tidegate::detail
