// How a `keyed_runner` discards the tasks that will not start after a failure or a cancellation.
#pragma once

#include <atomic>
#include <exception>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/order/detail/runner/runner_job.hpp>

namespace tidegate::detail {

/// A discarded task leaves the runner's counts and queues at once. The runner's loop destroys the
/// task later, because the task's destructor and its future's continuations are the user's code.
///
/// `Core` holds this object and lets it use the `runner_state`.
template <class Core>
class runner_failures {
    using job = runner_job<Core>;
    using epoch = typename Core::epoch;
    using active_key = typename Core::active_key;

public:
    explicit runner_failures(Core& core) noexcept : core_(core) {}

    /// No more tasks start, even if the executor has work queued ahead of the cancellation. Any
    /// thread.
    void request_cancel() noexcept { cancelling_.store(true, std::memory_order_relaxed); }

    [[nodiscard]] bool is_cancelling() const noexcept {
        return cancelling_.load(std::memory_order_relaxed);
    }

    /// Fails an epoch, and sets aside every task from there on that has not started.
    [[gnu::noinline]] void fail_from(epoch& first, const std::exception_ptr& cause,
                                     bool read) noexcept {
        const bool is_newly_failed = !core_.epochs_.has_failed(first);
        core_.epochs_.fail(first, cause, read);
        if (is_newly_failed) set_aside_failed_work();
    }

    /// The runner is cancelled, or its executor has closed.
    [[gnu::noinline]] void stop_everything() noexcept {
        auto& epochs = core_.epochs_;
        if (epochs.has_failed(epochs.oldest())) return;
        if (core_.promises_.abandoned()) {
            epochs.cancel(stock_failure<errc::executor_closed>());
        } else if (core_.has_unstarted_work()) {
            epochs.cancel(stock_failure<errc::cancelled>());
        } else {
            return;
        }
        set_aside_failed_work();
    }

    [[nodiscard]] bool has_discarded() const noexcept { return !discarded_.empty(); }
    void destroy_one() noexcept { static_cast<job*>(discarded_.pop())->discard(); }

    /// Destroys whatever has not started, and tells the observer nothing.
    void destroy_all() noexcept {
        core_.epochs_.stop_at(core_.epochs_.oldest());
        set_aside_failed_work();
        while (has_discarded()) destroy_one();
    }

private:
    void set_aside_failed_work() noexcept {
        core_.active_keys_.for_each([this](active_key& each) {
            each.remove_waiting([this](job& waiting) { return set_aside_if_failed(waiting); });
            core_.waiters_.release(each.waiters);
        });
        if (core_.queue_) core_.queue_->refuse_failed();
        for (task_queue holders = std::move(core_.runnable_); task_node* node = holders.pop();) {
            job& holder = *static_cast<job*>(node);
            if (set_aside_if_failed(holder)) {
                core_.free_key(holder);
            } else {
                core_.runnable_.push(node);
            }
        }
    }

    bool set_aside_if_failed(job& task) noexcept {
        if (!core_.epochs_.has_failed(*task.epoch)) return false;
        core_.count_out(task);
        --task.epoch->outstanding;
        discarded_.push(&task);
        return true;
    }

    Core& core_;
    task_queue discarded_;
    std::atomic<bool> cancelling_{false};  // publishes nothing else
};

}  // namespace tidegate::detail
