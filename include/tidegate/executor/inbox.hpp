// Where other threads leave tasks for an executor, and where its threads sleep until they do.
#pragma once

#include <atomic>
#include <concepts>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include <tidegate/core/spin_lock.hpp>
#include <tidegate/core/visibility.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

/// Everything changes under one lock, so a post cannot slip between a thread's last look and its
/// sleep, nor between a check of the generation and a close. The atomics are hints that can be
/// read without the lock.
///
/// An inbox serves one executor after another. The generation is odd while it is open and changes
/// at each open and close; a handle remembers the generation it was made in.
class TIDEGATE_PROCESS_WIDE inbox {
public:
    using generation = std::uint64_t;

    generation open() noexcept {
        const std::lock_guard guard(lock_);
        return ++generation_;
    }

    void close() noexcept {
        std::unique_lock guard(lock_);
        if (is_open()) ++generation_;
        woken_ = sleeping_;
        guard.unlock();
        wake_up_.notify_all();
    }

    // Acquire pairs with close(): who sees it closed also sees has_tasks() for every accepted post.
    [[nodiscard]] bool is_open() const noexcept {
        return generation_.load(std::memory_order_acquire) % 2 == 1;
    }

    [[nodiscard]] bool accepts(generation handle) const noexcept {
        return generation_.load(std::memory_order_acquire) == handle;
    }

    /// Whether the handle's executor, open or closed, is the last that this inbox has served.
    [[nodiscard]] bool is_latest(generation handle) const noexcept {
        return generation_.load(std::memory_order_acquire) <= handle + 1;
    }

    [[nodiscard]] bool has_tasks() const noexcept {
        return has_tasks_.load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool has_urgent() const noexcept {
        return has_urgent_.load(std::memory_order_relaxed);
    }

    /// Drops the task if the handle's executor is closed.
    [[gnu::noinline]] void post(generation handle, task_node* node, bool urgent) noexcept {
        std::unique_lock guard(lock_);
        if (!accepts(handle)) {
            guard.unlock();
            return node->drop();
        }
        (urgent ? urgent_ : ordinary_).push(node);
        if (urgent) has_urgent_.store(true, std::memory_order_relaxed);
        has_tasks_.store(true, std::memory_order_relaxed);
        wake_one(guard);
    }

    /// Moves every task to the back of the caller's queues.
    [[gnu::noinline]] void collect(task_queue& ordinary, task_queue& urgent) noexcept {
        const std::lock_guard guard(lock_);
        if (!urgent_.empty()) has_urgent_.store(false, std::memory_order_relaxed);
        has_tasks_.store(false, std::memory_order_relaxed);
        urgent.append(urgent_);
        ordinary.append(ordinary_);
    }

    /// Sleeps, unless `has_work`, until a post, a close or a wake().
    template <std::predicate HasWork>
    void sleep(const HasWork& has_work) noexcept {
        std::unique_lock guard(lock_);
        if (has_work()) return;
        ++sleeping_;
        wake_up_.wait(guard, [this] { return woken_ > 0; });
        --woken_;
        --sleeping_;
    }

    /// Call after making a sleeper's `has_work` true by other means than a post.
    void wake() noexcept {
        std::unique_lock guard(lock_);
        wake_one(guard);
    }

private:
    void wake_one(std::unique_lock<spin_lock>& guard) noexcept {
        if (woken_ == sleeping_) return;
        ++woken_;
        guard.unlock();
        wake_up_.notify_one();  // safe after unlocking: an inbox is never freed
    }

    // Read before every task and seldom written.
    alignas(cache_gap) std::atomic<generation> generation_{0};
    std::atomic<bool> has_urgent_{false};

    // Written by every post.
    alignas(cache_gap) spin_lock lock_;
    std::atomic<bool> has_tasks_{false};
    unsigned sleeping_ = 0;
    unsigned woken_ = 0;  // of those sleeping, how many have been told to get up
    task_queue ordinary_;
    task_queue urgent_;

    std::condition_variable_any wake_up_;
};

}  // namespace tidegate::detail
