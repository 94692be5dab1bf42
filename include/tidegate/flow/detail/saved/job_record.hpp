// What a checkpoint says about the job as a whole. docs/formats.md gives the layout.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <tidegate/flow/detail/saved/state_layout.hpp>
#include <tidegate/order/watermark_generator.hpp>

namespace tidegate::detail {

/// How far one split has been read.
struct split_progress {
    /// Counts as `records` does, but jumps ahead when the split is idle.
    std::uint64_t turn = 0;
    std::uint64_t records = 0;
    std::uint64_t late = 0;
    event_time watermark = start_of_time;
    event_time highest_finite_watermark = start_of_time;
    bool was_read = false;  // otherwise it has no position yet
    bool has_ended = false;
    generator_state generator{};

    static auto fields(auto& self) {
        return std::tie(self.turn, self.records, self.late, self.watermark,
                        self.highest_finite_watermark, self.was_read, self.has_ended,
                        self.generator);
    }
};

struct job_record {
    std::uint64_t subtasks = 0;
    std::vector<split_progress> splits{};
    std::vector<std::uint64_t> rows{};  // in each sink, with those of this checkpoint
    /// Above every rank and order in the checkpoint's stamps.
    std::uint64_t next_number = 0;
    /// Whether all the work up to the slowest split's frontier is done.
    bool is_drained = true;
    std::vector<event_time> watermarks{};  // those of a keyed_job that may still fire timers
    state_layout state{};

    static auto fields(auto& self) {
        return std::tie(self.subtasks, self.splits, self.rows, self.next_number, self.is_drained,
                        self.watermarks, self.state);
    }

    [[nodiscard]] bool is_finished() const noexcept {
        for (const split_progress& each : splits) {
            if (!each.has_ended) return false;
        }
        return is_drained;
    }
};

}  // namespace tidegate::detail
