// Another library's coroutine has no tidegate executor, so after a plain `co_await` it would resume
// on whichever thread finished the future. With `resume_on` it names the executor.
//
//     their::task<int> count_rows(tidegate::future<int> rows, tidegate::mailbox_executor home) {
//         co_return co_await tidegate::resume_on(home, std::move(rows));
//     }
#pragma once

#include <coroutine>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// What `resume_on` returns: an awaiter of standard C++, to be awaited once.
template <executor Executor, payload T, future_policy Policy>
class [[nodiscard]] resuming_awaiter : public std::suspend_always {
public:
    resuming_awaiter(Executor place, future<T, Policy> source)
        : place_(std::move(place)), source_(std::move(source)) {}
    resuming_awaiter(resuming_awaiter&&) noexcept = default;

    ~resuming_awaiter() {
        if (shared_) shared_->waiter = nullptr;
    }

    // The coroutine may resume, and destroy this object, as soon as the first call has attached.
    void await_suspend(std::coroutine_handle<> waiter) {
        const auto shared = shared_;
        shared->waiter = waiter;
        const auto arrive = [shared](result<T>&& outcome) { shared->resume(std::move(outcome)); };
        const auto if_refused = [shared](const result<void>& hop) {
            if (!hop) shared->resume(result<T>(hop.failure()));
        };
        (void)std::move(source_).handle(place_, arrive).handle(inline_executor{}, if_refused);
    }

    T await_resume() { return std::move(*shared_->outcome).value(); }

private:
    struct shared_state {
        /// If the coroutine is gone, a failure is thrown on, and so reported as unread.
        void resume(result<T>&& arrived) {
            if (!waiter) return static_cast<void>(arrived.value());
            detail::store_or_fail(outcome, std::move(arrived));
            std::exchange(waiter, nullptr).resume();
        }

        std::coroutine_handle<> waiter;
        std::optional<result<T>> outcome;
    };

    Executor place_;
    future<T, Policy> source_;
    std::shared_ptr<shared_state> shared_ = std::make_shared<shared_state>();
};

/// Lets any coroutine that accepts standard awaiters wait for `source`. The coroutine resumes in a
/// task of `place`, even if the future is ready, and gets the value or has the failure thrown.
///
/// If `place` is closed, the coroutine resumes on the thread that finds this out, and the
/// `co_await` throws `errc::executor_closed`. A coroutine that waits may be destroyed only from
/// `place`, and only if that is serial and open.
template <class Executor, payload T, future_policy Policy>
auto resume_on(Executor&& place, future<T, Policy> source) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        return resuming_awaiter<std::decay_t<Executor>, T, Policy>(std::forward<Executor>(place),
                                                                   std::move(source));
    }
}

}  // namespace tidegate
