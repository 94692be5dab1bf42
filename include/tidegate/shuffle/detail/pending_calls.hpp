// Counts the calls to the service that each job still waits for, and keeps their failures.
#pragma once

#include <cstddef>
#include <exception>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate::detail {

template <class = on_use>
void settle_all(std::vector<promise<>> waiters, const std::exception_ptr& failure) {
    for (promise<>& each : waiters) failure ? each.set_exception(failure) : each.set_value();
}

/// A job's first failure waits for its next `drain`. Later ones go to the hook for unread failures.
template <class = on_use>
class pending_calls {
public:
    pending_calls() = default;
    pending_calls(const pending_calls&) = delete;
    pending_calls& operator=(const pending_calls&) = delete;

    ~pending_calls() {
        for (const auto& [job, each] : jobs_) {
            if (each.failure) report_unread(each.failure);
        }
    }

    void begin_call(job_id job) { ++jobs_[job].calls; }

    void note_failure(job_id job, std::exception_ptr failure) {
        std::exception_ptr& first = jobs_[job].failure;
        first ? report_unread(failure) : std::swap(first, failure);
    }

    /// May run inline continuations, so it is the last thing that its caller does.
    void end_call(job_id job) {
        job_calls& ending = jobs_.at(job);
        if (--ending.calls > 0 || (ending.failure && ending.waiters.empty())) return;
        auto node = jobs_.extract(job);
        settle_all(std::move(node.mapped().waiters), node.mapped().failure);
    }

    future<void> drain(job_id job) {
        begin_call(job);
        future<void> drained = jobs_[job].waiters.emplace_back().get_future();
        end_call(job);
        return drained;
    }

    [[nodiscard]] bool contains(job_id job) const { return jobs_.contains(job); }

private:
    struct job_calls {
        std::size_t calls = 0;
        std::exception_ptr failure;
        std::vector<promise<>> waiters;
    };

    std::unordered_map<job_id, job_calls> jobs_;
};

}  // namespace tidegate::detail
