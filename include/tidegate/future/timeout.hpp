// Puts a deadline on work: by asking it to stop, or by ceasing to wait for it.
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <exception>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/ref_counted.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/future/stop_link.hpp>

namespace tidegate {
namespace detail {

/// `late` is what the work failed with after it was asked to stop, if anything.
[[gnu::cold]] inline std::exception_ptr timeout_failure(duration limit,
                                                        const std::exception_ptr& late = nullptr) {
    using std::chrono::duration_cast;
    const auto micros = duration_cast<std::chrono::microseconds>(limit).count();
    std::string text = "no result within ";
    text +=
        micros % 1000 == 0 ? std::to_string(micros / 1000) + " ms" : std::to_string(micros) + " us";
    if (late && late != stock_failure<errc::cancelled>()) text += " (" + describe(late) + ")";
    return make_failure(errc::timed_out, text);
}

/// A future against a timer. Each holds a reference, and the first to arrive decides the outcome.
/// With `Stops`, a timer that wins only requests a stop, and the work's arrival reports it.
template <payload T, future_policy Policy, timer_executor Executor, bool Stops>
class deadline_race final : public task_node,
                            public continuation,
                            public ref_counted<deadline_race<T, Policy, Executor, Stops>>,
                            public pooled {
public:
    using typename ref_counted<deadline_race>::ref;

    explicit deadline_race(duration limit) noexcept : limit_(limit) {}

    /// The token to give to the work.
    std::stop_token follow(const std::stop_token& outer)
        requires Stops
    {
        return stop_.emplace(outer).token();
    }

    static future<T, Policy> start(ref self, Executor& place, time_point deadline,
                                   future<T, Policy> work) {
        if (work.is_ready()) return work;
        self->work_ = future_access::take(work);
        future<T, Policy> outcome = self->writer_.open();
        // If the timer cannot be set, its task is dropped, which the outcome reports.
        call_or_report(
            [&] { self->timer_ = place.execute_at(deadline, task(self->share().release())); });
        deadline_race* racing = self.release();
        resume_chain(racing->work_->attach(racing));
        return outcome;
    }

private:
    enum class winner { nobody, work, deadline, closed_executor };

    /// Returns who was first. Nothing is published: each side reads only what start() wrote.
    winner arrive(winner side) noexcept {
        winner first = winner::nobody;
        return winner_.compare_exchange_strong(first, side, std::memory_order_relaxed) ? side
                                                                                       : first;
    }

    continuation* resume() noexcept override {
        const ref self(this);
        const winner first = arrive(winner::work);
        if (first == winner::work) {
            timer_.cancel();
            writer_.set_from(std::move(work_));
        } else if constexpr (Stops) {
            report_late_work(first);
        }
        return nullptr;  // an abandoned failure goes to the hook when the node goes
    }

    void report_late_work(winner first) noexcept {
        std::exception_ptr failure = failure_for(first, read_outcome(work_)->failure());
        writer_.set_failure(std::move(failure));
    }

    void run() noexcept override { timer_arrives(winner::deadline); }
    void drop() noexcept override { timer_arrives(winner::closed_executor); }

    void timer_arrives(winner side) noexcept {
        const ref self(this);
        if (arrive(side) != side) return;
        if constexpr (Stops) {
            stop_->request_stop();
        } else {
            writer_.set_failure(failure_for(side, nullptr));
        }
    }

    [[nodiscard]] std::exception_ptr failure_for(winner first,
                                                 const std::exception_ptr& late) const {
        if (first == winner::deadline) return timeout_failure(limit_, late);
        const std::exception_ptr& closed = stock_failure<errc::executor_closed>();
        if (late && late != closed && !is_cancellation(late)) report_unread(late);
        return closed;
    }

    struct no_stop {};

    std::atomic<winner> winner_{winner::nobody};
    duration limit_;
    state_reader<T, Policy> work_;
    state_writer<T, Policy> writer_;
    timer_of<Executor> timer_;
    [[no_unique_address]] std::conditional_t<Stops, std::optional<stop_link>, no_stop> stop_;
};

template <class F>
concept stoppable_work =
    std::invocable<F, std::stop_token> && (any_future<std::invoke_result_t<F, std::stop_token>> ||
                                           any_lazy<std::invoke_result_t<F, std::stop_token>>);

/// Calls `work`, and puts whatever comes of it in a future. A coroutine starts on `place`.
template <executor Executor, stoppable_work F>
auto start_work(Executor& place, F work, std::stop_token stop) {
    using returned = std::invoke_result_t<F, std::stop_token>;
    if constexpr (any_lazy<returned>) {
        return spawn(place, keep_during_call(std::move(work), std::move(stop)));
    } else {
        auto made = result<returned>::of([&] { return std::move(work)(std::move(stop)); });
        if (made) return std::move(made).value();
        return make_failed_future<unwrapped_t<returned>, typename returned::policy_type>(
            std::move(made).failure());
    }
}

template <class Executor, class F>
consteval bool check_stoppable_work() {
    if constexpr (check_timer_executor<Executor>()) {
        static_assert(stoppable_work<F>,
                      "tidegate: the work must be a callable that takes a std::stop_token and "
                      "returns a future or a lazy. For a bare future, use abandon_after.");
    }
    return timer_executor<Executor> && stoppable_work<F>;
}

}  // namespace detail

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
