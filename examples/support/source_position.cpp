// The stored forms of a position.
//
// Version 2 is the bytes 0 and 2, and then a source_position. Version 1 has no such mark. It starts
// with the size of the text read, which includes the header and so is never 0.
#include "support/source_position.hpp"

#include <chrono>
#include <cstdint>
#include <sstream>
#include <stdexcept>

#include <tidegate/core/codec.hpp>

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
    if (!reader.skip_to(position.place)) refuse_input();
    if (position.ended && !reader.read_some().empty()) {
        throw std::runtime_error(
            "the checkpoint is of a different input: this one has grown since the job came to its "
            "end "
            "and closed every window. To start over, use a new --checkpoint-dir and a new "
            "--output; "
            "exactly_once --follow keeps the windows of a growing input open");
    }
    return position;
}

}  // namespace support
