// What the destructor of a `keyed_runner` does, on its executor or from any other thread.
#pragma once

#include <memory>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

/// Cancels the `runner_core`, and gives up its reserve of references. From another thread, that
/// takes a task on the executor.
template <class Core>
class runner_farewell final : public task_node, public pooled {
public:
    static void take_leave_of(Core& core) {
        if (core.on_owner()) return end(core);
        core.request_cancel();
        post(core.get_executor(), new runner_farewell(core));
    }

    void run() noexcept override {
        const std::unique_ptr<runner_farewell> self(this);
        end(*core_);
    }

    // A closed mailbox may still be running the tasks that it had accepted. The reserve is then
    // given up after those, or when the mailbox drops them.
    void drop() noexcept override {
        using traits = serial_traits<typename Core::executor_type>;
        core_->on_executor_closed();
        if (!core_->on_owner() && traits::post_after_close(core_->get_executor(), this)) return;
        const std::unique_ptr<runner_farewell> self(this);
        core_->give_up_reserve();
    }

private:
    explicit runner_farewell(Core& core) noexcept : core_(core.share()) {}

    static void end(Core& core) noexcept {
        core.cancel();
        core.give_up_reserve();
    }

    typename Core::ref core_;
};

}  // namespace tidegate::detail
