// One result for several readers.
#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/future/future.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {
namespace detail {

template <payload T>
class shared_result {
public:
    shared_result() = default;
    shared_result(const shared_result&) = delete;
    shared_result& operator=(const shared_result&) = delete;

    ~shared_result() {
        if (outcome_ && !*outcome_ && !was_read_) report_unread(outcome_->failure());
    }

    void set(result<T>&& arrived) {
        store_or_fail(outcome_, std::move(arrived));
        std::unique_lock lock(mutex_);
        is_ready_ = true;
        auto waiting = std::move(waiting_);
        lock.unlock();
        for (promise<>& reader : waiting) reader.set_value();
    }

    [[nodiscard]] bool is_ready() const noexcept { return is_ready_; }

    /// Ready, and never failed, once read() may be called.
    future<void> arrival() {
        const std::lock_guard lock(mutex_);
        return is_ready_ ? make_ready_future() : waiting_.emplace_back().get_future();
    }

    const result<T>& read() noexcept {
        was_read_.store(true, std::memory_order_relaxed);  // only the destructor looks
        return *outcome_;
    }

private:
    std::optional<result<T>> outcome_;  // constant once is_ready_ has published it
    std::atomic<bool> is_ready_{false};
    std::atomic<bool> was_read_{false};
    std::mutex mutex_;
    std::vector<promise<>> waiting_;
};

}  // namespace detail

/// A future that can be copied. Readers see the one value by const reference, so it need not be
/// copyable, and each gets the failure in its own future. If none does, it goes to the hook.
///
/// Thread safety: any thread. Readers who wait are resumed in the order they came.
template <payload T = void>
class shared_future {
public:
    using value_type = T;

    template <future_policy Policy>
    explicit shared_future(future<T, Policy> source) {
        (void)std::move(source).handle(inline_executor{}, [state = state_](result<T>&& outcome) {
            state->set(std::move(outcome));
        });
    }

    shared_future(const shared_future&) = default;  // and no move, so that none is ever empty
    shared_future& operator=(const shared_future&) = default;
    ~shared_future() = default;

    [[nodiscard]] bool is_ready() const noexcept { return state_->is_ready(); }

    /// The value, which lives as long as any copy of this. Waits as `future::get` does.
    decltype(auto) get() const {
        if (!is_ready()) state_->arrival().get();
        return state_->read().value();
    }

    /// A future of a copy of the value: for `co_await`, `recover` and the combinators.
    future<T> get_future() const
        requires std::copy_constructible<detail::stored_t<T>>
    {
        return state_->arrival().then(inline_executor{},
                                      [state = state_]() -> T { return state->read().value(); });
    }

    /// As `future::then`, but `callable` takes a `const T&`, valid until the returned future is
    /// ready.
    template <class Executor, std::move_constructible F>
    auto then(Executor&& place, F callable) const {
        auto outcome =
            state_->arrival().then(std::forward<Executor>(place),
                                   [state = state_, callable = std::move(callable)]() mutable {
                                       if constexpr (std::is_void_v<T>) {
                                           state->read().value();
                                           return std::move(callable)();
                                       } else {
                                           return std::move(callable)(state->read().value());
                                       }
                                   });
        return std::move(outcome).handle(
            inline_executor{}, [state = state_](auto ended) { return std::move(ended).value(); });
    }

private:
    std::shared_ptr<detail::shared_result<T>> state_ = std::make_shared<detail::shared_result<T>>();
};

}  // namespace tidegate
