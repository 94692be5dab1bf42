// Names a savepoint or a checkpoint, for a job to start from or to save to. The functions that make
// a `saved_point` are in savepoint.hpp.
//
//     tidegate::run(flow, "checkpoints", {.start_from = tidegate::savepoint_in("monday"),
//                                         .save_to = tidegate::savepoint_in("tuesday")});
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/checksum.hpp>

namespace tidegate {

namespace detail {
struct savepoint_calls;
}  // namespace detail

/// Where a job's checkpoints are, or a savepoint.
struct job_storage {
    std::string directory{};
    /// The default is the job's own file system, and outside a job the local disk.
    std::optional<any_file_system> files{};
    /// Makes a back end of the kind that saved the state. The memory back end's checkpoints and
    /// savepoints need none. It is called on any thread.
    std::function<any_state_backend()> make_backend{};
    /// That of the store's options. A job uses its own.
    any_checksum checksum{};
};

struct saved_point {
    explicit operator bool() const noexcept { return calls != nullptr; }

    job_storage storage{};
    checkpoint_id checkpoint = 0;  ///< 0 for the newest.
    /// \cond
    /// The engine reaches the code for savepoints only through this, so that a program without
    /// them does not compile that code.
    const detail::savepoint_calls* calls = nullptr;
    /// \endcond
};

}  // namespace tidegate
