// The unit of work that executors carry.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/intrusive_queue.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/core/visibility.hpp>

namespace tidegate {
namespace detail {

/// Work that is its own queue entry. It gets exactly one of the two calls, which may free it.
class task_node {
public:
    virtual void run() noexcept = 0;
    /// It will never run. Called on any thread.
    virtual void drop() noexcept = 0;

    task_node* next = nullptr;

protected:
    ~task_node() = default;
};

using task_queue = intrusive_queue<task_node>;

inline void drop_all(task_queue tasks) noexcept {
    while (task_node* node = tasks.pop()) node->drop();
}

template <std::invocable F>
class callable_node final : public task_node, public pooled {
public:
    explicit callable_node(F&& work) : work_(std::move(work)) {}

    void run() noexcept override {
        call_or_report(std::move(work_));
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

}  // namespace detail

/// One pointer to work that runs at most once.
///
/// A task made by a future points at the continuation's own node, and fails that future with
/// `errc::executor_closed` if it is destroyed without running. A task made from a callable has no
/// future: what it throws goes to the hook for unread failures.
class task {
public:
    task() noexcept = default;

    template <class F>
        requires(!std::same_as<F, task> && std::invocable<F>)
    task(F work) : node_(new detail::callable_node<F>(std::move(work))) {}

    explicit task(detail::task_node* node) noexcept : node_(node) {}

    explicit operator bool() const noexcept { return node_ != nullptr; }

    /// Runs the work and leaves the task empty. Throws only if it is empty already.
    void operator()() {
        const detail::task_scope scope;
        release()->run();
    }

    /// Hands the node to a queue that will run or drop it.
    [[nodiscard]] detail::task_node* release() {
        if (!node_) detail::raise(errc::no_state, "this task is empty: it was run or moved from");
        return node_.release();
    }

private:
    struct dropper {
        void operator()(detail::task_node* node) const noexcept { node->drop(); }
    };

    std::unique_ptr<detail::task_node, dropper> node_;
};

}  // namespace tidegate
