// What the examples take from a line of their input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace support {

/// The columns to read, as the header spells them or in another letter case.
struct column_names {
    std::string key;
    std::string time;
    std::string value;
};

/// A time or a value is absent where its cell is empty or says NA.
struct row {
    std::string key;
    std::optional<std::int64_t> time_ms;  ///< since 1970-01-01T00:00:00Z
    std::optional<double> value;

    friend bool operator==(const row&, const row&) = default;
};

}  // namespace support
