// The codecs of integers, enums and floating-point numbers.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <tidegate/core/codec_base.hpp>

namespace tidegate::detail {

/// Leaves out `__int128`, which the GNU dialects count as an integer.
template <class T>
concept stored_integer = std::integral<T> && sizeof(T) <= sizeof(std::uint64_t);

/// Whether `char` and `wchar_t` have a sign depends on the machine. Stored, they always have one.
template <class T>
concept stored_with_sign = std::is_signed_v<T> || std::same_as<T, char> || std::same_as<T, wchar_t>;

template <stored_integer T>
struct standard_codec<T> {
    static void encode(T value, byte_writer& out) { out.put_number(value); }
    static T decode(byte_reader& in) {
        return static_cast<T>(in.get_number(std::numeric_limits<T>::max()));
    }
};

/// The sign goes in the lowest bit, so that small negative numbers are short too.
template <stored_integer T>
    requires stored_with_sign<T>
struct standard_codec<T> {
    static void encode(T given, byte_writer& out) {
        const auto value = std::int64_t{static_cast<std::make_signed_t<T>>(given)};
        out.put_number(static_cast<std::uint64_t>((value << 1) ^ (value >> 63)));
    }
    static T decode(byte_reader& in) {
        const auto bits = in.get_number(std::numeric_limits<std::make_unsigned_t<T>>::max());
        return static_cast<T>((bits >> 1U) ^ (0 - (bits & 1U)));
    }
};

template <class T>
    requires std::is_enum_v<T>
struct standard_codec<T> {
    using number = std::underlying_type_t<T>;

    static void encode(T value, byte_writer& out) {
        codec<number>{}.encode(static_cast<number>(value), out);
    }
    static T decode(byte_reader& in) { return static_cast<T>(codec<number>{}.decode(in)); }
};

[[noreturn, gnu::cold]] inline void raise_unequal_key() {
    raise(errc::invalid_argument,
          "a key holds a NaN or does not equal itself; leave its record out, or give it a key that "
          "stands for a missing number, such as an empty std::optional");
}

/// In a key, -0.0 becomes 0.0 and a NaN is refused. It looks at the bits, since -ffast-math lets
/// the compiler assume that there are no such numbers.
template <std::unsigned_integral Bits, std::floating_point T>
Bits stored_bits(T value, encoding purpose) {
    const auto bits = std::bit_cast<Bits>(value);
    if (purpose == encoding::value) return bits;
    constexpr Bits all_but_sign = ~Bits{0} >> 1U;
    constexpr Bits fraction = (Bits{1} << (std::numeric_limits<T>::digits - 1)) - 1;
    constexpr Bits infinity = all_but_sign & ~fraction;
    const Bits magnitude = bits & all_but_sign;
    if (magnitude > infinity) raise_unequal_key();
    return magnitude == 0 ? 0 : bits;
}

template <>
struct standard_codec<double> {
    static void encode(double value, byte_writer& out) {
        out.put_word(stored_bits<std::uint64_t>(value, out.purpose()));
    }
    static double decode(byte_reader& in) { return std::bit_cast<double>(in.get_word()); }
};

template <>
struct standard_codec<float> {
    static void encode(float value, byte_writer& out) {
        out.put_half_word(stored_bits<std::uint32_t>(value, out.purpose()));
    }
    static float decode(byte_reader& in) { return std::bit_cast<float>(in.get_half_word()); }
};

}  // namespace tidegate::detail
