// The stored forms of a position.
//
// Version 2 is the bytes 0 and 2, and then a source_position. Version 1 has no such mark. It starts
// with the size of the text read, which includes the header and so is never 0.
#include "support/source_position.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <sstream>
#include <stdexcept>

#include <fmt/core.h>

#include <tidegate/core/codec.hpp>

#include "support/calendar.hpp"

namespace support {
namespace {

constexpr std::string_view version_2{"\0\2", 2};

struct version_1_position {
    std::uint64_t bytes = 0;
    std::uint64_t digest = 0;
    row_counts counts;
    std::int64_t closed_before = 0;
    bool ended = false;

    TIDEGATE_FIELDS(bytes, digest, counts, closed_before, ended);
};

[[noreturn]] void refuse_input() {
    throw std::runtime_error(
        "the checkpoint is of a different input; to start over, use a new --checkpoint-dir and a "
        "new --output");
}

[[noreturn]] void refuse_number(std::string_view name, std::int64_t milliseconds) {
    throw std::runtime_error(fmt::format(
        "the checkpoint is damaged: its {} is {} ms, which no input can lead to; to start over, "
        "use a new --checkpoint-dir and a new --output",
        name, milliseconds));
}

void check_row_time(std::string_view name, std::optional<std::int64_t> time) {
    if (time && !in_calendar(moment{std::chrono::milliseconds{*time}})) refuse_number(name, *time);
}

/// A watermark trails a row's time by the lateness, and a window starts up to its length earlier.
void check_watermark(std::string_view name, std::int64_t time) {
    constexpr std::int64_t furthest = 3 * longest_span.count();
    if (time == tidegate::start_of_time) return;
    if (time < -furthest || time > furthest) refuse_number(name, time);
}

void check_lateness(std::int64_t lateness) {
    if (lateness < 0 || lateness > longest_span.count()) refuse_number("lateness needed", lateness);
}

/// Checks each signed number that a `window_assigner` calculates with or prints as a time.
void check_ranges(const stream_progress& saved) {
    check_watermark("end of the closed windows", saved.closed_before);
    check_watermark("watermark", saved.generator.watermark);
    check_row_time("newest time", saved.generator.newest);
    check_row_time("unconfirmed time", saved.generator.unconfirmed);
    for (const stray_row& stray : saved.named_strays) check_row_time("stray time", stray.time_ms);
    if (saved.needs.highest_time != tidegate::start_of_time) {
        check_row_time("highest time", saved.needs.highest_time);
    }
    check_lateness(saved.needs.without_strays);
    check_lateness(saved.needs.with_strays);
}

/// Reads the rows again, for what version 1 does not hold. A job of that version took every numeric
/// time for an epoch and every point for a decimal point, believed every jump, and wrote keys raw.
/// It goes on reading cells and writing keys that way, or the halves of its output would disagree.
source_position upgrade(const version_1_position& old, row_reader& reader, window_rules rules) {
    if (!reader.skip_to({.forms = {.times = number_meaning::epoch, .point_is_decimal = true}}))
        refuse_input();
    rules.max_jump = std::chrono::milliseconds::max();
    std::ostringstream no_strays;
    window_assigner replay{rules, no_strays};
    for (std::uint64_t left = old.counts.rows; left > 0;) {
        const auto rows = reader.read_some({}, left);
        if (rows.empty()) refuse_input();
        for (const row& each : rows) replay.admit(each);
        left -= rows.size();
    }
    source_position position{.place = {old.bytes, old.digest, reader.position().forms},
                             .progress = replay.progress(),
                             .keys = key_style::raw,
                             .ended = old.ended};
    position.progress.closed_before = old.closed_before;  // even the first time had moved it
    return position;
}

}  // namespace

std::string encode_position(const source_position& position) {
    return std::string{version_2} + tidegate::encode(position);
}

source_position go_to_position(std::string_view stored, row_reader& reader,
                               const window_rules& rules) {
    if (stored.starts_with('\0') && !stored.starts_with(version_2)) {
        throw std::runtime_error(
            "the checkpoint was written by a newer exactly_once; use that one");
    }
    source_position position =
        stored.starts_with(version_2)
            ? tidegate::decode<source_position>(stored.substr(version_2.size()))
            : upgrade(tidegate::decode<version_1_position>(stored), reader, rules);
    check_ranges(position.progress);
    if (!reader.skip_to(position.place)) refuse_input();
    if (position.ended && !reader.read_some().empty()) {
        throw std::runtime_error(
            "the checkpoint is of a different input: this one has grown since the job came to its "
            "end and closed every window. To start over, use a new --checkpoint-dir and a new "
            "--output; exactly_once --follow keeps the windows of a growing input open");
    }
    return position;
}

}  // namespace support
