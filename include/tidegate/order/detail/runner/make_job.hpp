// Checks what a user's task or action returns, and makes the job that can wait for it.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <tidegate/future/detail/work.hpp>
#include <tidegate/order/detail/runner/coroutine_job.hpp>
#include <tidegate/order/detail/runner/future_job.hpp>

namespace tidegate::detail {

template <class Types, job_callable<Types> F, bool WantsResult>
using job_for =
    std::conditional_t<any_lazy<job_return_t<Types, F>>, coroutine_job<Types, F, WantsResult>,
                       future_job<Types, F, WantsResult>>;

template <class F, class Types, bool WantsResult>
consteval bool check_job_callable() {
    static_assert(job_callable<F, Types>,
                  "tidegate::keyed_runner: a task or an action must be callable with no arguments "
                  "or with a keyed_runner::context&. Capture what it needs.");
    using place = typename Types::policy::executor_type;
    if constexpr (!job_callable<F, Types>) {
        return false;
    } else if constexpr (!WantsResult) {
        return check_work_without_value<place, job_return_t<Types, F>>();
    } else {
        constexpr bool can_wait = check_work<place, job_return_t<Types, F>>();
        static_assert(
            !can_wait || !unfinished_work<job_value_t<Types, F>>,
            "tidegate::keyed_runner: this task's value is itself a future or a coroutine, "
            "which would outlast the task's key. Wait for it: write co_return co_await f.");
        return can_wait;
    }
}

/// `job_value_t` for signatures, where a wrong callable would otherwise give "no matching call".
template <class Types, class F>
struct checked_job {
    static_assert(check_job_callable<F, Types, true>());
    using value = job_value_t<Types, F>;
};

template <class Types, std::move_constructible F>
typename Types::job_ptr make_job(typename Types::core& core, F callable) {
    if constexpr (check_job_callable<F, Types, false>()) {
        return typename Types::job_ptr(new job_for<Types, F, false>(core, std::move(callable)));
    }
}

/// A job, and a future of its result.
template <class Types, job_callable<Types> F>
std::pair<typename Types::job_ptr, future<job_value_t<Types, F>>> make_job_with_result(
    typename Types::core& core, F callable) {
    auto* job = new job_for<Types, F, true>(core, std::move(callable));
    typename Types::job_ptr owned(job);
    return {std::move(owned), job->promise_result()};
}

}  // namespace tidegate::detail
