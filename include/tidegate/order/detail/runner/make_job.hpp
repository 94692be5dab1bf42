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

/// Returns an `owned_job` of the job's own type, so that starting it at once is no virtual call.
template <class Types, std::move_constructible F>
auto make_job(typename Types::core& core, F callable) {
    if constexpr (check_job_callable<F, Types, false>()) {
        using made = job_for<Types, F, false>;
        return owned_job<made>(new made(core, std::move(callable)));
    } else {
        return typename Types::job_ptr();
    }
}

/// A job, and a future of its result.
template <class Types, job_callable<Types> F>
auto make_job_with_result(typename Types::core& core, F callable) {
    using made = job_for<Types, F, true>;
    owned_job<made> job(new made(core, std::move(callable)));
    future<job_value_t<Types, F>> outcome = job->promise_result();
    return std::pair(std::move(job), std::move(outcome));
}

}  // namespace tidegate::detail
