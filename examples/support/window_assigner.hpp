// Puts each row in its tumbling window or finds it late, and tells the user what went amiss.
#pragma once

#include <chrono>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include <tidegate/core/field_names.hpp>
#include <tidegate/order/watermark_generator.hpp>

#include "support/row.hpp"
#include "support/window.hpp"

namespace support {

/// The flags take no longer duration, so a time plus or minus all three rules cannot overflow.
inline constexpr std::chrono::milliseconds longest_span = std::chrono::days{1'000'000'000};

struct window_rules {
    std::chrono::milliseconds window{};
    std::chrono::milliseconds lateness{};
    std::chrono::milliseconds max_jump = tidegate::watermark_options<>{}.max_jump;
};

/// A row whose time is far ahead of the rest.
struct stray_row {
    std::uint64_t line = 0;
    std::int64_t time_ms = 0;

    TIDEGATE_FIELDS(line, time_ms);
};

/// What it takes to name a lateness under which no row would have been late. All in milliseconds.
struct lateness_needs {
    std::int64_t without_strays = 0;
    /// A longer lateness also believes longer jumps, so a stray may come to move the watermark.
    std::int64_t with_strays = 0;
    std::int64_t shortest_stray_jump = std::numeric_limits<std::int64_t>::max();
    std::int64_t highest_time = std::numeric_limits<std::int64_t>::min();

    TIDEGATE_FIELDS(without_strays, with_strays, shortest_stray_jump, highest_time);
};

/// All that the rows so far have left behind, for a checkpoint.
struct stream_progress {
    row_counts counts;
    /// A window that starts before this takes no more rows.
    std::int64_t closed_before = std::numeric_limits<std::int64_t>::min();
    tidegate::generator_state generator;
    std::uint64_t last_timed_line = 0;
    bool has_jumped = false;  ///< a long jump was confirmed, so they are normal in this stream
    std::uint64_t strays = 0;
    std::vector<stray_row> named_strays;
    lateness_needs needs;

    TIDEGATE_FIELDS(counts, closed_before, generator, last_timed_line, has_jumped, strays,
                    named_strays, needs);
};

class window_assigner {
public:
    static constexpr std::size_t most_named_strays = 100;

    /// Names the strays on `notes` as it finds them.
    window_assigner(const window_rules& rules, std::ostream& notes, stream_progress saved = {});

    /// Counts a row, and gives the start of its window unless it is late or has no time.
    /// Even a late row can close windows, by confirming the time before it.
    std::optional<std::int64_t> admit(const row& next);

    [[nodiscard]] const stream_progress& progress() const { return progress_; }

    /// Names the strays so far, for a run that takes over from another.
    void repeat_notes() const;

    /// For the end of the input: names a last row that is far ahead, and counts the unnamed strays.
    void report_end() const;

    /// Throws std::runtime_error, with a lateness that keeps every row and then `how_to_retry`, if
    /// more than half of the timed rows were late.
    void refuse_if_mostly_late(std::string_view how_to_retry = {}) const;

private:
    [[nodiscard]] std::int64_t start_of(std::int64_t time) const;
    void advance(std::int64_t time);
    void on_stray(std::int64_t stray, std::int64_t next);
    void name(const stray_row& stray) const;

    window_rules rules_;
    std::ostream* notes_;
    stream_progress progress_;
    tidegate::watermark_generator<> generator_;
};

}  // namespace support
