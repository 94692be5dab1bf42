// The node that a `task` points at, and the count of the tasks that a thread is running.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/core/unread_failure.hpp>

namespace tidegate::detail {

/// Work that is its own queue entry. Exactly one of run() and drop() is called, and may free the
/// node.
class task_node {
public:
    virtual void run() noexcept = 0;
    /// The work will never run. Called on any thread.
    virtual void drop() noexcept = 0;

    task_node* next = nullptr;

protected:
    ~task_node() = default;
};

using task_queue = intrusive_queue<task_node>;

inline void drop_all(task_queue tasks) noexcept {
    while (task_node* node = tasks.pop()) node->drop();
}

/// Work that is under way whether or not anybody waits, and whose failure reaches the hook for
/// unread failures: tidegate's own futures.
template <class R>
inline constexpr bool runs_unattended = false;

template <class Returned>
consteval bool check_task_result() {
    constexpr bool is_unattended = runs_unattended<std::remove_cvref_t<Returned>>;
    constexpr bool is_lost = unfinished_work<Returned> && !is_unattended;
    static_assert(!is_lost,
                  "tidegate: execute() and a task wait for nothing, so this coroutine or future "
                  "would be dropped. Write tidegate::async(executor, f), which waits for it.");
    if constexpr (!is_lost && !is_unattended) return check_finished<Returned>();
    return is_unattended;
}

template <std::invocable F>
class callable_node final : public task_node, public pooled {
    using returned = std::invoke_result_t<F>;
    static_assert(check_task_result<returned>());

public:
    explicit callable_node(F&& work) : work_(std::move(work)) {}

    void run() noexcept override {
        if constexpr (std::is_void_v<returned>) {
            call_or_report(std::move(work_));
        } else if constexpr (unfinished_work<returned>) {
            call_or_report([this] { (void)std::move(work_)(); });
        } else {
            call_or_report([this] { call_to_end(std::move(work_)); });
        }
        delete this;
    }

    void drop() noexcept override { delete this; }

private:
    F work_;
};

/// How many tasks are on this thread's stack.
TIDEGATE_PROCESS_WIDE inline constinit thread_local unsigned task_depth = 0;

/// Marks a stretch of code that must not wait, because an executor's other work is behind it.
class task_scope {
public:
    task_scope() noexcept { ++task_depth; }
    task_scope(const task_scope&) = delete;
    task_scope& operator=(const task_scope&) = delete;
    ~task_scope() { --task_depth; }
};

}  // namespace tidegate::detail
