// Durations as flags and messages spell them: a whole number and ms, s, m, h or d.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace support {

struct duration_range {
    std::chrono::milliseconds least;
    std::chrono::milliseconds most;
};

/// Throws std::invalid_argument, whose message continues a sentence that starts with the text.
[[nodiscard]] std::chrono::milliseconds parse_duration(std::string_view text, duration_range range);

/// In the largest unit that divides it.
[[nodiscard]] std::string format_duration(std::chrono::milliseconds duration);

/// Rounds up to a whole number of the largest unit that fits in it: 61m becomes 2h.
[[nodiscard]] std::chrono::milliseconds round_up(std::chrono::milliseconds duration);

}  // namespace support
