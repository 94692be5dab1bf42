// tidegate starts no thread behind the user's back: work runs on an executor that the user names.
// Any copyable handle with `execute(task)` is one.
//
//     struct frame_executor {
//         void execute(tidegate::task work) const { loop->push(std::move(work)); }
//         game_loop* loop;  // calls work() later
//     };
//     static_assert(tidegate::executor<frame_executor>);
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/core/thread_owner.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {
namespace detail {

/// One of Asio's own executors, known by its members. Its `execute` takes a task, but may run the
/// task inside the call.
template <class E>
concept unwrapped_asio_executor = requires(const E& place) { place.context(); } &&
                                  (
                                      requires(const E& place) { place.on_work_started(); } ||
                                      requires(const E& place) { place.target_type(); });

template <class E>
consteval bool check_not_asio() {
    static_assert(!unwrapped_asio_executor<E>,
                  "tidegate: an Asio executor may run a task inside execute(), and has no timers. "
                  "Write tidegate::asio_executor{executor}, from <tidegate/adapters/asio.hpp>.");
    return !unwrapped_asio_executor<E>;
}

}  // namespace detail

template <class E>
concept accepts_tasks = requires(E& place, task work) { place.execute(std::move(work)); };

/// A cheap handle to a place where work runs. Copies refer to the same place, and any thread may
/// use one. Moving one must not throw. An executor that will not run a task destroys it.
template <class E>
concept executor =
    std::copy_constructible<E> && accepts_tasks<E> && !detail::unwrapped_asio_executor<E>;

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

/// What tidegate knows of a serial executor beyond its concept. Of a user's own, it knows nothing.
template <class Executor>
struct serial_traits {
    /// A task that was posted from the executor is never dropped while another of its tasks runs.
    /// Nor is any other task, unless post_after_close() then accepts it.
    static constexpr bool drops_serially = false;

    /// Whether one of the executor's tasks is on this thread's stack.
    static bool is_in_task(const Executor& /*place*/) noexcept { return false; }

    /// Queues a task behind those that a closed executor has yet to run or drop. Returns false, and
    /// leaves the task to the caller, if there can be none.
    static bool post_after_close(const Executor& /*place*/, task_node* /*node*/) noexcept {
        return false;
    }
};

/// For a strand, which only its own tasks can be running in.
template <class Executor>
struct strand_traits {
    static constexpr bool drops_serially = true;
    static bool is_in_task(const Executor& place) noexcept {
        return place.running_in_this_thread();
    }
    static bool post_after_close(const Executor& /*place*/, task_node* /*node*/) noexcept {
        return false;
    }
};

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
