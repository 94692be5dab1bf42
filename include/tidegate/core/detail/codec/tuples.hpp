// The codecs of what has a fixed set of parts: pairs, tuples, arrays, optionals and variants.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <tidegate/core/codec_base.hpp>

namespace tidegate::detail {

/// A type with no parts takes a byte all the same, so that a list can hold it.
template <class T>
    requires std::same_as<T, std::monostate> || std::same_as<T, std::tuple<>>
struct standard_codec<T> {
    static void encode(T /*value*/, byte_writer& out) { out.put_number(0); }
    static T decode(byte_reader& in) {
        in.get_number(0);
        return {};
    }
};

template <class Tuple, class... Parts>
struct tuple_codec {
    static void encode(const Tuple& value, byte_writer& out) {
        std::apply([&](const Parts&... part) { (codec<Parts>{}.encode(part, out), ...); }, value);
    }
    // The braces make the parts be read from left to right.
    static Tuple decode(byte_reader& in) { return Tuple{codec<Parts>{}.decode(in)...}; }
};

template <class First, class Second>
    requires encodable<std::remove_const_t<First>> && encodable<Second>
struct standard_codec<std::pair<First, Second>>
    : tuple_codec<std::pair<First, Second>, std::remove_const_t<First>, Second> {};

template <encodable First, encodable... Rest>
struct standard_codec<std::tuple<First, Rest...>>
    : tuple_codec<std::tuple<First, Rest...>, First, Rest...> {};

template <encodable T, std::size_t Size>
struct standard_codec<std::array<T, Size>> {
    static void encode(const std::array<T, Size>& values, byte_writer& out) {
        if constexpr (Size == 0) out.put_number(0);
        for (const T& value : values) codec<T>{}.encode(value, out);
    }
    static std::array<T, Size> decode(byte_reader& in) {
        if constexpr (Size == 0) in.get_number(0);
        if constexpr (std::default_initializable<T> && std::movable<T>) {
            std::array<T, Size> values{};  // a loop, unlike a pack, compiles quickly at any size
            for (T& value : values) value = codec<T>{}.decode(in);
            return values;
        } else {
            return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
                return std::array<T, Size>{((void)Index, codec<T>{}.decode(in))...};
            }(std::make_index_sequence<Size>{});
        }
    }
};

template <encodable T>
struct standard_codec<std::optional<T>> {
    static void encode(const std::optional<T>& value, byte_writer& out) {
        out.put_number(value ? 1 : 0);
        if (value) codec<T>{}.encode(*value, out);
    }
    static std::optional<T> decode(byte_reader& in) {
        if (in.get_number(1) == 0) return std::nullopt;
        return codec<T>{}.decode(in);
    }
};

template <encodable... Alternatives>
struct standard_codec<std::variant<Alternatives...>> {
    using variant = std::variant<Alternatives...>;

    static void encode(const variant& value, byte_writer& out) {
        if (value.valueless_by_exception()) {
            raise(errc::invalid_argument,
                  "a variant that an exception left empty cannot be stored");
        }
        out.put_number(value.index());
        std::visit([&]<class T>(const T& held) { codec<T>{}.encode(held, out); }, value);
    }
    static variant decode(byte_reader& in) {
        return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
            constexpr std::array readers{&decode_alternative<Index, Alternatives>...};
            return readers[in.get_number(readers.size() - 1)](in);
        }(std::index_sequence_for<Alternatives...>{});
    }

private:
    template <std::size_t Index, class T>
    static variant decode_alternative(byte_reader& in) {
        return variant(std::in_place_index<Index>, codec<T>{}.decode(in));
    }
};

}  // namespace tidegate::detail
