// Tumbling windows of event time: what names one, and what is kept for each.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include <tidegate/core/field_names.hpp>

namespace support {

struct window_id {
    std::int64_t start = 0;
    std::string key;

    TIDEGATE_FIELDS(start, key);
    auto operator<=>(const window_id&) const = default;
};

struct window_state {
    std::uint64_t count = 0;
    double sum = 0;
    std::optional<double> last;

    TIDEGATE_FIELDS(count, sum, last);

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

    TIDEGATE_FIELDS(rows, late, untimed);
};

}  // namespace support
