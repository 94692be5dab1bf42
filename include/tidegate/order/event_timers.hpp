// A window or a session must close when event time has passed it, in order with its key's records.
// This policy gives a `keyed_runner` timers that fire as tasks of their key.
//
//     using runner = tidegate::keyed_runner<std::string, tidegate::with_event_timers<>>;
//     runner sessions{main};
//     sessions.on_timer([](runner::context& timer, tidegate::event_time) { log(timer.key()); });
//     sessions.submit("alice", [](runner::context& task) { task.set_timer(30); });
//     sessions.on_watermark(tidegate::epoch_mode::parallel, 60, [] {});  // fires alice's timer
#pragma once

#include <concepts>
#include <cstddef>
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

template <class Policy>
consteval bool check_event_timers() {
    static_assert(policy_with_event_timers<Policy>,
                  "tidegate::keyed_runner: this runner has no event timers. Declare it as "
                  "keyed_runner<Key, tidegate::with_event_timers<>>.");
    return policy_with_event_timers<Policy>;
}

}  // namespace detail
}  // namespace tidegate
