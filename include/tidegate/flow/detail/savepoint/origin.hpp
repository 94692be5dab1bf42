// Starts a job from a savepoint, or from another directory's checkpoint: its *origin*. The origin
// becomes the first checkpoint of the job's directory, and the job then resumes as any other does.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/flow/detail/savepoint/checkpoint_copy.hpp>
#include <tidegate/flow/detail/savepoint/new_store.hpp>

namespace tidegate::detail {

/// In the job's directory. It has the origin's identity on one line, and then its name.
inline constexpr const char* origin_file = "started-from";

/// These run on the job's `io`, and block there.
template <class Use = on_use>
struct job_origin {
    static lazy<void> start_from(storage_site job, saved_point from, origin_check check) {
        if (!catalogue<Use>(job).all().empty()) {
            check_began_with(job, from);
            co_return;
        }
        checkpoint_copy<Use> copy(job.beside(from.storage), from.checkpoint);
        if (!copy.site.make_backend && copy.source.info.backend != memory_kind) {
            copy.site.make_backend = job.make_backend;
        }
        co_await copy.make_private();
        const stored_job<Use>& origin = *copy.source.job;
        recovery_point point{origin.manifest};
        std::erase_if(point.checkpoint->states,
                      [](const saved_state& each) { return each.name == savepoint_entry; });
        check(point, copy.site.files);

        new_store<Use> store(job, origin.manifest.settings);
        const state_copy<Use> state(origin, copy.site);
        std::vector<saved_state> states;
        if (state_copy<Use>::backend_of(job)) {
            states = co_await state.to_backends(job, store.where);
        } else {
            states = co_await state.to_files(store.where);
        }
        write_file(job.files, join_path(job.directory, origin_file),
                   origin.identity + name_of(from),
                   {.overwrite = true, .sync = true, .stop = job.stop});
        store.publish(with_states(origin, copy.site.files, std::move(states), store.where));
    }

private:
    static std::string name_of(const saved_point& from) {
        return '\n' + std::to_string(from.checkpoint) + ' ' + from.storage.directory + '\n';
    }

    /// A job that is started again with the same options goes on, even if its origin has gone. A
    /// savepoint is known by its identity, so that it may move and another cannot take its place.
    static void check_began_with(const storage_site& job, const saved_point& from) {
        const std::string noted =
            if_found([&] {
                return read_file(job.files, join_path(job.directory, origin_file), job.stop);
            }).value_or("");
        const auto there = catalogue<Use>(job.beside(from.storage)).all();
        const bool is_savepoint = !there.empty() && there[0].info.is_savepoint;
        if (is_savepoint ? noted.starts_with(there[0].job->identity + '\n')
                         : noted.ends_with(name_of(from))) {
            return;
        }
        raise(errc::already_exists,
              "'" + job.directory + "' has the checkpoints of a job that did not start from '" +
                  from.storage.directory +
                  "'. To start from there, give a new checkpoint directory. To go on from these "
                  "checkpoints, name nothing to start from");
    }
};

}  // namespace tidegate::detail
