// Reads a time that starts with its year, as in ISO 8601.
#pragma once

#include <optional>
#include <string_view>

#include "support/calendar.hpp"

namespace support {

/// In UTC unless it has an offset, and rounded down. None if the text is anything else.
[[nodiscard]] std::optional<moment> parse_iso_time(std::string_view text);

}  // namespace support
