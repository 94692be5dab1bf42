// One split of a source: reads it, stamps the records, and runs them through the code after it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/control.hpp>
#include <tidegate/flow/detail/engine/segment.hpp>
#include <tidegate/flow/detail/saved/job_record.hpp>

namespace tidegate::detail {

/// Only the thread that has the split's read under way uses this.
template <class = on_use>
class split_worker {
public:
    split_worker(const job_control<>& control, std::size_t source, split_reader& reader,
                 std::size_t number)
        : after(control.plan, {false, source}, control.owners),
          control_(control),
          plan_(control.plan.sources[source]),
          reader_(reader),
          number_(number) {}

    /// Calls the source. Returns whether it gave anything.
    bool read(std::size_t room, const std::stop_token& stop) {
        buffer_.records = &after.ports[0].values;
        buffer_.watermarks.clear();
        buffer_.room = room;
        buffer_.is_behind = false;
        has_more_ = reader_.read(buffer_, stop);
        position = reader_.position();
        return buffer_.records->size() != 0 || !has_more_;
    }

    [[nodiscard]] std::optional<std::uint64_t> backlog() const noexcept { return buffer_.backlog; }
    [[nodiscard]] bool is_behind() const noexcept { return buffer_.is_behind; }

    /// Fills the batches of the edges with what was read, and moves `progress` on.
    void process(split_progress& progress) {
        watermarks.clear();
        std::size_t first = 0;
        if (!plan_.watermarks) {
            for (const watermark_mark& mark : buffer_.watermarks) {
                if (mark.time <= progress.watermark) continue;
                add_run(progress, std::exchange(first, mark.records_before), mark.records_before);
                raise_watermark(progress, mark.time);
            }
        }
        add_run(progress, first, buffer_.records->size());

        split_timing timing{{}, progress.late};
        if (plan_.watermarks) timing.generator.emplace(*plan_.watermarks, progress.generator);
        after.run(&timing);
        progress.late = timing.late;
        if (timing.generator) {
            progress.generator = timing.generator->state();
            raise_watermark(progress, progress.generator.watermark);
        }
        progress.was_read = true;
        progress.has_ended = !has_more_;
    }

    /// After `process` has thrown: where the source has the record that failed, or empty.
    /// `first_turn` is the turn of the read's first record.
    [[nodiscard]] std::string place_of_failure(std::uint64_t first_turn) const {
        const std::uint64_t index = after.failed_at.turn() - first_turn;
        if (!after.failed_at.is_record() || index >= buffer_.records->size()) return {};
        return reader_.place_of(buffer_.records->at(index));
    }

    segment<> after;
    std::string position;                // after the last read
    std::vector<event_time> watermarks;  // that the last read gave, for a keyed_job

private:
    void add_run(split_progress& progress, std::size_t first, std::size_t end) {
        if (first == end) return;
        after.ports[0].runs.push_back({stamp::of_record(progress.watermark, progress.turn, number_),
                                       first, end, stamp::one_turn});
        progress.turn += end - first;
        progress.records += end - first;
    }

    void raise_watermark(split_progress& progress, event_time time) {
        if (time <= progress.watermark) return;
        progress.watermark = time;
        if (time != end_of_time) progress.highest_finite_watermark = time;
        if (control_.plan.is_keyed_job) watermarks.push_back(time);
    }

    const job_control<>& control_;
    const source_plan& plan_;
    split_reader& reader_;
    const std::size_t number_;
    read_buffer buffer_;
    bool has_more_ = true;
};

}  // namespace tidegate::detail
