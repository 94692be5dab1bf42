// A checkpoint must cover the same part of a stream in every subtask. A barrier is the marker that
// travels with the data, and cuts the stream into what the checkpoint covers and what comes after.
//
//     const tidegate::checkpoint_barrier barrier{
//         .id = 7,
//         .kind = tidegate::barrier_kind::aligned_with_timeout,
//         .timestamp = std::chrono::steady_clock::now(),
//         .timeout = std::chrono::seconds(1)};  // then it overtakes the data ahead of it
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>

#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/clock.hpp>

namespace tidegate {

enum class barrier_kind {
    /// Waits behind the data ahead of it, so the checkpoint holds none of that.
    aligned,
    /// Overtakes the data ahead of it, which is saved with the checkpoint.
    unaligned,
    /// Aligned until its deadline, and unaligned from then on.
    aligned_with_timeout,
};

struct checkpoint_barrier {
    checkpoint_id id = 0;  ///< Higher is newer.
    barrier_kind kind = barrier_kind::aligned;
    time_point timestamp{};  ///< When the checkpoint began, however late the barrier arrives.
    duration timeout{};      ///< For `aligned_with_timeout`.

    [[nodiscard]] time_point deadline() const noexcept {
        return kind == barrier_kind::aligned_with_timeout
                   ? detail::deadline_after(timestamp, timeout)
                   : time_point::max();
    }
};

/// The inputs of one subtask, numbered from 0, as a `barrier_aligner` steers them. No call may
/// call the aligner's `on_` functions: note what is asked, and act when the aligner has returned.
template <class C>
concept barrier_channels = requires(C& channels, std::size_t channel, checkpoint_id id,
                                    const checkpoint_barrier& barrier, std::exception_ptr cause) {
    // Take nothing from the channel until it is resumed.
    channels.block(channel);
    channels.resume(channel);
    // Hand over the barrier that was announced on the channel next, ahead of the queued data.
    channels.overtake(channel, id);
    // Save the subtask's state and send `barrier` on. If it is unaligned, channel state begins.
    channels.snapshot(barrier);
    // Save whatever the channel's barrier has passed. That data stays queued, and is processed too.
    channels.save_overtaken(channel, id);
    // Every channel has given its barrier, so there is no more channel state.
    channels.complete(id);
    // The checkpoint will not complete here: decline it, and send a cancel marker on.
    channels.abort(id, cause);
};

}  // namespace tidegate
