// Keeps a quiet split from holding the others back.
//
// An idle split follows the slowest split that is not idle. If there is none, it follows the
// fastest, so that everything that was read is processed. A split counts as quiet only for a time
// in which it was asked and had nothing. Otherwise its unread records would become late.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include <tidegate/flow/detail/engine/split_state.hpp>

namespace tidegate::detail {

/// The caller holds the intake's lock. `splits` is a range of pointers to all the job's splits.
template <class = on_use>
class idle_splits {
public:
    void start(const auto& splits, std::size_t pieces) {
        for (const auto& each : splits) {
            const duration patience = each->plan.options.idle_after;
            if (each->is_always_idle || patience != duration::max()) pieces_.resize(pieces);
        }
        follow(splits);
    }

    void on_read(const auto& splits, split_state<>& one, bool is_news, time_point began) {
        one.is_held_back = false;
        if (!is_news) one.quiet_until = began;
        if (pieces_.empty()) return;
        is_news ? follow(splits) : catch_up(one);
    }

    /// Finds the splits that have become idle. Returns when to look again.
    time_point look(const auto& splits, time_point now) {
        time_point next = time_point::max();
        for (const auto& each : splits) {
            const duration patience = each->plan.options.idle_after;
            if (patience == duration::max() || each->progress.has_ended) continue;
            const duration period = std::min(patience, longest_period);
            if (each->is_in_source && now - each->read_began >= period) {
                each->quiet_until = now;
                each->is_held_back = false;
            }
            each->is_idle = each->is_idle || each->quiet_until - each->last_news >= patience;
            const time_point due = each->is_idle ? now : deadline_after(each->last_news, patience);
            next = std::min(next, std::max(due, now + period));
        }
        follow_the_clock(splits);
        follow(splits);
        return next;
    }

private:
    static constexpr duration longest_period = std::chrono::milliseconds(32);

    struct piece {
        [[nodiscard]] bool is_quiet() const noexcept { return slowest_busy.time == end_of_time; }

        stamp slowest_busy = stamp::last();
        stamp fastest{};
    };

    static bool follows(const split_state<>& one) noexcept {
        return one.is_always_idle || one.is_known_idle();
    }

    void survey(const auto& splits) {
        std::fill(pieces_.begin(), pieces_.end(), piece{});
        for (const auto& each : splits) {
            piece& its = pieces_[each->piece];
            its.fastest = std::max(its.fastest, each->reached);
            if (!follows(*each)) its.slowest_busy = std::min(its.slowest_busy, each->frontier());
        }
    }

    void follow_the_clock(const auto& splits) {
        if (pieces_.empty()) return;
        survey(splits);
        for (const auto& each : splits) {
            if (!each->plan.options.time_follows_clock || !pieces_[each->piece].is_quiet())
                continue;
            const event_time from = each->watermark_at_last_news;
            const event_time quiet = std::chrono::duration_cast<std::chrono::milliseconds>(
                                         each->quiet_until - each->last_news)
                                         .count();
            if (from == start_of_time || from >= end_of_time - quiet) continue;
            each->reached.time = std::max(each->reached.time, from + quiet);
        }
    }

    void follow(const auto& splits) {
        if (pieces_.empty()) return;
        survey(splits);
        for (const auto& each : splits) catch_up(*each);
    }

    void catch_up(split_state<>& one) const {
        const piece& its = pieces_[one.piece];
        const stamp& target = its.is_quiet() ? its.fastest : its.slowest_busy;
        if (!follows(one) || one.is_processing || !(one.frontier() < target)) return;
        one.jumps.jump(one.progress, one.number, target);
        one.outputs.send_frontier(one.frontier());
    }

    std::vector<piece> pieces_;  // empty if no split can be idle
};

}  // namespace tidegate::detail
