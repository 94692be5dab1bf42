// Writes the shape of a type, by following the same rules as its codec.
#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/codec/shape_syntax.hpp>

namespace tidegate::detail {

/// A codec that a user derives from `codec<T>` does not count, as it may write other bytes.
template <class Codec, class T>
concept is_standard_codec =
    std::same_as<Codec, codec<T>> && std::derived_from<Codec, standard_codec<T>>;

/// `Enclosing` are the codecs of the `{...}` and `codec<...>` that are open, the innermost first.
/// A type that meets its own codec there refers back to it, and so a recursive type's shape ends.
template <class... Enclosing>
struct shape_writer {
    template <class T, class Codec = codec<T>>
    static std::string of() {
        if constexpr ((std::same_as<Codec, Enclosing> || ...)) {
            std::size_t levels = 0;
            (void)((++levels, std::same_as<Codec, Enclosing>) || ...);
            return shape_form("outer", {std::to_string(levels)});
        } else if constexpr (is_standard_codec<Codec, T>) {
            return standard(std::type_identity<T>{});
        } else if constexpr (requires { typename Codec::stored_as; }) {
            using stored = typename Codec::stored_as;
            static_assert(encodable<stored> && !std::same_as<codec<stored>, Codec>,
                          "tidegate::shape_of: a codec's stored_as must name a type that has "
                          "another codec.");
            return shape_form("codec", {inside<Codec>::template of<stored>()});
        } else if constexpr (requires { std::string_view(Codec::shape()); }) {
            return shape_form("codec", {quoted_in_shape(Codec::shape())});
        } else if constexpr (requires { std::string_view(*&Codec::shape); }) {  // if it is static
            return shape_form("codec", {quoted_in_shape(Codec::shape)});
        } else {
            return "opaque";
        }
    }

private:
    template <class Codec>
    using inside = shape_writer<Codec, Enclosing...>;

    template <class T>
    static std::string standard(std::type_identity<T> /*type*/) {
        if constexpr (std::same_as<T, bool>) {
            return "bool";
        } else if constexpr (stored_integer<T>) {
            return (stored_with_sign<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
        } else if constexpr (std::floating_point<T>) {
            return "float" + std::to_string(8 * sizeof(T));
        } else if constexpr (std::is_enum_v<T>) {
            return shape_form("enum", {of<std::underlying_type_t<T>>()});
        } else if constexpr (std::same_as<T, std::string>) {
            return "string";
        } else if constexpr (std::same_as<T, std::monostate>) {
            return "{}";
        } else if constexpr (has_fields<T>) {
            return members<T>(field_indices<T>{});
        } else if constexpr (stored_map<T>) {
            return shape_form("map", {of<typename T::key_type>(), of<typename T::mapped_type>()});
        } else if constexpr (stored_set<T>) {
            return shape_form("set", {of<typename T::key_type>()});
        } else {
            static_assert(!chrono_name<T>.empty(), "every standard codec needs a shape");
            return std::string(chrono_name<T>);
        }
    }

    template <class T, std::size_t... Index>
    static std::string members(std::index_sequence<Index...> /*indices*/) {
        if constexpr (field_check<T>::passes) {
            return shape_struct({shape_field(
                field_name<T>(Index), inside<codec<T>>::template of<field_type<T, Index>>())...});
        } else {
            field_check<T>::refuse();
            return {};
        }
    }

    template <class... Parts>
    static std::string standard(std::type_identity<std::tuple<Parts...>> /*type*/) {
        return shape_struct({inside<codec<std::tuple<Parts...>>>::template of<Parts>()...});
    }

    template <class First, class Second>
    static std::string standard(std::type_identity<std::pair<First, Second>> /*type*/) {
        using parts = inside<codec<std::pair<First, Second>>>;
        return shape_struct(
            {parts::template of<std::remove_const_t<First>>(), parts::template of<Second>()});
    }

    template <class T>
    static std::string standard(std::type_identity<std::vector<T>> /*type*/) {
        return shape_form("list", {of<T>()});
    }

    template <class T, std::size_t Size>
    static std::string standard(std::type_identity<std::array<T, Size>> /*type*/) {
        return shape_form("array", {of<T>(), std::to_string(Size)});
    }

    template <class T>
    static std::string standard(std::type_identity<std::optional<T>> /*type*/) {
        return shape_form("optional", {of<T>()});
    }

    template <class... Alternatives>
    static std::string standard(std::type_identity<std::variant<Alternatives...>> /*type*/) {
        return shape_form("variant", {of<Alternatives>()...});
    }

    template <class Count, class Period>
    static std::string standard(std::type_identity<std::chrono::duration<Count, Period>> /*type*/) {
        std::string seconds = std::to_string(Period::num);
        if (Period::den != 1) seconds.append("/").append(std::to_string(Period::den));
        return shape_form("duration", {of<Count>(), seconds + 's'});
    }

    template <class Clock, class Duration>
    static std::string standard(
        std::type_identity<std::chrono::time_point<Clock, Duration>> /*type*/) {
        return shape_form("time_point", {std::string(chrono_name<Clock>), of<Duration>()});
    }
};

}  // namespace tidegate::detail
