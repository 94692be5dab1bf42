// The promise of a `lazy`, and how the coroutine awaits a future.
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
#include <tidegate/future/detail/coroutine_host.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/detail/traits.hpp>

namespace tidegate::detail {

template <class Reader>
class future_awaiter {
public:
    future_awaiter(Reader source, chain_orders& orders) noexcept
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

    void await_suspend(std::coroutine_handle<> /*self*/) noexcept { orders_.wait_for(*this); }
    bool wait(coroutine_host& host) noexcept { return source_->attach(&host) == nullptr; }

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

    chain_orders& orders_;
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
    struct return_to_caller : std::suspend_never {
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
    [[gnu::always_inline]] auto await_transform(Awaited&& awaited) {
        using type = std::remove_cvref_t<Awaited>;
        static_assert(
            any_future<type> || any_lazy<type> || has_awaiter<type>,
            "tidegate::lazy: only a tidegate::future, another lazy, a batcher's call() or "
            "an asio::awaitable can be awaited, as anything else could resume on the "
            "wrong thread. Wrap it in a promise.");
        static_assert(!std::is_lvalue_reference_v<Awaited>,
                      "tidegate::lazy: co_await uses it up. Write co_await std::move(f).");
        if constexpr (any_lazy<Awaited>) {
            return typename type::call_awaiter(awaited, *this);
        } else if constexpr (has_awaiter<type>) {
            return awaiter_of<type>(awaited, *orders);
        } else {
            return future_awaiter(future_access::take(awaited), *orders);
        }
    }

    template <any_future Future>
    auto await_transform(outcome_of<Future> awaited) {
        return outcome_awaiter<reader_of<Future>>(future_access::take(awaited.pending), *orders);
    }

    std::coroutine_handle<> handle;
    // These are set when the coroutine starts.
    coroutine_frame* caller;
    chain_orders* orders;
};

/// Where a coroutine leaves its result. It belongs to the caller, so the frame can go at once.
template <payload T>
struct coroutine_outcome {
    T value() && {
        if (failure) [[unlikely]] {
            rethrow(failure);
        }
        if constexpr (!std::is_void_v<T>) return std::move(*returned);
    }

    result<T> as_result() && noexcept {
        if (failure) return result<T>(std::move(failure));
        return result<T>::of([this] { return std::move(*this).value(); });
    }

    std::exception_ptr failure;
    [[no_unique_address]] std::conditional_t<std::is_void_v<T>, unit, std::optional<stored_t<T>>>
        returned;
};

template <payload T>
class frame_with_result : public coroutine_frame {
public:
    /// Makes this the next coroutine that the host resumes.
    void enter(chain_orders& chain, coroutine_frame* from, coroutine_outcome<T>& into) noexcept {
        caller = from;
        orders = &chain;
        outcome = &into;
        chain.next = this;
    }

    void unhandled_exception() noexcept { outcome->failure = std::current_exception(); }

    coroutine_outcome<T>* outcome;
};

template <payload T>
struct returning_frame : frame_with_result<T> {
    template <std::convertible_to<T> U = T>
    void return_value(U&& value) {
        this->outcome->returned.emplace(std::forward<U>(value));
    }
};

template <>
struct returning_frame<void> : frame_with_result<void> {
    void return_void() noexcept {}
};

template <payload T>
class coroutine_chain;

}  // namespace tidegate::detail
