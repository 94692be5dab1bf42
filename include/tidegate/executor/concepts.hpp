// What tidegate asks of a place where work runs.
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/core/thread_owner.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {

template <class E>
concept accepts_tasks = requires(E& place, task work) { place.execute(std::move(work)); };

/// A cheap handle to a place where work runs. Copies refer to the same place, and any thread may
/// use one. Moving one must not throw. An executor that will not run a task destroys it.
template <class E>
concept executor = std::copy_constructible<E> && accepts_tasks<E>;

/// An executor that runs one task at a time, never inside `execute`, and can tell whether the
/// caller is in that line of work: a mailbox's executor, or a strand.
template <class E>
concept serial_executor = executor<E> && state_owner<E>;

/// An object that hands out executors of type `E`, as a mailbox does.
template <class C, class E>
concept context_of = requires(C& context) {
    { context.get_executor() } -> std::convertible_to<E>;
};

namespace detail {

/// Posts from where nothing may throw. The executor is taken by value because the task may run,
/// and free the original, before `execute` returns.
template <executor Executor>
[[gnu::always_inline]] inline void post(Executor place, task_node* node) noexcept {
    try {
        place.execute(task(node));
    } catch (...) {
        report_unread(std::current_exception());
    }
}

/// Who may touch state that lives on `place`. A thread stays the owner after its mailbox is gone.
template <serial_executor Executor>
state_owner auto owner_of(const Executor& place) {
    if constexpr (requires { thread_owner{place.owner()}; }) {
        return place.owner();
    } else {
        return place;
    }
}

template <serial_executor Executor>
using owner_of_t = decltype(owner_of(std::declval<const Executor&>()));

}  // namespace detail
}  // namespace tidegate
