// The view through which tidegate reads bytes that the caller owns.
//
//     const std::string text = "hello";
//     const tidegate::const_bytes bytes = std::as_bytes(std::span(text));
#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>

namespace tidegate {

using const_bytes = std::span<const std::byte>;

namespace detail {

inline const_bytes text_as_bytes(std::string_view text) noexcept {
    return std::as_bytes(std::span(text));
}

inline std::string_view bytes_as_text(const_bytes bytes) noexcept {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <std::unsigned_integral T>
constexpr void store_little_endian(std::byte* to, T value) noexcept {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < sizeof(T); ++i) to[i] = static_cast<std::byte>(value >> (8 * i));
}

template <std::unsigned_integral T>
constexpr T load_little_endian(const std::byte* from) noexcept {
    T value = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < sizeof(T); ++i) {
        value = static_cast<T>(value | std::to_integer<T>(from[i]) << (8 * i));
    }
    return value;
}

}  // namespace detail
}  // namespace tidegate
