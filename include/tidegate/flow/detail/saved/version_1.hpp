// Reads the entries of version 1, which only a `keyed_job` wrote. docs/formats.md gives the layout.
//
// That version numbers the records and the watermarks of its one source together, by *position*.
// A record's stamp is made from its position and the last watermark before it. Every watermark that
// a subtask had not finished is in that subtask's channel, so all that are needed are there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/files/detail/label.hpp>
#include <tidegate/flow/detail/saved/saved_job.hpp>

namespace tidegate::detail {

template <class = on_use>
class version_1_reader {
public:
    version_1_reader(const job_entries<>& entries, key_form form)
        : entries_(entries), form_(form) {}

    saved_job read(byte_reader in) && {
        const std::uint64_t subtasks = in.get_number();
        last_position_ = get_position(in);
        split_progress source{.turn = last_position_ + 1, .records = in.get_number()};
        source.watermark = codec<event_time>::decode(in);
        if (source.watermark != end_of_time) source.highest_finite_watermark = source.watermark;
        source.was_read = true;
        source.has_ended = codec<bool>::decode(in);
        const std::uint64_t merged = get_position(in);
        job_.record = {subtasks, {source}, {in.get_number()}, 1, merged >= last_position_};
        job_.record.state = {unique_label(), subtasks, {{.name = "logic", .keys = std::nullopt}}};
        in.expect_end();

        job_.states = entries_.states(subtasks);
        for (std::size_t subtask = 0; subtask < subtasks; ++subtask) read_timers(subtask);
        read_channels(entries_.read_channels(job_.states.size()));
        read_results();
        return std::move(job_);
    }

private:
    struct watermark_at {
        std::uint64_t position;
        event_time time;

        friend auto operator<=>(const watermark_at&, const watermark_at&) = default;
    };

    static std::uint64_t get_position(byte_reader& in) {
        const std::int64_t position = codec<std::int64_t>::decode(in);
        if (position < 0 || position >> 50 != 0) in.fail("a position is out of range");
        return static_cast<std::uint64_t>(position);
    }

    void read_timers(std::size_t subtask) {
        byte_reader in = entries_.fields_of(entry_name("timers", subtask));
        first_watermark_ = std::min(first_watermark_, codec<event_time>::decode(in));
        while (!in.at_end()) {
            job_.timers.push_back({std::string(in.get_string()), codec<event_time>::decode(in)});
        }
    }

    void read_channels(const std::vector<std::string>& channels) {
        for (const std::string& channel : channels) {
            for (byte_reader in(text_as_bytes(channel), entries_.name); !in.at_end();) {
                read_element(in);
            }
        }
        std::sort(watermarks_.begin(), watermarks_.end());
        for (queued_record& each : job_.queued) each.at = stamp_of_record(each.at.cause);
        for (const watermark_at& each : watermarks_) job_.record.watermarks.push_back(each.time);
    }

    void read_element(byte_reader& in) {
        const std::uint64_t head = in.get_number();
        const std::uint64_t position = head >> 1U;
        std::string key(in.get_string());
        std::string value(in.get_string());
        if (position > last_position_) in.fail("a channel holds what the source had not yet given");
        if ((head & 1U) != 0) {
            watermarks_.push_back({position, tidegate::decode<event_time>(value)});
        } else {
            job_.queued.push_back(
                {.at = {0, position}, .key = std::move(key), .value = std::move(value)});
        }
    }

    /// One key's results are stored in the order in which they were emitted.
    void read_results() {
        for (byte_reader in = entries_.fields_of("results"); !in.at_end();) {
            const std::uint64_t position = get_position(in);
            const event_time time = codec<event_time>::decode(in);
            const std::string_view key = in.get_string();
            queued_record result{.kind = part_kind::collector, .at = stamp_of_record(position)};
            result.value = tidegate::encode(std::string(in.get_string()));
            const auto next = first_watermark_from(position);
            if (next != watermarks_.end() && next->position == position) {
                const bool has_bytes = form_ == key_form::bytes;
                result.at = {time, stamp::timers_of(0), has_bytes ? 0 : word_of_key(form_, key)};
                if (has_bytes) result.timer_key = key;
            }
            job_.queued.push_back(std::move(result));
        }
    }

    [[nodiscard]] auto first_watermark_from(std::uint64_t position) const {
        return std::lower_bound(watermarks_.begin(), watermarks_.end(),
                                watermark_at{position, start_of_time});
    }

    [[nodiscard]] stamp stamp_of_record(std::uint64_t position) const {
        const auto next = first_watermark_from(position);
        return stamp::of_record(next == watermarks_.begin() ? first_watermark_ : next[-1].time,
                                position, 0);
    }

    const job_entries<>& entries_;
    key_form form_;
    saved_job job_;
    std::uint64_t last_position_ = 0;
    event_time first_watermark_ = end_of_time;
    std::vector<watermark_at> watermarks_;
};

}  // namespace tidegate::detail
