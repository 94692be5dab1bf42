// Work that never answers would hold its caller for ever. `timeout` asks the work to stop at a
// deadline and waits until it has. `abandon_after` only stops waiting.
//
//     auto stopped = tidegate::timeout(main.get_executor(), 2s,
//                                      [](std::stop_token stop) { return fetch("/index", stop); });
//     auto abandoned = tidegate::abandon_after(main.get_executor(), 2s, std::move(page));
#pragma once

#include <concepts>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/detail/deadline_race.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// The outcome of `work`, or `errc::timed_out` if that has not come within `limit`.
///
/// It does not wait for late work, which runs on unseen; if that fails, the hook hears of it. Where
/// the work holds something, such as a key, use `timeout`.
template <class Executor, payload T, future_policy Policy>
future<T, Policy> abandon_after(Executor&& place, duration limit, future<T, Policy> work) {
    if constexpr (detail::check_timer_executor<std::decay_t<Executor>>()) {
        std::decay_t<Executor> target(std::forward<Executor>(place));
        using race = detail::deadline_race<T, Policy, decltype(target), false>;
        return race::start(typename race::ref(new race(limit)), target,
                           detail::deadline_after(target.now(), limit), std::move(work));
    }
}

/// Calls `work(std::stop_token)` now, and requests a stop if the future or coroutine that it
/// returns has not settled within `limit`. Once it has settled, however it did, the result is then
/// `errc::timed_out`. So nothing is still running when the caller goes on.
///
/// A request on `stop` is passed to the work, whose own outcome then stands. If one has been made
/// already, the work is not called and the result is `errc::cancelled`. Closing `place` stops the
/// work as the deadline would, and the result is `errc::executor_closed`.
template <class Executor, std::move_constructible F>
auto timeout(Executor&& place, duration limit, F work, const std::stop_token& stop = {}) {
    if constexpr (detail::check_stoppable_work<std::decay_t<Executor>, F>()) {
        std::decay_t<Executor> target(std::forward<Executor>(place));
        using outcome = decltype(detail::start_work(target, std::move(work), stop));
        using value = typename outcome::value_type;
        using policy = typename outcome::policy_type;
        if (stop.stop_requested()) {
            return make_failed_future<value, policy>(detail::stock_failure<errc::cancelled>());
        }
        using race = detail::deadline_race<value, policy, decltype(target), true>;
        const time_point deadline = detail::deadline_after(target.now(), limit);
        typename race::ref racing(new race(limit));
        outcome started = detail::start_work(target, std::move(work), racing->follow(stop));
        return race::start(std::move(racing), target, deadline, std::move(started));
    }
}

}  // namespace tidegate
