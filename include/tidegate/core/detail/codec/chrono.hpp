// The codecs of durations, time points and dates.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <string_view>

#include <tidegate/core/codec_base.hpp>
#include <tidegate/core/detail/codec/numbers.hpp>

namespace tidegate::detail {

template <encodable Count, class Period>
struct standard_codec<std::chrono::duration<Count, Period>> {
    using duration = std::chrono::duration<Count, Period>;

    static void encode(duration value, byte_writer& out) {
        codec<Count>{}.encode(value.count(), out);
    }
    static duration decode(byte_reader& in) { return duration(codec<Count>{}.decode(in)); }
};

/// What a shape calls a clock or a part of the calendar. A clock without a name has no codec, since
/// a shape could not tell it from another. `file_clock`'s epoch differs between standard libraries.
template <class T>
inline constexpr std::string_view chrono_name{};
template <>
inline constexpr std::string_view chrono_name<std::chrono::system_clock> = "system_clock";
template <>
inline constexpr std::string_view chrono_name<std::chrono::steady_clock> = "steady_clock";
template <>
inline constexpr std::string_view chrono_name<std::chrono::local_t> = "local_t";
template <>
inline constexpr std::string_view chrono_name<std::chrono::year> = "year";
template <>
inline constexpr std::string_view chrono_name<std::chrono::month> = "month";
template <>
inline constexpr std::string_view chrono_name<std::chrono::day> = "day";
template <>
inline constexpr std::string_view chrono_name<std::chrono::weekday> = "weekday";
template <>
inline constexpr std::string_view chrono_name<std::chrono::year_month> = "year_month";
template <>
inline constexpr std::string_view chrono_name<std::chrono::year_month_day> = "year_month_day";

template <class Clock, encodable Duration>
    requires(!chrono_name<Clock>.empty())
struct standard_codec<std::chrono::time_point<Clock, Duration>> {
    using point = std::chrono::time_point<Clock, Duration>;

    static void encode(point value, byte_writer& out) {
        codec<Duration>{}.encode(value.time_since_epoch(), out);
    }
    static point decode(byte_reader& in) { return point(codec<Duration>{}.decode(in)); }
};

template <>
struct standard_codec<std::chrono::year> {
    static void encode(std::chrono::year value, byte_writer& out) {
        standard_codec<int>::encode(int{value}, out);
    }
    static std::chrono::year decode(byte_reader& in) {
        return std::chrono::year(standard_codec<std::int16_t>::decode(in));
    }
};

template <class T>
    requires std::same_as<T, std::chrono::month> || std::same_as<T, std::chrono::day>
struct standard_codec<T> {
    static void encode(T value, byte_writer& out) { out.put_number(unsigned{value}); }
    static T decode(byte_reader& in) { return T(standard_codec<std::uint8_t>::decode(in)); }
};

template <>
struct standard_codec<std::chrono::weekday> {
    static void encode(std::chrono::weekday value, byte_writer& out) {
        out.put_number(value.c_encoding());
    }
    static std::chrono::weekday decode(byte_reader& in) {
        return std::chrono::weekday(standard_codec<std::uint8_t>::decode(in));
    }
};

template <>
struct standard_codec<std::chrono::year_month> {
    static void encode(std::chrono::year_month value, byte_writer& out) {
        standard_codec<std::chrono::year>::encode(value.year(), out);
        standard_codec<std::chrono::month>::encode(value.month(), out);
    }
    static std::chrono::year_month decode(byte_reader& in) {
        return {standard_codec<std::chrono::year>::decode(in),
                standard_codec<std::chrono::month>::decode(in)};
    }
};

template <>
struct standard_codec<std::chrono::year_month_day> {
    static void encode(std::chrono::year_month_day value, byte_writer& out) {
        standard_codec<std::chrono::year_month>::encode({value.year(), value.month()}, out);
        standard_codec<std::chrono::day>::encode(value.day(), out);
    }
    static std::chrono::year_month_day decode(byte_reader& in) {
        const auto month = standard_codec<std::chrono::year_month>::decode(in);
        return month / standard_codec<std::chrono::day>::decode(in);
    }
};

}  // namespace tidegate::detail
