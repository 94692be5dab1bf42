// Where tasks wait for an executor or for their time, and where its threads sleep meanwhile.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/executor/detail/timer_heap.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

/// Everything changes under one lock. So a post cannot come between a thread's last check for work
/// and its sleep, nor between a check of the generation and a close. The atomics are hints that can
/// be read without the lock.
///
/// An inbox serves one executor after another. The generation is odd while the inbox is open, and
/// rises at each open, close and retire. An executor's *handle* is the generation in which the
/// executor was made. A sleeping thread's *alarm* is the deadline at which it will wake by itself.
class TIDEGATE_PROCESS_WIDE inbox {
public:
    using generation = std::uint64_t;

    template <clock_source Clock>
    generation open(Clock clock) {
        std::function<time_point()> read;
        if constexpr (!std::same_as<Clock, std::chrono::steady_clock>) {
            read = [clock] { return clock.now(); };
        }
        if constexpr (stepped_clock<Clock>) clock.on_advance([this] { wake_all(); });
        const std::lock_guard guard(lock_);
        read_clock_.swap(read);
        has_own_clock_.store(static_cast<bool>(read_clock_), std::memory_order_relaxed);
        clock_is_stepped_ = stepped_clock<Clock>;
        return ++generation_;
    }

    /// Drops the timers, since waiting for them could hold up a shutdown for ever.
    void close() noexcept {
        std::unique_lock guard(lock_);
        if (is_open()) ++generation_;
        task_queue unfired;
        while (task_node* node = timers_.remove_due(time_point::max())) unfired.push(node);
        publish_timers();
        wake_all(guard);
        drop_all(std::move(unfired));
    }

    /// The executor, which is closed, is being destroyed.
    void retire() noexcept {
        const std::lock_guard guard(lock_);
        generation_ += 2;
    }

    /// The executor is gone, so its clock need not be kept.
    void forget_clock() noexcept {
        std::function<time_point()> unused;
        const std::lock_guard guard(lock_);
        read_clock_.swap(unused);
    }

    // Acquire pairs with close(): a thread that sees the inbox closed also sees has_tasks() for
    // every accepted post.
    [[nodiscard]] bool is_open() const noexcept {
        return generation_.load(std::memory_order_acquire) % 2 == 1;
    }

    [[nodiscard]] bool accepts(generation handle) const noexcept {
        return generation_.load(std::memory_order_acquire) == handle;
    }

    /// Whether the handle's executor, open or closed, has not been destroyed.
    [[nodiscard]] bool is_latest(generation handle) const noexcept {
        return generation_.load(std::memory_order_acquire) <= handle + 1;
    }

    [[nodiscard]] bool has_tasks() const noexcept {
        return has_tasks_.load(std::memory_order_relaxed);
    }

    [[nodiscard]] bool has_urgent_or_timers() const noexcept {
        return flags_.load(std::memory_order_relaxed) != 0;
    }

    [[nodiscard]] bool has_timers() const noexcept {
        return (flags_.load(std::memory_order_relaxed) & timers_flag) != 0;
    }

    /// Drops the task if the handle's executor is closed.
    [[gnu::noinline]] void post(generation handle, task_node* node, bool urgent) noexcept {
        std::unique_lock guard(lock_);
        if (!accepts(handle)) {
            guard.unlock();
            return node->drop();
        }
        (urgent ? urgent_ : ordinary_).push(node);
        if (urgent) set_flag(urgent_flag, true);
        has_tasks_.store(true, std::memory_order_relaxed);
        wake_one(guard);
    }

    /// Returns false, and leaves the task to the caller, if the handle's executor is destroyed.
    bool post_after_close(generation handle, task_node* node) noexcept {
        std::unique_lock guard(lock_);
        if (!is_latest(handle)) return false;
        ordinary_.push(node);
        has_tasks_.store(true, std::memory_order_relaxed);
        wake_one(guard);
        return true;
    }

    /// Moves every task to the back of the caller's queues.
    [[gnu::noinline]] void collect(task_queue& ordinary, task_queue& urgent) noexcept {
        const std::lock_guard guard(lock_);
        if (!urgent_.empty()) set_flag(urgent_flag, false);
        has_tasks_.store(false, std::memory_order_relaxed);
        urgent.append(urgent_);
        ordinary.append(ordinary_);
    }

    [[nodiscard]] time_point now() noexcept {
        if (!has_own_clock_.load(std::memory_order_relaxed))
            return std::chrono::steady_clock::now();
        const std::lock_guard guard(lock_);
        return now_under_lock();
    }

    /// If the handle's executor is closed, leaves `work` to the caller and returns no serial
    /// number.
    template <class = on_use>
    timer_id add_timer(generation handle, time_point deadline, task& work) {
        std::unique_lock guard(lock_);
        if (!accepts(handle)) return {};
        const timer_id id = timers_.add(deadline, work);
        publish_timers();
        // Wake every sleeper to set a new alarm. A single woken thread might take a task that
        // blocks, and miss the deadline.
        if (deadline < latest_alarm_) wake_all(guard);
        return id;
    }

    bool cancel_timer(timer_id id) noexcept {
        std::unique_lock guard(lock_);
        task_node* node = timers_.remove(id);
        if (node == nullptr) return false;
        publish_timers();
        guard.unlock();
        node->drop();
        return true;
    }

    [[nodiscard]] std::size_t count_timers() noexcept {
        const std::lock_guard guard(lock_);
        return timers_.size();
    }

    [[nodiscard]] std::optional<time_point> earliest_deadline() noexcept {
        const std::lock_guard guard(lock_);
        return timers_.empty() ? std::nullopt : std::optional(timers_.earliest());
    }

    /// For a thread that spins, and so has no alarm. Not for use under the lock.
    [[nodiscard]] bool has_due_timer() noexcept {
        return has_timers() && now() >= earliest_.load(std::memory_order_relaxed);
    }

    /// Turns the timers that are due into ordinary tasks. Sleepers have alarms of their own.
    [[gnu::noinline]] void expire_timers() noexcept {
        const time_point time = now();
        if (time < earliest_.load(std::memory_order_relaxed)) return;
        const std::lock_guard guard(lock_);
        while (task_node* node = timers_.remove_due(time)) {
            ordinary_.push(node);
            has_tasks_.store(true, std::memory_order_relaxed);
        }
        publish_timers();
    }

    /// Sleeps, unless `has_work`, until a post, a close, a wake() or the earliest deadline.
    template <std::predicate HasWork>
    void sleep(const HasWork& has_work) noexcept {
        std::unique_lock guard(lock_);
        if (has_work()) return;
        const time_point alarm = timers_.earliest();
        const time_point time = timers_.empty() ? time_point{} : now_under_lock();
        if (alarm <= time) return;
        latest_alarm_ = std::max(latest_alarm_, alarm);
        ++sleeping_;
        const std::uint64_t round = round_;
        const auto is_woken = [this, round] { return woken_ > 0 || round_ != round; };
        if (timers_.empty() || clock_is_stepped_) {
            wake_up_.wait(guard, is_woken);
        } else {
            wake_up_.wait_for(guard, std::min(alarm, deadline_after(time, longest_sleep)) - time,
                              is_woken);
        }
        if (round_ != round) return;  // wake_all() has counted this thread out
        if (woken_ > 0) --woken_;
        --sleeping_;
    }

    /// Call after making a sleeper's `has_work` true by other means than a post.
    void wake() noexcept {
        std::unique_lock guard(lock_);
        wake_one(guard);
    }

private:
    static constexpr unsigned urgent_flag = 1;
    static constexpr unsigned timers_flag = 2;
    static constexpr duration longest_sleep = std::chrono::hours(24 * 365);  // cannot overflow

    void set_flag(unsigned flag, bool raised) noexcept {
        const unsigned before = flags_.load(std::memory_order_relaxed);
        const unsigned after = raised ? before | flag : before & ~flag;
        if (after != before) flags_.store(after, std::memory_order_relaxed);
    }

    void publish_timers() noexcept {
        earliest_.store(timers_.earliest(), std::memory_order_relaxed);
        set_flag(timers_flag, !timers_.empty());
    }

    [[nodiscard]] time_point now_under_lock() const noexcept {
        return read_clock_ ? read_clock_() : std::chrono::steady_clock::now();
    }

    void wake_all() noexcept {
        std::unique_lock guard(lock_);
        wake_all(guard);
    }

    // Starts a new round instead of raising woken_. Otherwise a thread that quickly went back to
    // sleep could use up another thread's wake-up, and leave that thread asleep with an alarm that
    // is too late.
    void wake_all(std::unique_lock<spin_lock>& guard) noexcept {
        latest_alarm_ = time_point::min();
        ++round_;
        woken_ = 0;
        const bool anyone = std::exchange(sleeping_, 0) != 0;
        guard.unlock();
        if (anyone) wake_up_.notify_all();
    }

    void wake_one(std::unique_lock<spin_lock>& guard) noexcept {
        if (woken_ == sleeping_) return;
        ++woken_;
        guard.unlock();
        wake_up_.notify_one();  // safe after unlocking: an inbox is never freed
    }

    // Read before every task and seldom written.
    alignas(cache_gap) std::atomic<generation> generation_{0};
    std::atomic<unsigned> flags_{0};
    std::atomic<bool> has_own_clock_{false};

    // Written by every post.
    alignas(cache_gap) spin_lock lock_;
    std::atomic<bool> has_tasks_{false};
    unsigned sleeping_ = 0;
    unsigned woken_ = 0;  // of those sleeping, how many have been notified
    task_queue ordinary_;
    task_queue urgent_;

    std::condition_variable_any wake_up_;
    std::uint64_t round_ = 0;  // sleeping_ and woken_ count the sleepers of this round

    alignas(cache_gap) std::atomic<time_point> earliest_{time_point::max()};
    timer_heap<> timers_;
    time_point latest_alarm_ = time_point::min();  // no sleeper's alarm is later than this
    std::function<time_point()> read_clock_;       // empty for the steady clock
    bool clock_is_stepped_ = false;
};

}  // namespace tidegate::detail
