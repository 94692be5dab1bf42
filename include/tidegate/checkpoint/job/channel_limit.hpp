// Keeps channels short when subtasks are slow, as an aligned barrier waits for all that they hold.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include <tidegate/core/clock.hpp>

namespace tidegate::detail {

/// As many elements as the busiest subtask takes in `period`. It rises as soon as more have been
/// taken, and falls when a period ends.
class channel_limit {
public:
    channel_limit(std::size_t subtasks, std::size_t capacity, bool adapts, duration period)
        : least_(adapts ? std::min(capacity, first_limit) : capacity),
          most_(capacity),
          period_(std::max(period, shortest_period)),
          taken_(subtasks) {}

    [[nodiscard]] std::size_t get() const noexcept { return std::clamp(limit_, least_, most_); }

    void on_taken(std::size_t subtask, std::size_t count, time_point now) {
        limit_ = std::max(limit_, taken_[subtask] += count);
        const std::chrono::duration<double> elapsed = now - period_start_;
        if (elapsed < period_) return;
        const auto most_taken = static_cast<double>(std::ranges::max(taken_));
        limit_ = static_cast<std::size_t>(most_taken * (period_ / elapsed));
        std::ranges::fill(taken_, 0);
        period_start_ = now;
    }

private:
    static constexpr std::size_t first_limit = 64;
    static constexpr duration shortest_period = std::chrono::milliseconds(10);

    std::size_t least_;
    std::size_t most_;
    duration period_;
    std::vector<std::size_t> taken_;  // in this period
    time_point period_start_{};
    std::size_t limit_ = 0;
};

}  // namespace tidegate::detail
