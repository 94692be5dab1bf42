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

    callable_job(typename Types::core& runner, F&& callable)
        : runner_job<Types>(runner), callable_(std::move(callable)) {}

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
    static auto dispose(Job* job) noexcept {
        const std::unique_ptr<Job> self(job);
        if constexpr (WantsResult) {
            callable_job& base = *job;
            return base.core->state().promises.take(base.promised_);
        } else {
            return absent<0>{};
        }
    }

    /// The job holds a reference to the core from here on.
    void hold_core() const noexcept { (void)this->core->share().release(); }

    // Each of these gives that reference up, and frees the job.

    void report_end() noexcept { typename Types::core::ref(this->core)->on_ended(*this); }

    void report_drop() noexcept {
        const typename Types::core::ref held(this->core);
        held->on_executor_closed();
        delete this;
    }

private:
    [[no_unique_address]] F callable_;
    [[no_unique_address]] std::conditional_t<takes_context<F, Types>, runner_context<Types>,
                                             absent<1>>
        context_{static_cast<runner_job<Types>&>(*this)};
    [[no_unique_address]] std::conditional_t<WantsResult, promise_registry::handle<value>,
                                             absent<2>>
        promised_{};
};

}  // namespace tidegate::detail
