// Work that blocks would hold up everything else on a mailbox or a strand. A pool is a fixed set of
// threads for such work.
//
//     tidegate::thread_pool pool{4};
//     auto page = tidegate::async(pool.get_executor(), [] { return download("/index"); });
//     const std::string text = std::move(page).get();
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/executor/detail/inbox.hpp>
#include <tidegate/executor/detail/recycled.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/executor/wait_policy.hpp>

namespace tidegate {
namespace detail {
TIDEGATE_PROCESS_WIDE inline constinit thread_local const void* serving_pool = nullptr;
}  // namespace detail

/// Safe to use after its pool is closed or destroyed: the task is then dropped.
class pool_executor {
public:
    void execute(task work) const { inbox_->post(generation_, work.release(), false); }

    /// The time on its clock.
    [[nodiscard]] time_point now() const noexcept { return inbox_->now(); }

    /// Queues `work` as an ordinary task once the deadline has come. Closing drops it.
    template <class = detail::on_use>
    timer execute_at(time_point deadline, task work) const {
        return {*inbox_, generation_, deadline, work};
    }

    friend bool operator==(const pool_executor&, const pool_executor&) = default;

private:
    friend class thread_pool;

    pool_executor(detail::inbox& inbox, detail::inbox::generation generation) noexcept
        : inbox_(&inbox), generation_(generation) {}

    detail::inbox* inbox_;
    detail::inbox::generation generation_;
};

/// Starts tasks in posting order. A task that blocks holds back no other while a thread is free.
///
/// Thread safety: every member may be called from any thread.
/// Lifetime: destruction closes the pool, finishes its queue and joins its threads.
class thread_pool {
public:
    using executor_type = pool_executor;

    /// `wait` is a `wait_policy`.
    template <std::move_constructible Wait = adaptive_spin>
        requires(!clock_source<Wait>)
    explicit thread_pool(std::size_t threads, Wait wait = {})
        : thread_pool(threads, std::chrono::steady_clock{}, std::move(wait)) {}

    /// Its timers follow `clock`.
    template <clock_source Clock, std::move_constructible Wait = adaptive_spin>
    thread_pool(std::size_t threads, Clock clock, Wait wait = {}) {
        generation_ = inbox_->open(std::move(clock));
        try {
            detail::require_positive(threads, "thread_pool: the number of threads");
            const auto spin = detail::erase_wait_policy(std::move(wait));
            threads_.reserve(threads);
            while (threads_.size() < threads) threads_.emplace_back([this, spin] { serve(spin); });
        } catch (...) {
            close_and_join();
            throw;
        }
    }

    thread_pool(const thread_pool&) = delete;
    thread_pool& operator=(const thread_pool&) = delete;

    ~thread_pool() {
        if (owns_this_thread()) detail::abort_with("a thread_pool was destroyed by its own task");
        close_and_join();
    }

    [[nodiscard]] pool_executor get_executor() const noexcept { return {*inbox_, generation_}; }

    [[nodiscard]] std::size_t size() const noexcept { return threads_.size(); }

    /// Whether the caller is one of this pool's threads.
    [[nodiscard]] bool owns_this_thread() const noexcept { return detail::serving_pool == this; }

    /// How many timers are waiting for their deadline.
    [[nodiscard]] std::size_t pending_timers() const noexcept { return inbox_->count_timers(); }

    /// Refuses new tasks, drops the timers and lets the queued tasks run. Does not wait.
    void close() noexcept { inbox_->close(); }

    /// Closes, and drops the tasks that have not started. Does not wait.
    void cancel() noexcept {
        close();
        std::unique_lock guard(backlog_lock_);
        inbox_->collect(backlog_, backlog_);
        detail::task_queue dropped = std::move(backlog_);
        guard.unlock();
        detail::drop_all(std::move(dropped));
    }

private:
    template <class = detail::on_use>
    void serve(const detail::any_wait_policy& spin) noexcept {
        detail::serving_pool = this;
        const detail::task_scope scope;
        const auto has_work = [this] {
            return inbox_->has_tasks() || has_backlog_.load(std::memory_order_relaxed) ||
                   !inbox_->is_open();
        };
        const work_probe probe = [this, &has_work] {
            return has_work() || inbox_->has_due_timer();
        };
        for (std::size_t burst = 0;;) {
            if (burst > 1 && !has_backlog_.load(std::memory_order_relaxed)) {
                linger(spin, std::exchange(burst, 0));
            }
            if (inbox_->has_timers()) inbox_->expire_timers();
            const bool closed = !inbox_->is_open();  // before the last look, so none is missed
            if (detail::task_node* node = next(burst)) {
                node->run();
            } else if (closed) {
                return;
            } else if (!spin(probe)) {
                inbox_->sleep(has_work);
            }
        }
    }

    // A worker that keeps up with a stream of posts would take the inbox's cache line from the
    // poster for every task, which is most of the cost of a hop. So after a burst it lets the next
    // one gather, for at most 64 turns of the wait policy. A lone task is never kept waiting.
    template <class = detail::on_use>
    static void linger(const detail::any_wait_policy& spin, std::size_t burst) noexcept {
        std::size_t turns = std::min<std::size_t>(4 * burst, 64);
        spin([&turns] { return turns == 0 || --turns == 0; });
    }

    // Workers take from a backlog of their own, so they meet the posters once for each burst and
    // not once for each task.
    detail::task_node* next(std::size_t& burst) noexcept {
        const std::lock_guard guard(backlog_lock_);
        if (backlog_.empty() && inbox_->has_tasks()) {
            // Raised first: a worker that finds the inbox emptied, under its lock, sees this and
            // does not fall asleep on the rest of the burst.
            has_backlog_.store(true, std::memory_order_relaxed);
            inbox_->collect(backlog_, backlog_);
            burst = backlog_.size();
        }
        detail::task_node* node = backlog_.pop();
        if (backlog_.empty()) has_backlog_.store(false, std::memory_order_relaxed);
        return node;
    }

    void close_and_join() noexcept {
        close();
        for (std::thread& thread : threads_) thread.join();
        inbox_->forget_clock();
    }

    detail::recycled<detail::inbox> inbox_;
    detail::inbox::generation generation_ = 0;
    std::vector<std::thread> threads_;

    alignas(detail::cache_gap) detail::spin_lock backlog_lock_;
    std::atomic<bool> has_backlog_{false};
    detail::task_queue backlog_;
};

}  // namespace tidegate
