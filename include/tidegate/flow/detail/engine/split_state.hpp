// What the intake knows about one split.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/gauges.hpp>
#include <tidegate/flow/detail/engine/outputs.hpp>
#include <tidegate/flow/detail/engine/split.hpp>

namespace tidegate::detail {

/// An idle split skips turns. This finds a record's number from its turn, for a failure's message.
template <class = on_use>
class turn_jumps {
public:
    /// Moves `progress` on until its next record would come at or after `target`.
    void jump(split_progress& progress, std::size_t split, const stamp& target) {
        if (target.time > progress.watermark) {
            progress.highest_finite_watermark = progress.watermark = target.time;
        }
        const std::uint64_t turn = target.turn() + (split < target.split() ? 1 : 0);
        progress.turn = std::max(progress.turn, turn);
        note(progress);
    }

    void note(const split_progress& progress) {
        if (!jumps_.empty() && jumps_.back().records == progress.records) jumps_.pop_back();
        if (jumps_.size() == most_kept)
            jumps_.erase(jumps_.begin(), jumps_.begin() + most_kept / 2);
        jumps_.push_back({progress.turn, progress.records});
    }

    /// How many records came before the one that had this turn, unless that was many jumps ago.
    [[nodiscard]] std::optional<std::uint64_t> records_before(std::uint64_t turn) const noexcept {
        for (auto each = jumps_.rbegin(); each != jumps_.rend(); ++each) {
            if (each->turn <= turn) return each->records + (turn - each->turn);
        }
        if (jumps_.empty() || jumps_.front().turn == jumps_.front().records) return turn;
        return std::nullopt;
    }

private:
    static constexpr std::ptrdiff_t most_kept = 4096;

    struct landing {
        std::uint64_t turn;
        std::uint64_t records;
    };

    std::vector<landing> jumps_;
};

template <class = on_use>
struct split_state {
    split_state(const job_control<>& control, std::size_t source_index, std::size_t index_in_source,
                std::size_t number_in_flow)
        : source(source_index),
          index(index_in_source),
          number(number_in_flow),
          plan(control.plan.sources[source]),
          worker(control, source, *plan.splits[index], number),
          outputs(control.options),
          never_waits(plan.splits[index]->never_waits),
          is_always_idle(plan.splits[index]->is_endless && !plan.has_time) {}

    [[nodiscard]] stamp frontier() const noexcept {
        if (progress.has_ended) return stamp::last();
        return stamp::of_record(progress.watermark, progress.turn, number);
    }

    [[nodiscard]] bool is_known_idle() const noexcept { return is_idle && !is_held_back; }

    /// After a read that gave something.
    void note_news(time_point now) {
        reached = stamp::of_record(progress.highest_finite_watermark, progress.turn, number);
        is_idle = is_always_idle;
        quiet_until = last_news = now;
        watermark_at_last_news = progress.watermark;
        // A generator waits for a second record to confirm the first, but the clock cannot.
        if (!progress.generator.newest && progress.generator.unconfirmed && plan.watermarks) {
            watermark_generator<> confirmed(*plan.watermarks, progress.generator);
            confirmed.on_record(*progress.generator.unconfirmed);
            watermark_at_last_news = std::max(progress.watermark, confirmed.watermark());
        }
    }

    const std::size_t source;
    const std::size_t index;   // in its source
    const std::size_t number;  // in the flow
    const source_plan& plan;
    split_worker<> worker;
    channel_outputs<> outputs;
    const bool never_waits;
    const bool is_always_idle;
    std::size_t piece = 0;

    // The intake's lock guards the rest.
    split_progress progress;
    part_reading reading;
    std::string position;
    std::uint64_t next_number = 0;
    unsigned empty_reads = 0;
    time_point read_began{};
    bool is_reading = false;
    bool is_in_source = false;
    bool is_processing = false;
    bool is_pausing = false;

    turn_jumps<> jumps;
    stamp reached;  // by its own records or by the clock, and not by following the others
    time_point last_news{};
    time_point last_record{};  // when the last record or watermark came
    time_point quiet_until{};  // the source is known to have had nothing up to then
    event_time watermark_at_last_news = start_of_time;
    bool is_idle = false;
    std::pair<event_time, bool> last_counted{start_of_time, false};  // watermark and idleness
    bool is_held_back = false;  // the job was too busy to read it, so it may have records
};

}  // namespace tidegate::detail
