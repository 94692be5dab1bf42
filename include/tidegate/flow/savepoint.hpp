// A job's checkpoints belong to one back end, and each is removed soon after it is taken. A
// *savepoint* is a copy of one checkpoint that needs nothing but its own directory. It stays until
// you remove it, and a job can start from it with any back end.
//
//     tidegate::run(flow, "first", {.save_to = tidegate::savepoint_in("monday")});
//     ...
//     tidegate::run(next_flow, "second", {.start_from = tidegate::savepoint_in("monday")});
//     tidegate::remove_checkpoints({"second"});  // once that job has finished
#pragma once

#include <optional>
#include <string>
#include <utility>

#include <tidegate/flow/detail/savepoints.hpp>
#include <tidegate/flow/saved_point.hpp>

namespace tidegate {

/// A savepoint to start from or to make. The default for `files` is as in `job_storage`.
template <class Use = detail::on_use>
saved_point savepoint_in(std::string directory, std::optional<any_file_system> files = {}) {
    return {{std::move(directory), std::move(files)}, 0, detail::savepoints<Use>::calls()};
}

/// A checkpoint that a job's directory still has. An `id` of 0 stands for the newest.
template <class Use = detail::on_use>
saved_point checkpoint_in(job_storage storage, checkpoint_id id = 0) {
    return {std::move(storage), id, detail::savepoints<Use>::calls()};
}

/// Makes a savepoint from outside the job, which may be running, and returns the checkpoint's id.
/// It blocks. Throws `errc::already_exists` if `to` holds another checkpoint or savepoint.
template <class Use = detail::on_use>
checkpoint_id make_savepoint(const saved_point& from, const saved_point& to) {
    return detail::savepoints<Use>::save(from, to);
}

struct removal_options {
    /// Also removes a job that has not finished, a savepoint, and checkpoints that are damaged or
    /// whose state the back end does not have. Stop the job first.
    bool force = false;
};

/// Removes a finished job's checkpoints, and its state on a server such as Redis. Other files in
/// the directory stay, and so does the directory. It blocks, and may be called again if it fails.
///
/// Throws `errc::no_state` and removes nothing if the job has not finished, or was stopped before
/// its sinks had all of its output.
template <class Use = detail::on_use>
void remove_checkpoints(const job_storage& storage, removal_options options = {}) {
    detail::savepoints<Use>::remove(storage, options.force);
}

}  // namespace tidegate
