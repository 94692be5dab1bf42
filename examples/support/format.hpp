// Writes times, numbers and text as the cells of a CSV file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace support {

/// ISO 8601 in UTC, with milliseconds only if there are any.
/// Throws std::out_of_range outside the years 1 to 9999.
[[nodiscard]] std::string format_time(std::int64_t time_ms);

/// The shortest text that reads back as the same number: Python's repr, without a final ".0".
[[nodiscard]] std::string format_number(double number);

/// The text, in quotes only if it holds a comma, a quote or a line break.
[[nodiscard]] std::string format_text(std::string_view text);

/// Whether a spreadsheet would run the text: it starts as a formula does, and is not a number.
[[nodiscard]] bool is_formula(std::string_view text);

}  // namespace support
