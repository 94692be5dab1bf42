// The part of a job that holds the user's callable, and the promise of its result.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/future/detail/traits.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/runner/promise_registry.hpp>
#include <tidegate/order/detail/runner/runner_types.hpp>
#include <tidegate/order/runner_context.hpp>

namespace tidegate::detail {

template <class F, class Types>
concept takes_context = !std::invocable<F&> && std::invocable<F&, runner_context<Types>&>;

template <class F, class Types>
concept job_callable = std::invocable<F&> || takes_context<F, Types>;

template <class Types, job_callable<Types> F>
using job_return_t =
    typename std::conditional_t<std::invocable<F&>, std::invoke_result<F&>,
                                std::invoke_result<F&, runner_context<Types>&>>::type;

/// A `result` counts as a future that is ready.
template <class R>
struct job_value : std::type_identity<unwrapped_t<R>> {};
template <any_result R>
struct job_value<R> : std::type_identity<typename std::remove_cvref_t<R>::value_type> {};

template <class Types, job_callable<Types> F>
using job_value_t = typename job_value<job_return_t<Types, F>>::type;

template <class Types, job_callable<Types> F, bool WantsResult>
class callable_job : public runner_job<Types> {
public:
    using value = job_value_t<Types, F>;

    static constexpr bool sees_key = takes_context<F, Types>;

    callable_job(typename Types::core& runner, F&& callable)
        : runner_job<Types>(runner), callable_(std::move(callable)) {}
    callable_job(const callable_job&) = delete;
    callable_job& operator=(const callable_job&) = delete;
    ~callable_job() override {}  // NOLINT(modernize-use-equals-default): callable_ is gone by now

    future<value> promise_result()
        requires WantsResult
    {
        return this->core->state().promises.make(promised_);
    }

    void discard() noexcept final {
        if constexpr (WantsResult) {
            if (auto caller = dispose(this)) caller.set_failure(stock_failure<errc::cancelled>());
        } else {
            dispose(this);
        }
    }

protected:
    decltype(auto) call() {
        if constexpr (takes_context<F, Types>) {
            return callable_(context_);
        } else {
            return callable_();
        }
    }

    /// Frees the job. Returns the promise of the result, if there is one to keep.
    template <class Job>
    [[gnu::always_inline]] static auto dispose(Job* job) noexcept {
        const std::unique_ptr<Job> self(job);
        callable_job& base = *job;
        auto caller = base.take_promise();
        std::destroy_at(std::addressof(base.callable_));
        return caller;
    }

    // A job that waits holds a reference to the core. Each of these gives that up, and ends the
    // job.

    template <class Job>
    [[gnu::noinline]] static void report_end(Job& job) noexcept {
        auto& runner = *job.core;
        runner.on_ended(job);
        runner.release_for_job();
    }

    /// The derived class has let go of whatever it waited for.
    void report_drop() noexcept {
        this->core->on_executor_closed();
        std::destroy_at(std::addressof(callable_));
        this->core->on_dropped(*this);
    }

private:
    auto take_promise() noexcept {
        if constexpr (WantsResult) {
            return this->core->state().promises.take(promised_);
        } else {
            return absent<0>{};
        }
    }

    union {
        F callable_;
    };
    [[no_unique_address]] std::conditional_t<takes_context<F, Types>, runner_context<Types>,
                                             absent<1>>
        context_{static_cast<runner_job<Types>&>(*this)};
    [[no_unique_address]] std::conditional_t<WantsResult, promise_registry::handle<value>,
                                             absent<2>>
        promised_{};
};

}  // namespace tidegate::detail
