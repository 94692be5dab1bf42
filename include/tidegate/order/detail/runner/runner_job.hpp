// One task or action of a `keyed_runner`, from its admission until it has ended.
#pragma once

#include <concepts>
#include <exception>
#include <memory>

#include <tidegate/core/allocation.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/order/detail/runner/active_keys.hpp>
#include <tidegate/order/detail/runner/key_queue.hpp>

namespace tidegate::detail {

/// How a job ended.
struct job_ending {
    std::exception_ptr failure;
    bool was_delivered = false;  // to a future that the caller asked for
};

/// A job is a node of the runner's queues until it starts. From then on it is the task that brings
/// its callable's result back to the runner's executor. `Types` is the `runner_types`.
template <class Types>
class runner_job : public task_node, public key_node<typename Types::key>, public pooled {
public:
    /// Whether the task can ask for its key. A derived class may know better.
    static constexpr bool sees_key = true;

    explicit runner_job(typename Types::core& runner) noexcept : core(&runner) {}
    virtual ~runner_job() = default;

    /// Calls the callable. Returns true if that was all. Otherwise the job holds a reference to the
    /// core until it calls `core->on_ended`, or its executor drops it.
    virtual bool start() noexcept = 0;

    /// Frees a job that has ended, and then gives its result to whoever asked for it.
    virtual job_ending finish() noexcept = 0;

    /// Frees a job that will not start, and fails its future with `errc::cancelled`.
    virtual void discard() noexcept = 0;

    typename Types::core* core;
    typename Types::epoch* epoch = nullptr;
    typename Types::active_key* own_key = nullptr;  // null for an action or a lone task
    task_rank rank;
};

struct job_discarder {
    void operator()(auto* job) const noexcept { job->discard(); }
};

/// A job that has not been queued yet.
template <class Job>
using owned_job = std::unique_ptr<Job, job_discarder>;

/// Defined in make_job.hpp, which needs the `runner_context` that calls this.
template <class Types, std::move_constructible F>
auto make_job(typename Types::core& core, F callable);

}  // namespace tidegate::detail
