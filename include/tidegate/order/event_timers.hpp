// Timers in event time for a `keyed_runner`: how they are switched on, and what they report.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <tidegate/order/event_time.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate {

namespace detail {
struct timers_wanted {};
}  // namespace detail

/// Adds event timers to a runner's policy. A runner without them pays nothing for them.
template <class Policy = default_runner_policy>
struct with_event_timers : Policy, detail::timers_wanted {};

template <class P>
concept policy_with_event_timers = std::derived_from<P, detail::timers_wanted>;

struct timer_status {
    std::size_t pending = 0;               ///< Timers that are set and have not begun to fire.
    std::size_t keys = 0;                  ///< Keys that have any.
    std::size_t firing = 0;                ///< Timers that hold their key.
    std::optional<event_time> next;        ///< The earliest that is pending.
    event_time watermark = start_of_time;  ///< How far the timers have got.
    event_time target = start_of_time;     ///< The highest watermark given.
};

template <std::copy_constructible Key>
struct timed_runner_status : runner_status<Key> {
    timer_status timers;
};

namespace detail {

struct key_timers;

/// What timers add to an epoch.
struct epoch_times {
    static constexpr epoch_times all_at(event_time time) noexcept { return {time, time, time}; }

    event_time before = start_of_time;  // the watermark that its records see
    event_time after = start_of_time;   // the one that closed it
    event_time due = start_of_time;     // `before` until its records have finished, then `after`
    std::uint64_t closed_at = 0;        // work of this rank or later sees `after`
};

/// What timers add to a lane.
struct lane_timers {
    key_timers* timers = nullptr;  // null if the key has none
    const void* firing = nullptr;  // the holder, if it is a timer
    bool borrows_slot = false;     // that timer runs in the slot of the task behind it
};

template <class Policy>
consteval bool check_event_timers() {
    static_assert(policy_with_event_timers<Policy>,
                  "tidegate::keyed_runner: this runner has no event timers. Declare it as "
                  "keyed_runner<Key, tidegate::with_event_timers<>>.");
    return policy_with_event_timers<Policy>;
}

}  // namespace detail
}  // namespace tidegate
