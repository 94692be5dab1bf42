// Reads the text of a cell as a time or as a number.
//
// An empty cell and NA give no value. Any other text that is not understood throws
// std::invalid_argument, whose message continues a sentence that starts with the text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace support {

/// Milliseconds since 1970, rounded down. Takes ISO 8601 (in UTC unless it has an offset), or a
/// whole number: epoch seconds below 10^11, and epoch milliseconds from there on.
[[nodiscard]] std::optional<std::int64_t> parse_time(std::string_view text);

/// Takes a decimal point, an exponent, inf and nan, but nothing between the thousands.
[[nodiscard]] std::optional<double> parse_number(std::string_view text);

}  // namespace support
