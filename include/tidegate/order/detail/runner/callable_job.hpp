// The job that calls a user's task or action, and the checks of what that callable returns.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/future/detail/work.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>
#include <tidegate/order/detail/runner/promise_registry.hpp>
#include <tidegate/order/detail/runner/runner_job.hpp>
#include <tidegate/order/runner_context.hpp>

namespace tidegate::detail {

template <class F, class Core>
concept takes_context = !std::invocable<F&> && std::invocable<F&, runner_context<Core>&>;

template <class F, class Core>
concept job_callable = std::invocable<F&> || takes_context<F, Core>;

template <class Core, job_callable<Core> F>
using job_return_t =
    typename std::conditional_t<std::invocable<F&>, std::invoke_result<F&>,
                                std::invoke_result<F&, runner_context<Core>&>>::type;

/// A `result` counts as a future that is ready.
template <class R>
struct job_value : std::type_identity<unwrapped_t<R>> {};
template <any_result R>
struct job_value<R> : std::type_identity<typename std::remove_cvref_t<R>::value_type> {};

template <class Core, job_callable<Core> F>
using job_value_t = typename job_value<job_return_t<Core, F>>::type;

/// Takes the place of a member that a job has no use for. `Slot` lets several share an address.
template <int Slot>
struct absent {
    absent() = default;
    explicit absent(auto& /*ignored*/) noexcept {}
};

template <class Core, job_callable<Core> F, bool WantsResult>
class job_of final : public runner_job<Core> {
    using base = runner_job<Core>;
    using value = job_value_t<Core, F>;
    using returned = job_return_t<Core, F>;
    // A value that the callable returns directly is put in a future only if the caller wants the
    // value.
    using outcome = std::conditional_t<
        any_future<returned>, returned,
        future<std::conditional_t<WantsResult || indirect_work<returned>, value, void>>>;

public:
    job_of(Core& runner, F&& callable) : callable_(std::move(callable)) { this->core = &runner; }

    future<value> promise_result()
        requires WantsResult
    {
        return this->core->promises().make(promised_);
    }

    bool start() noexcept override {
        try {
            if constexpr (any_future<returned>) {
                outcome_ = future_access::take(call());
            } else if constexpr (indirect_work<returned>) {
                outcome_ = future_access::take(future_of_work(this->core->get_executor(), call()));
            } else if constexpr (any_result<returned> && WantsResult && !std::is_void_v<value>) {
                outcome_ = future_access::take(make_ready_future<value>(call().value()));
            } else if constexpr (any_result<returned>) {
                (void)call().value();
                return true;
            } else if constexpr (WantsResult && !std::is_void_v<value>) {
                outcome_ = future_access::take(make_ready_future<value>(call()));
            } else {
                (void)call();
                return true;
            }
        } catch (...) {
            outcome_ = failed_with(std::current_exception());
        }
        if (outcome_->is_ready()) return true;
        this->await(outcome_);
        return false;
    }

    typename base::ending finish() noexcept override {
        auto ended = std::move(outcome_);
        auto caller = dispose();
        if (!ended) {
            if constexpr (WantsResult && std::is_void_v<value>) {
                if (caller) caller.set_outcome_of([] {});
            }
            return {};
        }
        const read_outcome read(ended);
        typename base::ending how{.failure = read->failure()};
        if constexpr (WantsResult) {
            how.was_delivered = static_cast<bool>(caller);
            if (caller) caller.set_result(std::move(*read));
        } else if constexpr (any_work<returned> && any_result<value>) {
            if (!how.failure) how.failure = read->value().failure();
        }
        return how;
    }

    void discard() noexcept override {
        if constexpr (WantsResult) {
            if (auto caller = dispose()) caller.set_failure(stock_failure<errc::cancelled>());
        } else {
            dispose();
        }
    }

    void* replaceable_input() noexcept override { return &outcome_; }

private:
    void drop() noexcept override {
        // The caller's future is about to fail with this very failure, so it is not unread.
        if (WantsResult &&
            outcome_->outcome().failure() == stock_failure<errc::executor_closed>()) {
            outcome_.release()->discard();
        }
        base::drop();
    }

    decltype(auto) call() {
        if constexpr (takes_context<F, Core>) {
            return callable_(context_);
        } else {
            return callable_();
        }
    }

    static reader_of<outcome> failed_with(std::exception_ptr failure) {
        using future_type = std::remove_cvref_t<outcome>;
        return future_access::take(
            make_failed_future<typename future_type::value_type, typename future_type::policy_type>(
                std::move(failure)));
    }

    /// Returns the promise of the result, if there is one to keep.
    auto dispose() noexcept {
        const std::unique_ptr<job_of> self(this);
        if constexpr (WantsResult) {
            return this->core->promises().take(promised_);
        } else {
            return absent<0>{};
        }
    }

    reader_of<outcome> outcome_;  // null after a plain success
    [[no_unique_address]] F callable_;
    [[no_unique_address]] std::conditional_t<takes_context<F, Core>, runner_context<Core>,
                                             absent<1>>
        context_{static_cast<base&>(*this)};
    [[no_unique_address]] std::conditional_t<WantsResult, promise_registry::handle<value>,
                                             absent<2>>
        promised_{};
};

template <class F, class Core, bool WantsResult>
consteval bool check_job_callable() {
    static_assert(job_callable<F, Core>,
                  "tidegate::keyed_runner: a task or an action must be callable with no arguments "
                  "or with a keyed_runner::context&. Capture what it needs.");
    using place = typename Core::executor_type;
    if constexpr (!job_callable<F, Core>) {
        return false;
    } else if constexpr (!WantsResult) {
        return check_work_without_value<place, job_return_t<Core, F>>();
    } else {
        constexpr bool can_wait = check_work<place, job_return_t<Core, F>>();
        static_assert(
            !can_wait || !unfinished_work<job_value_t<Core, F>>,
            "tidegate::keyed_runner: this task's value is itself a future or a coroutine, "
            "which would outlast the task's key. Wait for it: write co_return co_await f.");
        return can_wait;
    }
}

/// `job_value_t` for signatures, where a wrong callable would otherwise give "no matching call".
template <class Core, class F>
struct checked_job {
    static_assert(check_job_callable<F, Core, true>());
    using value = job_value_t<Core, F>;
};

template <class Core, std::move_constructible F>
job_ptr<Core> make_job(Core& core, F callable) {
    if constexpr (check_job_callable<F, Core, false>()) {
        return job_ptr<Core>(new job_of<Core, F, false>(core, std::move(callable)));
    }
}

/// A job, and a future of its result.
template <class Core, job_callable<Core> F>
std::pair<job_ptr<Core>, future<job_value_t<Core, F>>> make_job_with_result(Core& core,
                                                                            F callable) {
    auto* job = new job_of<Core, F, true>(core, std::move(callable));
    job_ptr<Core> owned(job);
    return {std::move(owned), job->promise_result()};
}

}  // namespace tidegate::detail
