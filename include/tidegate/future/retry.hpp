// A remote call may fail for a moment, and callers who all retry at once keep it failing. `retry`
// tries work again after growing, jittered pauses, with one deadline over all the attempts.
//
//     auto page = tidegate::retry(main.get_executor(), {.max_attempts = 5, .deadline = 10s},
//                                 [](std::stop_token stop) { return fetch("/index", stop); });
#pragma once

#include <concepts>
#include <stop_token>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/future/detail/retry_loop.hpp>
#include <tidegate/future/retry_options.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/future/timeout.hpp>

namespace tidegate {

/// Calls `work(std::stop_token)` on `place` until `should_retry(const result<T>&)` says no, or the
/// attempts are used up; the last outcome then stands. The work returns a future or a coroutine,
/// and an attempt starts only after the one before has settled.
///
/// At the deadline the attempt or pause under way is stopped, and the result is `errc::timed_out`.
/// After a request on `stop`, an outcome that would have been retried becomes `errc::cancelled`.
/// Either way no attempt starts afterwards. Options out of range throw `errc::invalid_argument`.
template <class Executor, std::move_constructible F, std::move_constructible Predicate>
    requires(!std::convertible_to<Predicate, std::stop_token>)
auto retry(Executor&& place, const retry_options& options, F work, Predicate should_retry,
           const std::stop_token& stop = {}) {
    if constexpr (detail::check_stoppable_work<std::decay_t<Executor>, F&>()) {
        using value = detail::unwrapped_t<std::invoke_result_t<F&, std::stop_token>>;
        static_assert(std::predicate<Predicate&, const result<value>&>,
                      "tidegate::retry: the predicate must take a const tidegate::result<T>& and "
                      "return whether to try again.");
        detail::check_options(options);
        std::decay_t<Executor> target(std::forward<Executor>(place));
        const time_point deadline = options.deadline
                                        ? detail::deadline_after(target.now(), *options.deadline)
                                        : time_point::max();
        const auto start = [&](std::stop_token token) {
            return spawn(target,
                         detail::retry_loop<value>(target, options, deadline, std::move(work),
                                                   std::move(should_retry), std::move(token)));
        };
        return options.deadline ? timeout(target, *options.deadline, start, stop) : start(stop);
    }
}

/// Retries every failure.
template <class Executor, std::move_constructible F>
auto retry(Executor&& place, const retry_options& options, F work,
           const std::stop_token& stop = {}) {
    return retry(std::forward<Executor>(place), options, std::move(work), any_failure{}, stop);
}

}  // namespace tidegate
