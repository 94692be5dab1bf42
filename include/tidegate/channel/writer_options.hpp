// More subtasks to a file mean fewer files, and a longer wait for the slowest subtask. These
// options set that, and the bounds on what channel-state writers may queue.
//
//     tidegate::channel_state_factory factory{
//         io.get_executor(), files, "checkpoints", {.subtasks_per_file = 10}};
//     tidegate::channel_state_writer writer = factory.join("map");
//     for (const std::string& cause : writer.status().waiting_for) std::puts(cause.c_str());
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/files/checksum.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate {

struct channel_state_options {
    /// What a queued request counts for besides its data, so that tiny buffers are bounded too.
    static constexpr std::size_t request_overhead = 64;

    /// The size of a group. Its slowest subtask decides when all of them get their results.
    std::size_t subtasks_per_file = 5;
    /// If a group's data for a checkpoint is less than this, it stays in the handles.
    std::size_t inline_below = default_inline_below;
    /// For each subtask. A larger buffer is accepted when nothing else is queued.
    std::size_t max_queued_bytes = std::size_t{64} << 20U;
    /// The slots of each subtask's ring, 60 bytes each. When they are full, a caller that may wait
    /// does so, and any other goes on with pooled nodes.
    std::size_t ring_size = 4096;
    /// Checkpoints of one group that have been finished and are still to be written.
    std::size_t max_pending_checkpoints = 1000;
    /// Results come only once the file would survive a loss of power, so that no manifest names
    /// a file that is then gone.
    bool sync = true;
    any_checksum checksum{};
};

struct channel_writer_status {
    std::size_t group = 0;       ///< Counted from 0 in each factory.
    std::size_t group_size = 0;  ///< With those that have left.
    bool closed = false;
    std::uint64_t queued_bytes = 0;       ///< This subtask's, as `max_queued_bytes` counts them.
    std::size_t pending_checkpoints = 0;  ///< The group's, open or still to be written.
    /// The checkpoint that a subtask of the group still owes something.
    std::optional<checkpoint_id> open_checkpoint{};
    /// Who owes it what, as in `"map 3" has not finished its input`.
    std::vector<std::string> waiting_for{};
};

}  // namespace tidegate
