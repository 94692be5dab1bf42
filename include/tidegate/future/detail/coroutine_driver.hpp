// Runs a chain of coroutines on an executor, and keeps the callable that made them alive.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/detail/coroutine_chain.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/lazy.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

/// One node for a whole chain of coroutines: the state of its future, the continuation of whatever
/// it awaits, and the task that takes it back to its executor.
template <payload T, executor Executor>
class coroutine_driver final : public future_state<T, default_future_policy>,
                               public task_node,
                               public coroutine_host {
public:
    /// `here` says that the caller is on the executor already.
    static future<T> start(Executor place, lazy<T> body, bool here) {
        std::unique_ptr<coroutine_driver> made(new coroutine_driver(std::move(place)));
        made->chain_.begin(*made, std::move(body));
        coroutine_driver* const driver = made.release();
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

    /// Returns the continuation that is due, if the coroutine has finished.
    continuation* advance() noexcept {
        if (!chain_.advance()) return nullptr;
        this->store_result(std::move(chain_.outcome).as_result());
        return this->publish();
    }

    void run() noexcept override { resume_chain(advance()); }

    continuation* resume() noexcept override {
        post(executor_, this);
        return nullptr;
    }

    continuation* resume_in(executor_ref running) noexcept override {
        return running.is(executor_) ? advance() : resume();
    }

    void drop() noexcept override {
        chain_.abandon();
        this->store_failure(stock_failure<errc::executor_closed>());
        resume_chain(this->publish());
    }

    void lend_executor(lent_executor& into) const override { lend(executor_, into); }

    [[no_unique_address]] Executor executor_;
    coroutine_chain<T> chain_;
};

/// Runs a coroutine up to its first wait, from code that is on `place` already.
template <executor Executor, payload T>
future<T> start_here(Executor place, lazy<T> body) {
    return coroutine_driver<T, Executor>::start(std::move(place), std::move(body), true);
}

/// A future of what a callable has returned, from code that is on `place` already.
template <executor Executor, any_work Work>
auto future_of_work(const Executor& place, Work&& work) {
    if constexpr (any_future<Work>) {
        return std::forward<Work>(work);
    } else if constexpr (any_lazy<Work>) {
        return start_here(place, std::forward<Work>(work));
    } else {
        return work_adapter<std::remove_cvref_t<Work>>::start(place, std::forward<Work>(work));
    }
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

/// The same for work of another type, which starts on `place`.
template <executor Executor, class F, class... Args>
    requires adapted_work<std::invoke_result_t<F, Args...>>
lazy<unwrapped_t<std::invoke_result_t<F, Args...>>> keep_during_work(Executor place, F callable,
                                                                     Args... args) {
    auto pending = future_of_work(place, std::invoke(std::move(callable), std::move(args)...));
    co_return co_await std::move(pending);
}

#pragma GCC diagnostic pop

template <class Executor, class F>
struct coroutine_call {
    template <class... Args>
    auto operator()(Args&&... args) && {
        using returned = std::invoke_result_t<F, std::decay_t<Args>...>;
        if constexpr (any_lazy<returned>) {
            return start_here(std::move(place),
                              keep_during_call(std::move(callable), std::forward<Args>(args)...));
        } else {
            return start_here(
                place, keep_during_work(place, std::move(callable), std::forward<Args>(args)...));
        }
    }

    Executor place;
    F callable;
};

}  // namespace tidegate::detail
