// Parts of names that nobody else has.
#pragma once

#include <cstdint>
#include <string>

#include <tidegate/core/detail/random.hpp>

namespace tidegate::detail {

/// Sixteen hexadecimal digits.
inline std::string label_text(std::uint64_t label) {
    std::string text;
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[label >> shift & 15U];
    return text;
}

inline std::string unique_label() { return label_text(random_bits()); }

}  // namespace tidegate::detail
