// A coroutine that starts on an executor and resumes there after every co_await.
//
// The coroutines of one call chain share a driver: a loop that resumes whichever of them is next.
// Symmetric transfer would do the same, but g++ makes it a tail call only when optimising, and a
// million awaits would overflow the stack of a debug build.
#pragma once

#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/state.hpp>
#include <tidegate/future/traits.hpp>

namespace tidegate {
namespace detail {

class coroutine_frame;

/// What a coroutine leaves for its driver when it suspends.
struct driver_orders {
    coroutine_frame* next = nullptr;  // the innermost; null once the outermost has finished
    unsigned direct_calls = 0;  // coroutines on the stack above the one that the driver resumed
    // If not null, `next` waits for this future. The driver attaches to it, so that no other thread
    // can resume a coroutine before it has quite suspended.
    void* awaited = nullptr;
    continuation* (*attach)(void* awaited, continuation* driver) noexcept = nullptr;
};

template <class Reader>
class future_awaiter {
public:
    future_awaiter(Reader source, driver_orders& orders) noexcept
        : source_(std::move(source)), orders_(orders) {}
    future_awaiter(future_awaiter&&) noexcept = default;

    // The source is still here only if a closed executor dropped the coroutine. Its failure is then
    // reported as unread, unless it is the very one that the coroutine's own future gets.
    ~future_awaiter() {
        if (source_) [[unlikely]] {
            discard_if_closed();
        }
    }

    [[nodiscard]] bool await_ready() const noexcept { return source_->is_ready(); }

    void await_suspend(std::coroutine_handle<> /*self*/) noexcept {
        orders_.awaited = &source_;
        orders_.attach = [](void* awaited, continuation* driver) noexcept {
            return (*static_cast<Reader*>(awaited))->attach(driver);
        };
    }

    auto await_resume() { return std::move(*read_outcome(source_)).value(); }

protected:
    Reader source_;

private:
    [[gnu::cold, gnu::noinline]] void discard_if_closed() noexcept {
        if (await_ready() &&
            source_->outcome().failure() == stock_failure<errc::executor_closed>()) {
            source_.release()->discard();
        }
    }

    driver_orders& orders_;
};

/// Awaited, it gives a future's `result`. Unlike with `settled`, a failure counts as read only once
/// the coroutine has resumed, so a closed executor cannot lose it.
template <any_future Future>
struct outcome_of {
    explicit outcome_of(Future& source) noexcept : pending(source) {}

    Future& pending;
};

template <class Reader>
struct outcome_awaiter : future_awaiter<Reader> {
    using future_awaiter<Reader>::future_awaiter;
    outcome_awaiter(outcome_awaiter&&) noexcept = default;

    // A close stops the work that is under a deadline, so its cancellation is no news either.
    ~outcome_awaiter() {
        Reader& source = this->source_;
        if (source && source->is_ready() && is_cancellation(source->outcome().failure())) {
            source.release()->discard();
        }
    }

    auto await_resume() { return std::move(*read_outcome(this->source_)); }
};

/// The part of a coroutine's promise that does not depend on its result.
class coroutine_frame {
    struct return_to_caller : std::suspend_always {
        explicit return_to_caller(coroutine_frame& finished) noexcept {
            finished.orders->next = finished.caller;
        }
    };

public:
    static void* operator new(std::size_t bytes) { return pooled::operator new(bytes); }
    static void operator delete(void* block, std::size_t bytes) noexcept {
        pooled::operator delete(block, bytes);
    }

    // If static, clang-tidy would flag every coroutine that a user writes.
    std::suspend_always initial_suspend() noexcept { return {}; }
    return_to_caller final_suspend() noexcept { return return_to_caller(*this); }

    template <class Awaited>
    auto await_transform(Awaited&& awaited) {
        static_assert(any_future<Awaited> || any_lazy<Awaited>,
                      "tidegate::lazy: only a tidegate::future or another lazy can be awaited, as "
                      "anything else could resume on the wrong thread. Wrap it in a promise.");
        static_assert(!std::is_lvalue_reference_v<Awaited>,
                      "tidegate::lazy: co_await uses it up. Write co_await std::move(f).");
        if constexpr (any_lazy<Awaited>) {
            return typename std::remove_cvref_t<Awaited>::call_awaiter(awaited, *this);
        } else {
            return future_awaiter(future_access::take(awaited), *orders);
        }
    }

    template <any_future Future>
    auto await_transform(outcome_of<Future> awaited) {
        return outcome_awaiter<reader_of<Future>>(future_access::take(awaited.pending), *orders);
    }

    /// Makes this the next coroutine that the driver resumes.
    void enter(driver_orders& driver, coroutine_frame* from) noexcept {
        caller = from;
        orders = &driver;
        driver.next = this;
    }

    std::coroutine_handle<> handle;
    coroutine_frame* caller = nullptr;
    driver_orders* orders = nullptr;
};

template <payload T>
class frame_with_result : public coroutine_frame {
public:
    void unhandled_exception() noexcept { outcome.emplace(std::current_exception()); }

    std::optional<result<T>> outcome;
};

template <payload T>
struct returning_frame : frame_with_result<T> {
    template <std::convertible_to<T> U = T>
    void return_value(U&& value) {
        this->outcome.emplace(std::in_place, std::forward<U>(value));
    }
};

template <>
struct returning_frame<void> : frame_with_result<void> {
    void return_void() noexcept { outcome.emplace(std::in_place); }
};

template <payload T, executor Executor>
class coroutine_driver;

}  // namespace detail

/// The return type of a coroutine. It does nothing until it is awaited by another, given to
/// `spawn`, or returned from a callable that tidegate runs.
///
/// It may await a `future` or another `lazy`. After a pending future it resumes as a task on its
/// executor; after a ready one it is there already, and goes on. If the executor is closed, the
/// coroutine is destroyed where it waits and its future fails with `errc::executor_closed`.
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
    template <payload, executor>
    friend class detail::coroutine_driver;

    struct destroyer {
        void operator()(promise_type* frame) const noexcept { frame->handle.destroy(); }
    };
    using owned_frame = std::unique_ptr<promise_type, destroyer>;

    /// While the callee runs, its frame belongs to the driver, which can then destroy a deep chain
    /// from the inside out, without recursion.
    class call_awaiter : public std::suspend_always {
    public:
        call_awaiter(lazy& callee, detail::coroutine_frame& caller)
            : unstarted_(callee.take()), callee_(unstarted_.get()), caller_(caller) {}

        /// Runs the callee from here while the stack is shallow, so that one which returns at once
        /// never suspends its caller. Otherwise the driver goes on with it.
        bool await_ready() noexcept {
            detail::driver_orders& orders = *caller_.orders;
            unstarted_.release()->enter(orders, &caller_);
            if (orders.direct_calls == max_direct_calls) return false;
            ++orders.direct_calls;
            callee_->handle.resume();
            --orders.direct_calls;
            return orders.next == &caller_;
        }

        T await_resume() const { return std::move(*owned_frame(callee_)->outcome).value(); }

    private:
        static constexpr unsigned max_direct_calls = 8;

        owned_frame unstarted_;
        promise_type* callee_;
        detail::coroutine_frame& caller_;
    };

    explicit lazy(promise_type* frame) noexcept : frame_(frame) {}

    owned_frame take() {
        if (!frame_) detail::raise(errc::no_state, "this coroutine was started or moved from");
        return std::move(frame_);
    }

    owned_frame frame_;
};

}  // namespace tidegate
