// Tries work again after a failure, with growing, jittered pauses and one deadline over it all.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <random>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/sleep.hpp>
#include <tidegate/future/timeout.hpp>

namespace tidegate {

struct retry_options {
    /// The first one included.
    std::size_t max_attempts = 3;
    /// The pause after the first attempt. Each later one is `multiplier` times the last.
    duration initial_delay = std::chrono::milliseconds(100);
    duration max_delay = std::chrono::seconds(5);
    double multiplier = 2;
    /// Each pause is shortened by a random share of itself, up to this, so that callers who failed
    /// together do not come back together.
    double jitter = 0.5;
    /// An attempt that takes longer is stopped, and fails with `errc::timed_out`.
    std::optional<duration> attempt_timeout{};
    /// For all attempts and pauses together.
    std::optional<duration> deadline{};
    /// Makes the jitter repeatable.
    std::optional<std::uint32_t> seed{};
};

/// The default predicate of `retry`.
struct any_failure {
    template <payload T>
    bool operator()(const result<T>& outcome) const noexcept {
        return !outcome.has_value();
    }
};

namespace detail {

inline void check_options(const retry_options& options) {
    require_positive(options.max_attempts, "retry: max_attempts");
    const auto require = [](bool holds, const char* text) {
        if (!holds) raise(errc::invalid_argument, text);
    };
    require(options.initial_delay >= duration::zero() && options.max_delay >= duration::zero(),
            "retry: initial_delay and max_delay cannot be negative");
    require(options.multiplier >= 1 && std::isfinite(options.multiplier),
            "retry: multiplier must be finite and at least 1");
    require(options.jitter >= 0 && options.jitter <= 1, "retry: jitter must be from 0 to 1");
}

/// The pauses between attempts.
class back_off {
public:
    explicit back_off(const retry_options& options) noexcept : options_(options) {}

    duration next() {
        // In floating point, so that growth saturates and does not overflow.
        const ticks full =
            std::min<ticks>(std::exchange(next_, next_ * options_.multiplier), longest());
        if (options_.jitter == 0) return std::chrono::round<duration>(full);
        if (!random_) {
            // Mixed, as this generator's first number is close for seeds that are close.
            std::seed_seq seed{options_.seed ? *options_.seed : std::random_device{}()};
            random_.emplace(seed);
        }
        const double cut = std::uniform_real_distribution(0.0, options_.jitter)(*random_);
        return std::chrono::round<duration>(full * (1 - cut));
    }

private:
    using ticks = std::chrono::duration<double, duration::period>;

    [[nodiscard]] duration longest() const noexcept {
        return std::min(options_.max_delay, duration::max() / 2);
    }

    retry_options options_;
    ticks next_ = options_.initial_delay;
    std::optional<std::minstd_rand> random_;
};

/// Why no further attempt is made, with the failure of the last one, which would else be lost.
[[gnu::cold]] inline std::exception_ptr gave_up(errc why, std::size_t attempts,
                                                const std::exception_ptr& last) {
    std::string text = why == errc::cancelled ? "retry was stopped" : "retry ran out of time";
    text += " after " + std::to_string(attempts) + " attempt(s)";
    if (last) text += "; the last failed with: " + describe(last);
    return make_failure(why, text);
}

/// A coroutine is started at once and not posted, or it could start after the deadline or a stop.
template <timer_executor Executor, class F>
auto call_at_once(Executor& place, F& work) {
    if constexpr (any_lazy<std::invoke_result_t<F&, std::stop_token>>) {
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
    back_off pauses(options);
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

}  // namespace detail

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
