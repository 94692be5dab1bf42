// Whole numbers from text.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>

namespace tidegate::detail {

/// None unless all of `text` is a number that fits.
template <std::integral T = std::uint64_t>
std::optional<T> to_number(std::string_view text, int base = 10) {
    T number{};
    const char* const end = text.data() + text.size();
    const auto [stop, problem] = std::from_chars(text.data(), end, number, base);
    if (problem != std::errc{} || stop != end) return std::nullopt;
    return number;
}

}  // namespace tidegate::detail
