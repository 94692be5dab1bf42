// The race of a future against a timer, which `timeout` and `abandon_after` share.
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
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/detail/stop_link.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate::detail {

/// `late` is what the work failed with after it was asked to stop, if anything.
template <class = on_use>
[[gnu::cold]] std::exception_ptr timeout_failure(duration limit,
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
    std::invocable<F, std::stop_token> && any_work<std::invoke_result_t<F, std::stop_token>>;

/// Calls `work`, and puts whatever comes of it in a future. A coroutine starts on `place`.
template <executor Executor, stoppable_work F>
auto start_work(Executor& place, F work, std::stop_token stop) {
    using returned = std::invoke_result_t<F, std::stop_token>;
    if constexpr (any_lazy<returned>) {
        return spawn(place, keep_during_call(std::move(work), std::move(stop)));
    } else if constexpr (adapted_work<returned>) {
        return spawn(place, keep_during_work(place, std::move(work), std::move(stop)));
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
        static_assert(
            stoppable_work<F>,
            "tidegate: the work must be a callable that takes a std::stop_token and "
            "returns a tidegate::future or a lazy. For a bare future, use abandon_after.");
    }
    if constexpr (timer_executor<Executor> && stoppable_work<F>) {
        return check_work<Executor, std::invoke_result_t<F, std::stop_token>>();
    }
    return false;
}

}  // namespace tidegate::detail
