// A task that a runner or a batcher posts to its own executor. The task keeps the shared state
// alive, and tells the state if a closed executor drops the task.
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

/// `Place` is neither an `Executor` nor an object with a `get_executor()` that gives one.
template <class Place, class Executor>
concept wrong_place_for = !std::convertible_to<Place, Executor> && !context_of<Place, Executor>;

/// Shared state that lives on an executor.
template <class Core>
concept hosted_core = requires(Core& core) {
    { core.share() } -> std::same_as<typename Core::ref>;
    { core.on_executor_closed() } noexcept;
};

template <hosted_core Core, std::invocable<Core&> Work>
class owner_task final : public task_node, public pooled {
public:
    owner_task(Core& core, Work work) : core_(core.share()), work_(std::move(work)) {}

    void run() noexcept override {
        const std::unique_ptr<owner_task> self(this);
        work_(*core_);
    }

    void drop() noexcept override {
        const std::unique_ptr<owner_task> self(this);
        core_->on_executor_closed();
    }

private:
    typename Core::ref core_;
    [[no_unique_address]] Work work_;
};

template <hosted_core Core, std::invocable<Core&> Work>
task_node* make_owner_task(Core& core, Work work) {
    return new owner_task<Core, Work>(core, std::move(work));
}

}  // namespace tidegate::detail
