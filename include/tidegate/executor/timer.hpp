// Work that is due later should hold no thread meanwhile, and may turn out not to be needed. An
// executor with a clock runs a task at a deadline, and returns a timer that can cancel the task.
//
//     const auto place = pool.get_executor();
//     const tidegate::timer warning = place.execute_at(place.now() + 5s, [] { log("slow"); });
//     download("/index");
//     warning.cancel();
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/detail/inbox.hpp>

namespace tidegate {

/// `cancel()` may be called on any thread, at any time, and does not throw. It returns true if the
/// task will not run, and then the task has been destroyed or soon will be.
template <class T>
concept cancellable_timer = std::movable<T> && std::default_initializable<T> && requires(T& timer) {
    { timer.cancel() } -> std::same_as<bool>;
};

/// An executor with a clock. `execute_at` never runs the task inside the call.
template <class E>
concept timer_executor = executor<E> && requires(E& place, time_point deadline, task work) {
    { place.now() } -> std::same_as<time_point>;
    { place.execute_at(deadline, std::move(work)) } -> cancellable_timer;
};

/// A timer of a mailbox or a pool. Destroying the handle leaves the timer set, and the handle may
/// outlive its executor.
class timer {
public:
    timer() noexcept = default;

    /// Destroys the task if it is still waiting for its deadline. Any thread; logarithmic time.
    bool cancel() const noexcept { return inbox_ != nullptr && inbox_->cancel_timer(id_); }

private:
    friend class mailbox_executor;
    friend class pool_executor;

    template <class = detail::on_use>
    timer(detail::inbox& inbox, detail::inbox::generation handle, time_point deadline, task& work)
        : id_(inbox.add_timer(handle, deadline, work)),
          inbox_(id_.serial != 0 ? &inbox : nullptr) {}

    detail::timer_id id_;
    detail::inbox* inbox_ = nullptr;
};

namespace detail {

template <timer_executor Executor>
using timer_of = decltype(std::declval<Executor&>().execute_at(time_point{}, task{}));

/// Checked first by every call that sets a timer, so that this is the first error.
template <class Executor>
consteval bool check_timer_executor() {
    static_assert(!check_not_asio<Executor>() || timer_executor<Executor>,
                  "tidegate: this call needs an executor with now() and execute_at(). Pass the "
                  "get_executor() of a mailbox, a thread pool or a manual_executor.");
    return timer_executor<Executor>;
}

}  // namespace detail
}  // namespace tidegate
