// Real threads cannot replay an order of tasks. This executor stands in for a pool, and a
// `seeded_scheduler` chooses which of its tasks runs next.
//
//     const tidegate::seeded_pool_executor pool = scheduler.make_pool();
//     pool.execute([] { log("a"); });
//     pool.execute([] { log("b"); });
//     scheduler.run_until_idle();  // the seed decides which comes first
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/mailbox_executor.hpp>

namespace tidegate {
namespace detail {

template <class>
class seeded_queue;

struct pool_tasks {
    std::vector<task> tasks;
    bool closed = false;
};

}  // namespace detail

/// Stands in for a `thread_pool` with any number of threads: its tasks run in any order. It drops
/// them once its process or its scheduler is gone. The scheduler's thread only.
class seeded_pool_executor {
public:
    void execute(task work) const {
        if (!pool_->closed) pool_->tasks.push_back(std::move(work));
    }

    [[nodiscard]] time_point now() const noexcept { return timers_.now(); }

    template <class = detail::on_use>
    timer execute_at(time_point deadline, task work) const {
        return timers_.execute_at(deadline, std::move(work));
    }

    friend bool operator==(const seeded_pool_executor&, const seeded_pool_executor&) = default;

private:
    template <class>
    friend class detail::seeded_queue;

    seeded_pool_executor(std::shared_ptr<detail::pool_tasks> pool, mailbox_executor timers) noexcept
        : pool_(std::move(pool)), timers_(timers) {}

    std::shared_ptr<detail::pool_tasks> pool_;
    mailbox_executor timers_;
};

}  // namespace tidegate
