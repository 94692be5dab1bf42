// How a user's type becomes bytes that any later release, on any machine, can read.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/byte_stream.hpp>

namespace tidegate {

/// `decode` reads exactly what `encode` wrote, and throws if it cannot.
template <class C, class T>
concept codec_for = std::copy_constructible<C> &&
                    requires(const C& codec, const T& value, byte_writer& out, byte_reader& in) {
                        codec.encode(value, out);
                        { codec.decode(in) } -> std::same_as<T>;
                    };

/// The default codec. It knows integers, enums, `double`, strings, optionals and vectors, and a
/// struct that lists its members:
///
///     static auto fields(auto& self) { return std::tie(self.name, self.count); }
///
/// Specialise it for any other type.
template <class T>
struct codec {};

template <class T>
concept encodable = codec_for<codec<T>, T>;

template <std::unsigned_integral T>
struct codec<T> {
    static void encode(T value, byte_writer& out) { out.put_number(value); }
    static T decode(byte_reader& in) {
        return static_cast<T>(in.get_number(std::numeric_limits<T>::max()));
    }
};

/// The sign goes in the lowest bit, so that small negative numbers are short too.
template <std::signed_integral T>
struct codec<T> {
    static void encode(std::int64_t value, byte_writer& out) {
        out.put_number(static_cast<std::uint64_t>((value << 1) ^ (value >> 63)));
    }
    static T decode(byte_reader& in) {
        const auto bits = in.get_number(std::numeric_limits<std::make_unsigned_t<T>>::max());
        return static_cast<T>((bits >> 1U) ^ (0 - (bits & 1U)));
    }
};

template <class T>
    requires std::is_enum_v<T>
struct codec<T> {
    using number = std::underlying_type_t<T>;

    static void encode(T value, byte_writer& out) {
        codec<number>::encode(static_cast<number>(value), out);
    }
    static T decode(byte_reader& in) { return static_cast<T>(codec<number>::decode(in)); }
};

template <>
struct codec<double> {
    static void encode(double value, byte_writer& out) {
        out.put_word(std::bit_cast<std::uint64_t>(value));
    }
    static double decode(byte_reader& in) { return std::bit_cast<double>(in.get_word()); }
};

template <>
struct codec<std::string> {
    static void encode(std::string_view value, byte_writer& out) { out.put_string(value); }
    static std::string decode(byte_reader& in) { return std::string(in.get_string()); }
};

template <encodable T>
struct codec<std::optional<T>> {
    static void encode(const std::optional<T>& value, byte_writer& out) {
        out.put_number(value ? 1 : 0);
        if (value) codec<T>{}.encode(*value, out);
    }
    static std::optional<T> decode(byte_reader& in) {
        if (in.get_number(1) == 0) return std::nullopt;
        return codec<T>{}.decode(in);
    }
};

template <encodable T>
struct codec<std::vector<T>> {
    static void encode(const std::vector<T>& values, byte_writer& out) {
        out.put_number(values.size());
        for (const T& value : values) codec<T>{}.encode(value, out);
    }
    static std::vector<T> decode(byte_reader& in) {
        std::vector<T> values;  // not reserved: the count is believed only as the items arrive
        for (auto left = in.get_count(); left > 0; --left) values.push_back(codec<T>{}.decode(in));
        return values;
    }
};

template <class T>
    requires requires(T& value) { std::get<0>(T::fields(value)); }
struct codec<T> {
    static void encode(const T& value, byte_writer& out) {
        std::apply([&]<encodable... F>(const F&... field) { (codec<F>{}.encode(field, out), ...); },
                   T::fields(value));
    }
    static T decode(byte_reader& in) {
        T value{};
        std::apply([&]<encodable... F>(F&... field) { ((field = codec<F>{}.decode(in)), ...); },
                   T::fields(value));
        return value;
    }
};

template <class T, codec_for<T> Codec = codec<T>>
std::string encode(const T& value, const Codec& codec = {}) {
    byte_writer out;
    codec.encode(value, out);
    return std::move(out).take();
}

/// Reads one value that fills what is left of `in`.
template <class T, codec_for<T> Codec = codec<T>>
T decode(byte_reader in, const Codec& codec = {}) {
    T value = codec.decode(in);
    in.expect_end();
    return value;
}

template <class T, codec_for<T> Codec = codec<T>>
T decode(std::string_view bytes, const Codec& codec = {}) {
    return tidegate::decode<T>(byte_reader(detail::text_as_bytes(bytes)), codec);
}

}  // namespace tidegate
