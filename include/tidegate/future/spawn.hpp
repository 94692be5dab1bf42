// Starts a coroutine on an executor, and gives its result as a future.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {
namespace detail {

/// One node for a whole chain of coroutines: the state of its future, the continuation of whatever
/// it awaits, and the task that takes it back to its executor.
template <payload T, executor Executor>
class coroutine_driver final : public future_state<T, default_future_policy>,
                               public task_node,
                               public continuation {
public:
    /// `here` says that the caller is on the executor already.
    static future<T> start(Executor place, lazy<T> body, bool here) {
        auto outermost = body.take();
        auto* driver = new coroutine_driver(std::move(place));
        driver->outermost_ = outermost.release();
        driver->outermost_->enter(driver->orders_, nullptr);
        auto outcome = future_access::adopt<future<T>>(driver);
        if (here) {
            run_inline([driver] { driver->run(); });
        } else {
            post(driver->executor_, driver);
        }
        return outcome;
    }

private:
    explicit coroutine_driver(Executor&& place) : executor_(std::move(place)) {}

    void run() noexcept override {
        while (orders_.next != nullptr) {
            orders_.next->handle.resume();
            if (orders_.awaited == nullptr) continue;
            if (orders_.attach(std::exchange(orders_.awaited, nullptr), this) == nullptr) return;
        }
        this->store_result(std::move(*outermost_->outcome));
        outermost_->handle.destroy();
        resume_chain(this->publish());
    }

    continuation* resume() noexcept override {
        post(executor_, this);
        return nullptr;
    }

    void drop() noexcept override {
        for (coroutine_frame* inner = orders_.next; inner != nullptr;) {
            std::exchange(inner, inner->caller)->handle.destroy();
        }
        this->store_failure(stock_failure<errc::executor_closed>());
        resume_chain(this->publish());
    }

    [[no_unique_address]] Executor executor_;
    driver_orders orders_;
    typename lazy<T>::promise_type* outermost_ = nullptr;
};

/// Runs a coroutine up to its first wait, from code that is on `place` already.
template <executor Executor, payload T>
future<T> start_here(Executor place, lazy<T> body) {
    return coroutine_driver<T, Executor>::start(std::move(place), std::move(body), true);
}

// g++ 12 warns of a frame in a header that holds a caller's local lambda, which is harmless.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

/// A coroutine lambda's captures stay in the lambda, and a parameter may be a reference. This frame
/// keeps both alive for as long as the call lasts.
template <class F, class... Args>
    requires any_lazy<std::invoke_result_t<F, Args...>>
std::invoke_result_t<F, Args...> keep_during_call(F callable, Args... args) {
    auto call = std::invoke(std::move(callable), std::move(args)...);
    co_return co_await std::move(call);
}

#pragma GCC diagnostic pop

template <class Executor, class F>
struct coroutine_call {
    auto operator()(auto&&... args) && {
        return start_here(
            std::move(place),
            keep_during_call(std::move(callable), std::forward<decltype(args)>(args)...));
    }

    Executor place;
    F callable;
};

}  // namespace detail

/// Starts a coroutine as a task on `place`.
///
/// For a coroutine lambda, write `async(place, lambda)`, which keeps its captures alive.
template <class Executor, payload T>
future<T> spawn(Executor&& place, lazy<T> body) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        return detail::coroutine_driver<T, std::decay_t<Executor>>::start(
            std::forward<Executor>(place), std::move(body), false);
    }
}

}  // namespace tidegate
