// Parts of names that nobody else has.
#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace tidegate::detail {

inline std::uint64_t random_label() {
    thread_local std::random_device entropy;  // a seeded generator would repeat itself after a fork
    return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

/// Sixteen hexadecimal digits.
inline std::string label_text(std::uint64_t label) {
    std::string text;
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[label >> shift & 15U];
    return text;
}

inline std::string unique_label() { return label_text(random_label()); }

}  // namespace tidegate::detail
