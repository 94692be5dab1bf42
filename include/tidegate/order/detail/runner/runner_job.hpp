// One task or action of a `keyed_runner`, from its admission until its future has settled.
#pragma once

#include <concepts>
#include <exception>
#include <memory>

#include <tidegate/core/allocation.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/order/detail/runner/key_queue.hpp>

namespace tidegate::detail {

/// A job is also the continuation of the future that its callable returned, and the task that
/// reports the result on the runner's executor. So a record costs one allocation.
template <class Core>
class runner_job : public task_node, public continuation, public pooled {
public:
    /// How a job ended.
    struct ending {
        std::exception_ptr failure;
        bool was_delivered = false;  // to a future that the caller asked for
    };

    virtual ~runner_job() = default;

    /// Calls the callable. Returns true if that was all; otherwise `Core::resume` follows.
    virtual bool start() noexcept = 0;

    /// Frees a job that has ended, and then gives its result to whoever asked for it.
    virtual ending finish() noexcept = 0;

    /// Frees a job that will not start, and fails its future with `errc::cancelled`.
    virtual void discard() noexcept = 0;

    Core* core = nullptr;
    typename Core::epoch* epoch = nullptr;
    typename Core::active_key* own_key = nullptr;  // null for an action
    task_rank rank;

protected:
    /// The job holds a reference to the core from here until it is run or dropped.
    void await(auto& pending) noexcept {
        (void)core->share().release();
        if (pending->attach(this) != nullptr) (void)resume();
    }

    void drop() noexcept override {
        const typename Core::ref held(core);
        held->on_executor_closed();
        delete this;
    }

private:
    continuation* resume() noexcept final {
        post(core->get_executor(), this);
        return nullptr;
    }

    void run() noexcept final { typename Core::ref(core)->resume(*this); }
};

struct job_discarder {
    void operator()(auto* job) const noexcept { job->discard(); }
};

/// A job that has not been queued yet.
template <class Core>
using job_ptr = std::unique_ptr<runner_job<Core>, job_discarder>;

/// Defined in callable_job.hpp, which needs the `runner_context` that calls this.
template <class Core, std::move_constructible F>
job_ptr<Core> make_job(Core& core, F callable);

}  // namespace tidegate::detail
