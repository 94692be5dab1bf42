// The members that event timers add to a runner's epochs and keys.
#pragma once

#include <cstdint>

#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

struct key_timers;

/// What timers add to an epoch.
struct epoch_times {
    static constexpr epoch_times all_at(event_time time) noexcept { return {time, time, time}; }

    event_time before = start_of_time;  // the watermark that its records see
    event_time after = start_of_time;   // the watermark that closed it
    event_time due = start_of_time;     // `before` until its records have finished, then `after`
    std::uint64_t closed_at = 0;        // work of this rank or later sees `after`
};

/// What timers add to a key that has work.
struct active_key_timers {
    key_timers* timers = nullptr;  // null if the key has none
    const void* firing = nullptr;  // the holder, if it is a timer
    bool borrows_slot = false;     // that timer runs in the slot of the task behind it
};

}  // namespace tidegate::detail
