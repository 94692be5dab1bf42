// Tumbling windows of event time: which one a row belongs to, and what is kept for each.
#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <tuple>

namespace support {

struct window_id {
    std::int64_t start = 0;
    std::string key;

    static auto fields(auto& self) { return std::tie(self.start, self.key); }
    auto operator<=>(const window_id&) const = default;
};

struct window_state {
    std::uint64_t count = 0;
    double sum = 0;
    std::optional<double> last;

    static auto fields(auto& self) { return std::tie(self.count, self.sum, self.last); }

    void add(std::optional<double> value) {
        ++count;
        if (!value) return;
        sum += *value;
        last = value;
    }
};

struct row_counts {
    std::uint64_t rows = 0;  ///< all of them, the late and the untimed included
    std::uint64_t late = 0;
    std::uint64_t untimed = 0;

    static auto fields(auto& self) { return std::tie(self.rows, self.late, self.untimed); }
};

struct stream_progress {
    row_counts counts;
    /// The watermark: a window that starts before it takes no more rows.
    std::int64_t closed_before = std::numeric_limits<std::int64_t>::min();

    static auto fields(auto& self) { return std::tie(self.counts, self.closed_before); }

    /// Counts a row, and gives the start of its window unless it is late or has no time.
    std::optional<std::int64_t> admit(std::optional<std::int64_t> time_ms,
                                      std::chrono::milliseconds window,
                                      std::chrono::milliseconds lateness) {
        // Rounds down, for times before 1970 too.
        const auto start_of = [length = std::int64_t{window.count()}](std::int64_t time) {
            return time - (time % length + length) % length;
        };
        ++counts.rows;
        if (!time_ms || start_of(*time_ms) < closed_before) {
            ++(time_ms ? counts.late : counts.untimed);
            return std::nullopt;
        }
        closed_before = std::max(closed_before, start_of(*time_ms - lateness.count()));
        return start_of(*time_ms);
    }
};

}  // namespace support
