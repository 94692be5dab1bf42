// The timer's task behind `sleep_until`.
#pragma once

#include <optional>
#include <stop_token>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

/// The timer alone settles the future, by running or by being dropped. A stop request only cancels
/// it, so there is no race to decide.
template <timer_executor Executor>
class sleep_node final : public task_node, public ref_counted<sleep_node<Executor>>, public pooled {
public:
    static future<void> start(Executor& place, time_point deadline, std::stop_token stop) {
        const typename sleep_node::ref self(new sleep_node(std::move(stop)));
        future<void> woken = self->writer_.open();
        auto timer = place.execute_at(deadline, task(self->share().release()));
        self->on_stop_.emplace(self->stop_, canceller{std::move(timer)});
        return woken;
    }

private:
    struct canceller {
        // Moved out first, as cancelling may free the node and this object with it.
        void operator()() noexcept { std::exchange(timer, {}).cancel(); }

        timer_of<Executor> timer;
    };

    explicit sleep_node(std::stop_token&& stop) noexcept : stop_(std::move(stop)) {}

    void run() noexcept override {
        continuation* const due = release().publish(result<void>(std::in_place));
        end_task_with(due);
    }

    void drop() noexcept override {
        const bool stopped = stop_.stop_requested();
        release().set_failure(stopped ? stock_failure<errc::cancelled>()
                                      : stock_failure<errc::executor_closed>());
    }

    state_writer<void> release() noexcept {
        return std::move(typename sleep_node::ref(this)->writer_);
    }

    state_writer<void> writer_;
    std::stop_token stop_;
    std::optional<std::stop_callback<canceller>> on_stop_;
};

}  // namespace tidegate::detail
