// Loops and branches are hard to write as a chain of continuations. A `lazy` is a coroutine that
// starts on an executor and resumes there after every co_await.
//
//     tidegate::lazy<int> total_of(tidegate::future<int> first, tidegate::future<int> second) {
//         const int part = co_await std::move(first);
//         co_return part + co_await std::move(second);
//     }
#pragma once

#include <coroutine>
#include <memory>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/future/detail/coroutine_frame.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// The return type of a coroutine. It does nothing until it is awaited by another, given to
/// `spawn`, or returned from a callable that tidegate runs.
///
/// It may await a `future`, another `lazy`, a `batcher`'s `call` or, on an Asio executor, an
/// `asio::awaitable`. After a wait it resumes in a task on its executor; after a ready future it is
/// there already, and goes on. If the executor is closed, the coroutine is destroyed where it waits
/// and its future fails with `errc::executor_closed`.
///
/// g++ 12 destroys twice the members of a lambda or an aggregate that is made in a statement with a
/// `co_await`, and miscompiles `co_await (c ? a : b)`. Name the future first, and await it in a
/// statement of its own.
template <payload T>
class [[nodiscard]] lazy {
public:
    using value_type = T;

    struct promise_type : detail::returning_frame<T> {
        lazy get_return_object() noexcept {
            this->handle = std::coroutine_handle<promise_type>::from_promise(*this);
            return lazy(this);
        }
    };

private:
    friend detail::coroutine_frame;
    friend detail::coroutine_chain<T>;

    struct destroyer {
        void operator()(promise_type* frame) const noexcept { frame->handle.destroy(); }
    };
    using owned_frame = std::unique_ptr<promise_type, destroyer>;

    /// While the callee runs, its frame belongs to the host, which can then destroy a deep chain
    /// from the inside out, without recursion.
    class call_awaiter : public std::suspend_always {
    public:
        call_awaiter(lazy& callee, detail::coroutine_frame& caller)
            : unstarted_(callee.take()), caller_(caller) {}

        /// Runs the callee from here while the stack is shallow, so that one which returns at once
        /// never suspends its caller. Otherwise the host goes on with it.
        [[gnu::always_inline]] bool await_ready() noexcept {
            detail::chain_orders& orders = *caller_.orders;
            promise_type* const callee = unstarted_.release();
            callee->enter(orders, &caller_, outcome_);
            const unsigned depth = orders.direct_calls;
            if (depth == max_direct_calls) return false;
            orders.direct_calls = depth + 1;
            std::coroutine_handle<promise_type>::from_promise(*callee).resume();
            orders.direct_calls = depth;
            return orders.next == &caller_;
        }

        T await_resume() { return std::move(outcome_).value(); }

    private:
        static constexpr unsigned max_direct_calls = 8;

        owned_frame unstarted_;
        detail::coroutine_frame& caller_;
        detail::coroutine_outcome<T> outcome_;
    };

    explicit lazy(promise_type* frame) noexcept : frame_(frame) {}

    owned_frame take() {
        if (!frame_) detail::raise(errc::no_state, "this coroutine was started or moved from");
        return std::move(frame_);
    }

    owned_frame frame_;
};

}  // namespace tidegate
