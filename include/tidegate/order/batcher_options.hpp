// A `batcher` bounds the size of a batch, the batches at the back end and the requests that wait.
// These are its limits, and its report of how near them it is.
//
//     tidegate::batcher<int, int> lookups{main, back_end, {.max_batch = 100, .max_queued = 5000}};
//     if (lookups.status().queued > 4000) slow_down();
#pragma once

#include <cstddef>

namespace tidegate {

struct batcher_options {
    std::size_t max_batch = 1000;
    /// While the back end has this many batches, requests gather into fuller batches.
    std::size_t max_batches_in_flight = 8;
    /// Requests that have not been sent. Any more fail with `errc::queue_full`.
    std::size_t max_queued = std::size_t{1} << 20U;
};

struct batcher_status {
    std::size_t queued = 0;             ///< Requests that have not been sent.
    std::size_t batches_in_flight = 0;  ///< Sent, and not answered.
};

}  // namespace tidegate
