// Counts the calls to the service that each job still waits for, and keeps their failures.
#pragma once

#include <cstddef>
#include <exception>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/core/unread_failure.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/shuffle/partition.hpp>

namespace tidegate::detail {

inline void settle_all(std::vector<promise<>> waiters, const std::exception_ptr& failure) {
    for (promise<>& each : waiters) failure ? each.set_exception(failure) : each.set_value();
}

/// A job's first failure waits for its next `drain`. Later ones go to the hook for unread failures.
class job_accounts {
public:
    job_accounts() = default;
    job_accounts(const job_accounts&) = delete;
    job_accounts& operator=(const job_accounts&) = delete;

    ~job_accounts() {
        for (const auto& [job, each] : accounts_) {
            if (each.failure) report_unread(each.failure);
        }
    }

    void open(job_id job) { ++accounts_[job].calls; }

    void note_failure(job_id job, std::exception_ptr failure) {
        std::exception_ptr& first = accounts_[job].failure;
        first ? report_unread(failure) : std::swap(first, failure);
    }

    /// May run inline continuations, so it is the last thing that its caller does.
    void close(job_id job) {
        account& closing = accounts_.at(job);
        if (--closing.calls > 0 || (closing.failure && closing.waiters.empty())) return;
        auto node = accounts_.extract(job);
        settle_all(std::move(node.mapped().waiters), node.mapped().failure);
    }

    future<void> drain(job_id job) {
        open(job);
        future<void> drained = accounts_[job].waiters.emplace_back().get_future();
        close(job);
        return drained;
    }

    [[nodiscard]] bool contains(job_id job) const { return accounts_.contains(job); }

private:
    struct account {
        std::size_t calls = 0;
        std::exception_ptr failure;
        std::vector<promise<>> waiters;
    };

    std::unordered_map<job_id, account> accounts_;
};

}  // namespace tidegate::detail
