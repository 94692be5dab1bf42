// An executor must carry work that cannot be copied, and the work must learn if it will never run.
// A task is run at most once, and destroying it unrun fails the future that waits for it.
//
//     tidegate::task work = [row = std::make_unique<int>(7)] { store(*row); };
//     pool.get_executor().execute(std::move(work));
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/detail/task_node.hpp>

namespace tidegate {

/// One pointer to work that runs at most once.
///
/// A task made by a future points at the continuation's own node, and fails that future with
/// `errc::executor_closed` if it is destroyed without running. A task made from a callable has no
/// future: what it throws, or returns in a failed `result`, goes to the hook for unread failures.
/// It cannot be a coroutine, which nothing would run; give that to `async`.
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
