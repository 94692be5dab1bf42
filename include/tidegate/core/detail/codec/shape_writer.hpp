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

/// What a shape's text cannot say about a part that is `{...}`, `codec<...>` or `opaque`.
struct type_note {
    const void* identity = nullptr;               // null for a pair, a tuple or a monostate
    void (*put_default)(byte_writer&) = nullptr;  // for a struct with names
    void (*pass_over)(byte_reader&) = nullptr;    // for a codec that writes bytes of its own
};

/// In the order in which their parts begin in the text.
using type_notes = std::vector<type_note>;

template <class T>
inline char type_tag = 0;

template <class T>
[[gnu::cold]] void put_default(byte_writer& out) {
    codec<T>{}.encode(T{}, out);
}

template <class Codec>
[[gnu::cold]] void pass_over(byte_reader& in) {
    (void)Codec{}.decode(in);
}

/// `Enclosing` are the codecs of the `{...}` and `codec<...>` that are open, the innermost first.
/// A type that meets its own codec there refers back to it, and so a recursive type's shape ends.
template <class... Enclosing>
struct shape_writer {
    template <class T, class Codec = codec<T>>
    [[gnu::cold]] static std::string of(type_notes& notes) {
        if constexpr ((std::same_as<Codec, Enclosing> || ...)) {
            std::size_t levels = 0;
            (void)((++levels, std::same_as<Codec, Enclosing>) || ...);
            return shape_form("outer", {std::to_string(levels)});
        } else if constexpr (is_standard_codec<Codec, T>) {
            return standard(std::type_identity<T>{}, notes);
        } else if constexpr (requires { typename Codec::stored_as; }) {
            using stored = typename Codec::stored_as;
            static_assert(encodable<stored> && !std::same_as<codec<stored>, Codec>,
                          "tidegate::shape_of: a codec's stored_as must name a type that has "
                          "another codec.");
            notes.push_back({&type_tag<T>});
            return shape_form("codec", {inside<Codec>::template of<stored>(notes)});
        } else {
            notes.push_back({&type_tag<T>});
            if constexpr (std::default_initializable<Codec>)
                notes.back().pass_over = &pass_over<Codec>;
            return declared_by<Codec>();
        }
    }

private:
    template <class Codec>
    using inside = shape_writer<Codec, Enclosing...>;

    template <class Codec>
    [[gnu::cold]] static std::string declared_by() {
        if constexpr (requires { std::string_view(Codec::shape()); }) {
            return shape_form("codec", {quoted_in_shape(Codec::shape())});
        } else if constexpr (requires { std::string_view(*&Codec::shape); }) {  // if it is static
            return shape_form("codec", {quoted_in_shape(Codec::shape)});
        } else {
            return "opaque";
        }
    }

    template <class T>
    [[gnu::cold]] static std::string standard(std::type_identity<T> /*type*/, type_notes& notes) {
        if constexpr (std::same_as<T, bool>) {
            return "bool";
        } else if constexpr (stored_integer<T>) {
            return (stored_with_sign<T> ? "int" : "uint") + std::to_string(8 * sizeof(T));
        } else if constexpr (std::floating_point<T>) {
            return "float" + std::to_string(8 * sizeof(T));
        } else if constexpr (std::is_enum_v<T>) {
            return shape_form("enum", {of<std::underlying_type_t<T>>(notes)});
        } else if constexpr (std::same_as<T, std::string>) {
            return "string";
        } else if constexpr (std::same_as<T, std::monostate>) {
            notes.push_back({});
            return "{}";
        } else if constexpr (has_fields<T>) {
            return members<T>(field_indices<T>{}, notes);
        } else if constexpr (requires { typename codec<T>::stored_as; }) {
            return of<typename codec<T>::stored_as>(notes);
        } else if constexpr (stored_map<T>) {
            return shape_form(
                "map", {of<typename T::key_type>(notes), of<typename T::mapped_type>(notes)});
        } else if constexpr (stored_set<T>) {
            return shape_form("set", {of<typename T::key_type>(notes)});
        } else {
            static_assert(!chrono_name<T>.empty(), "every standard codec needs a shape");
            return std::string(chrono_name<T>);
        }
    }

    template <class T, std::size_t... Index>
    [[gnu::cold]] static std::string members(std::index_sequence<Index...> /*indices*/,
                                             type_notes& notes) {
        if constexpr (field_check<T>::passes) {
            notes.push_back({&type_tag<T>});
            if constexpr (has_field_names<T> && requires { T{}; })
                notes.back().put_default = &put_default<T>;
            return shape_struct(
                {shape_field(field_name<T>(Index),
                             inside<codec<T>>::template of<field_type<T, Index>>(notes))...});
        } else {
            field_check<T>::refuse();
            return {};
        }
    }

    template <class... Parts>
    [[gnu::cold]] static std::string standard(std::type_identity<std::tuple<Parts...>> /*type*/,
                                              type_notes& notes) {
        notes.push_back({});
        return shape_struct({inside<codec<std::tuple<Parts...>>>::template of<Parts>(notes)...});
    }

    template <class First, class Second>
    [[gnu::cold]] static std::string standard(std::type_identity<std::pair<First, Second>> /*type*/,
                                              type_notes& notes) {
        using parts = inside<codec<std::pair<First, Second>>>;
        notes.push_back({});
        return shape_struct({parts::template of<std::remove_const_t<First>>(notes),
                             parts::template of<Second>(notes)});
    }

    template <class T>
    [[gnu::cold]] static std::string standard(std::type_identity<std::vector<T>> /*type*/,
                                              type_notes& notes) {
        return shape_form("list", {of<T>(notes)});
    }

    template <class T, std::size_t Size>
    [[gnu::cold]] static std::string standard(std::type_identity<std::array<T, Size>> /*type*/,
                                              type_notes& notes) {
        return shape_form("array", {of<T>(notes), std::to_string(Size)});
    }

    template <class T>
    [[gnu::cold]] static std::string standard(std::type_identity<std::optional<T>> /*type*/,
                                              type_notes& notes) {
        return shape_form("optional", {of<T>(notes)});
    }

    template <class... Alternatives>
    [[gnu::cold]] static std::string standard(
        std::type_identity<std::variant<Alternatives...>> /*type*/, type_notes& notes) {
        return shape_form("variant", {of<Alternatives>(notes)...});
    }

    template <class Count, class Period>
    [[gnu::cold]] static std::string standard(
        std::type_identity<std::chrono::duration<Count, Period>> /*type*/, type_notes& notes) {
        std::string seconds = std::to_string(Period::num);
        if (Period::den != 1) seconds.append("/").append(std::to_string(Period::den));
        return shape_form("duration", {of<Count>(notes), seconds + 's'});
    }

    template <class Clock, class Duration>
    [[gnu::cold]] static std::string standard(
        std::type_identity<std::chrono::time_point<Clock, Duration>> /*type*/, type_notes& notes) {
        return shape_form("time_point", {std::string(chrono_name<Clock>), of<Duration>(notes)});
    }
};

/// All that is needed to convert stored bytes into those of a type.
struct described_type {
    std::string shape{};
    type_notes notes{};
    void (*pass_over)(byte_reader&) = nullptr;
};

template <encodable T>
[[gnu::cold]] described_type describe_type() {
    described_type type{.pass_over = &pass_over<codec<T>>};
    type.shape = shape_writer<>::of<T>(type.notes);
    return type;
}

}  // namespace tidegate::detail
