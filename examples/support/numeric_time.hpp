// Reads a time that is written as a number, which may be an epoch, a date or a count of days.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/calendar.hpp"

namespace support {

/// What the numbers in a column of times mean. Checkpoints store these values.
enum class number_meaning : std::uint8_t {
    undecided = 0,
    epoch = 1,  ///< in the unit that each number's size suggests
    epoch_s = 2,
    epoch_ms = 3,
    epoch_us = 4,
    epoch_ns = 5,
    compact_date = 6,  ///< 20240131, or 20240131093000
    serial_date = 7,   ///< days, as a spreadsheet counts them
};

enum class decimal_commas : bool { off, on };

/// A number without an exponent, as views of its text.
struct decimal {
    bool negative = false;
    std::string_view whole;
    std::string_view fraction;
    std::uint64_t count = 0;  ///< the value of `whole`, or UINT64_MAX if that is too large
};

/// None if the text is not such a number.
[[nodiscard]] std::optional<decimal> split_decimal(std::string_view text, decimal_commas commas);

// These throw std::invalid_argument, whose message continues a sentence that starts with the
// number.

/// What the first number of a column shows the column to hold. Throws if that is ambiguous.
[[nodiscard]] number_meaning meaning_of(const decimal& first);

/// Throws if the number cannot have that meaning. The result may lie outside the calendar.
[[nodiscard]] moment time_of(const decimal& number, number_meaning meaning);

}  // namespace support
