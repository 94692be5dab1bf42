// Reads a time by a pattern such as %d/%m/%Y %H:%M.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/calendar.hpp"

namespace support {

/// Throws std::invalid_argument for a pattern that could misread a time, or could read none.
void check_time_pattern(const std::string& pattern);

/// In UTC unless it has an offset, and rounded down. A pattern with no day gives the first of the
/// month. None unless the whole text fits the pattern and is a real time.
[[nodiscard]] std::optional<moment> parse_time_as(const std::string& pattern,
                                                  std::string_view text);

}  // namespace support
