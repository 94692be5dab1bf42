// A task that slept would hold up its executor. These functions give a future that becomes ready at
// a point in time, and hold no thread meanwhile.
//
//     auto later = tidegate::sleep_for(main.get_executor(), 100ms)
//                      .then(main.get_executor(), [] { log("100 ms have passed"); });
#pragma once

#include <stop_token>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/detail/sleep_node.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// Ready, on `place`, once its clock has reached `deadline`. A stop request before then takes the
/// timer away and fails the future with `errc::cancelled`.
template <class Executor>
future<void> sleep_until(Executor&& place, time_point deadline, std::stop_token stop = {}) {
    if constexpr (detail::check_timer_executor<std::decay_t<Executor>>()) {
        if (stop.stop_requested())
            return make_failed_future(detail::stock_failure<errc::cancelled>());
        std::decay_t<Executor> target(std::forward<Executor>(place));
        return detail::sleep_node<decltype(target)>::start(target, deadline, std::move(stop));
    }
}

template <class Executor>
future<void> sleep_for(Executor&& place, duration delay, std::stop_token stop = {}) {
    if constexpr (detail::check_timer_executor<std::decay_t<Executor>>()) {
        return sleep_until(place, detail::deadline_after(place.now(), delay), std::move(stop));
    }
}

}  // namespace tidegate
