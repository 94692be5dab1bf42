// What the examples take from a line of their input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace support {

/// The columns to read, as the header spells them or in another letter case.
struct column_names {
    std::string key;
    std::string time;
    std::string value;
    bool value_is_label = false;  ///< That column holds any text, and not numbers.
};

/// A time or a value is absent where its cell is empty or has a word such as NA.
struct row {
    std::string key;
    std::optional<std::int64_t> time_ms;  ///< since 1970-01-01T00:00:00Z
    std::optional<double> value;
    std::size_t line = 0;  ///< where it starts, for messages; it plays no part in ==
    std::string label{};   ///< in place of the value, if that is asked for

    friend bool operator==(const row& left, const row& right) {
        return left.key == right.key && left.time_ms == right.time_ms &&
               left.value == right.value && left.label == right.label;
    }
};

}  // namespace support
