// The promise of a `lazy`, and how the coroutine awaits a future.
//
// The coroutines of one call chain share a driver: a loop that resumes whichever of them is next.
// Symmetric transfer would do the same, but g++ makes it a tail call only when optimising, and a
// million awaits would overflow the stack of a debug build.
#pragma once

#include <concepts>
#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/detail/traits.hpp>

namespace tidegate::detail {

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

    // Closing the executor stops work that is under a deadline, so its cancellation is not reported
    // either.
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

}  // namespace tidegate::detail
