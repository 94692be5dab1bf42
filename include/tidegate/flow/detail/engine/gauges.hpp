// What the parts of a job publish about themselves, once in a turn, for any thread to read.
#pragma once

#include <concepts>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

enum class activity : std::uint8_t { idle, busy, held_back };

class activity_clock {
public:
    void set(activity next, time_point now) noexcept {
        if (next == current_) return;
        busy_ = busy(now);
        held_back_ = held_back(now);
        current_ = next;
        since_ = now;
    }

    [[nodiscard]] activity current() const noexcept { return current_; }
    [[nodiscard]] duration busy(time_point now) const noexcept {
        return busy_ + running(activity::busy, now);
    }
    [[nodiscard]] duration held_back(time_point now) const noexcept {
        return held_back_ + running(activity::held_back, now);
    }

private:
    [[nodiscard]] duration running(activity which, time_point now) const noexcept {
        return current_ == which && now > since_ ? now - since_ : duration{};
    }

    activity current_ = activity::idle;
    time_point since_{};
    duration busy_{};
    duration held_back_{};
};

/// A call of a stage's logic that has not ended.
struct held_key {
    std::string encoded;
    time_point since{};
};

/// The counts and times of one split, subtask or sink, in this run.
struct part_reading {
    activity_clock time{};
    std::uint64_t records_in = 0;
    std::uint64_t records_out = 0;
    std::uint64_t late = 0;
    std::uint64_t dead_letters = 0;
    std::optional<std::uint64_t> backlog{};
    event_time watermark = start_of_time;

    std::int64_t keys_added = 0;
    std::int64_t timers_added = 0;
    std::uint64_t cache_hits = 0;
    std::uint64_t cache_misses = 0;

    /// Each of the next four is set only while the activity that it names lasts.
    std::optional<time_point> running_since{};  // on a thread, in code that may be the user's
    std::optional<time_point> calling_since{};  // the same for one call, if calls have a timeout
    std::optional<time_point> fetching_since{};
    std::optional<held_key> oldest_call{};
};

/// A value that one thread changes, and any thread reads.
template <std::copyable T, class Lock = spin_lock>
class published {
public:
    void change(const std::invocable<T&> auto& edit) {
        const std::lock_guard lock(lock_);
        edit(value_);
    }

    [[nodiscard]] T read() const {
        const std::lock_guard lock(lock_);
        return value_;
    }

private:
    mutable Lock lock_;
    T value_{};
};

}  // namespace tidegate::detail
