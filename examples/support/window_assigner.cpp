// No sum here overflows: the times of rows lie within the calendar, the flags bound the durations,
// and go_to_position() checks the progress that a checkpoint gives back.
#include "support/window_assigner.hpp"

#include <algorithm>
#include <ostream>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>

#include "support/duration.hpp"
#include "support/format.hpp"

namespace support {

using std::chrono::milliseconds;

window_assigner::window_assigner(const window_rules& rules, std::ostream& notes,
                                 stream_progress saved)
    : rules_(rules),
      notes_(&notes),
      progress_(std::move(saved)),
      generator_({.lateness = rules.lateness, .max_jump = rules.max_jump}, progress_.generator) {}

std::optional<std::int64_t> window_assigner::admit(const row& next) {
    ++progress_.counts.rows;
    if (!next.time_ms) {
        ++progress_.counts.untimed;
        return std::nullopt;
    }
    advance(*next.time_ms);
    progress_.last_timed_line = next.line;

    // A window is open while the watermark is before its last millisecond.
    const std::int64_t start = start_of(*next.time_ms);
    const std::int64_t last_in_window = start + rules_.window.count() - 1;
    lateness_needs& needs = progress_.needs;
    needs.highest_time = std::max(needs.highest_time, *next.time_ms);
    needs.with_strays = std::max(needs.with_strays, needs.highest_time - last_in_window);
    if (start >= progress_.closed_before) return start;

    const std::int64_t newest = progress_.generator.newest.value_or(needs.highest_time);
    needs.without_strays = std::max(needs.without_strays, newest - last_in_window);
    ++progress_.counts.late;
    return std::nullopt;
}

/// Rounds down, for times before 1970 too.
std::int64_t window_assigner::start_of(std::int64_t time) const {
    const std::int64_t length = rules_.window.count();
    const std::int64_t rest = time % length;
    return time - (rest < 0 ? rest + length : rest);
}

void window_assigner::advance(std::int64_t time) {
    const tidegate::generator_state& before = progress_.generator;
    if (const auto stray = generator_.on_record(time).stray) {
        on_stray(*stray, time);
    } else if (before.unconfirmed && before.newest) {
        progress_.has_jumped = true;
    }
    if (generator_.watermark() > before.watermark &&
        generator_.watermark() + 1 >= progress_.closed_before + rules_.window.count()) {
        progress_.closed_before = start_of(generator_.watermark() + 1);
    }
    progress_.generator = generator_.state();
}

void window_assigner::on_stray(std::int64_t stray, std::int64_t next) {
    const std::int64_t rest = std::max(next, generator_.state().newest.value_or(next));
    progress_.needs.shortest_stray_jump =
        std::min(progress_.needs.shortest_stray_jump, stray - rest);
    if (++progress_.strays > most_named_strays) return;
    progress_.named_strays.push_back({progress_.last_timed_line, stray});
    name(progress_.named_strays.back());
}

void window_assigner::name(const stray_row& stray) const {
    *notes_ << fmt::format(
        "line {}: {} is more than {} ahead of the rest; it counts in its own window, and closes no "
        "other\n",
        stray.line, format_time(stray.time_ms), format_duration(rules_.max_jump));
}

void window_assigner::repeat_notes() const {
    for (const stray_row& stray : progress_.named_strays) name(stray);
}

void window_assigner::report_end() const {
    const tidegate::generator_state& last = progress_.generator;
    if (last.unconfirmed && last.newest && !progress_.has_jumped) {
        name({progress_.last_timed_line, *last.unconfirmed});
    }
    if (progress_.strays > most_named_strays) {
        *notes_ << fmt::format("{} more rows were as far ahead of the rest\n",
                               progress_.strays - most_named_strays);
    }
}

void window_assigner::refuse_if_mostly_late(std::string_view how_to_retry) const {
    const std::uint64_t late = progress_.counts.late;
    const std::uint64_t timed = progress_.counts.rows - progress_.counts.untimed;
    if (late <= timed - late) return;

    const lateness_needs& needs = progress_.needs;
    milliseconds enough = round_up(milliseconds{needs.without_strays});
    if (enough + rules_.max_jump >= milliseconds{needs.shortest_stray_jump}) {
        enough = round_up(milliseconds{needs.with_strays});
    }
    throw std::runtime_error(fmt::format(
        "{} of {} timed rows were late, and are in no window; sort the input oldest first, or give "
        "--lateness {}, which would have kept them all{}",
        late, timed, format_duration(enough), how_to_retry));
}

}  // namespace support
