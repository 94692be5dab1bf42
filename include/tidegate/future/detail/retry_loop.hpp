// The coroutine behind `retry`: an attempt, a pause, and the next attempt.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <limits>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/back_off.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/retry_options.hpp>
#include <tidegate/future/sleep.hpp>
#include <tidegate/future/timeout.hpp>

namespace tidegate::detail {

inline void check_options(const retry_options& options) {
    require_positive(options.max_attempts, "retry: max_attempts");
    const auto require = [](bool holds, const char* text) {
        if (!holds) raise(errc::invalid_argument, text);
    };
    require(options.initial_delay >= duration::zero() && options.max_delay >= duration::zero(),
            "retry: initial_delay and max_delay cannot be negative");
    require(options.multiplier >= 1 && options.multiplier <= std::numeric_limits<double>::max(),
            "retry: multiplier must be finite and at least 1");
    require(options.jitter >= 0 && options.jitter <= 1, "retry: jitter must be from 0 to 1");
}

inline back_off pauses_for(const retry_options& options) noexcept {
    return back_off({options.initial_delay, options.max_delay, options.multiplier, options.jitter,
                     options.seed});
}

/// Why no further attempt is made, with the failure of the last one, which would else be lost.
template <class = on_use>
[[gnu::cold]] std::exception_ptr gave_up(errc why, std::size_t attempts,
                                         const std::exception_ptr& last) {
    std::string text = why == errc::cancelled ? "retry was stopped" : "retry ran out of time";
    text += " after " + std::to_string(attempts) + " attempt(s)";
    if (last) text += "; the last failed with: " + describe(last);
    return make_failure(why, text);
}

/// A coroutine is started at once and not posted, or it could start after the deadline or a stop.
template <timer_executor Executor, class F>
auto call_at_once(Executor& place, F& work) {
    if constexpr (indirect_work<std::invoke_result_t<F&, std::stop_token>>) {
        return coroutine_call<Executor, std::reference_wrapper<F>>{place, std::ref(work)};
    } else {
        return std::ref(work);
    }
}

template <timer_executor Executor, class F>
auto start_attempt(Executor& place, const retry_options& options, F& work, std::stop_token stop) {
    auto call = call_at_once(place, work);
    if (!options.attempt_timeout) return start_work(place, std::move(call), std::move(stop));
    return timeout(place, *options.attempt_timeout, std::move(call), stop);
}

// g++ 12 warns of a frame in a header that holds a caller's local lambda, which is harmless.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

template <payload T, timer_executor Executor, class F, std::predicate<const result<T>&> Predicate>
lazy<T> retry_loop(Executor place, retry_options options, time_point deadline, F work,
                   Predicate should_retry, std::stop_token stop) {
    back_off pauses = pauses_for(options);
    std::exception_ptr last;
    for (std::size_t made = 0;; ++made) {
        // The clock is asked as well, since the deadline's timer may be due but not yet run.
        if (place.now() >= deadline) rethrow(gave_up(errc::timed_out, made, last));
        if (stop.stop_requested()) rethrow(gave_up(errc::cancelled, made, last));

        auto attempt = start_attempt(place, options, work, stop);
        result<T> outcome = co_await outcome_of(attempt);
        if (made + 1 == options.max_attempts || !should_retry(std::as_const(outcome))) {
            co_return std::move(outcome).value();
        }
        last = outcome.failure();

        auto pause = sleep_for(place, pauses.next(), stop);
        const result<void> slept = co_await outcome_of(pause);
        if (!stop.stop_requested()) slept.value();
    }
}

#pragma GCC diagnostic pop

}  // namespace tidegate::detail
