// Tells the types that come back from their codec unchanged from those that may lose a member.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tidegate/core/shape.hpp>

namespace tidegate::detail {

/// Stands for a member of any type in an initialiser.
struct any_member {
    template <class T>
    operator T() const;  // NOLINT(google-explicit-constructor)
};

/// Whether the fields fill the struct, or its initialiser has no room for one more.
template <class T, class... Fields>
concept has_no_other_member =
    (sizeof(Fields) + ...) == sizeof(T) || (
                                               requires { T{std::declval<Fields>()...}; } &&
                                               !requires {
                                                   T{std::declval<Fields>()..., {}};
                                               } &&
                                               !requires {
                                                   T{std::declval<Fields>()..., any_member{}};
                                               });

/// A hashed container may come back in another order, and a comparison may lose its members.
template <class T>
concept may_lose_its_order =
    requires { typename T::hasher; } || !std::is_empty_v<typename T::key_compare>;

/// False if in doubt. `Depth` ends the search in a type that contains itself.
template <class T, int Depth = 8>
consteval bool survives_codec() {
    if constexpr (!is_standard_codec<codec<T>, T> || Depth == 0 || may_lose_its_order<T>) {
        return false;
    } else if constexpr (has_fields<T>) {
        return []<std::size_t... Index>(std::index_sequence<Index...> /*fields*/) {
            return std::is_aggregate_v<T> && has_no_other_member<T, field_type<T, Index>...> &&
                   (survives_codec<field_type<T, Index>, Depth - 1>() && ...);
        }(field_indices<T>{});
    } else if constexpr (requires { typename T::mapped_type; }) {
        return survives_codec<std::pair<typename T::key_type, typename T::mapped_type>, Depth>();
    } else if constexpr (requires { typename T::value_type; }) {
        return survives_codec<typename T::value_type, Depth - 1>();
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
        return []<std::size_t... Index>(std::index_sequence<Index...> /*parts*/) {
            return (survives_codec<std::tuple_element_t<Index, T>, Depth - 1>() && ...);
        }(std::make_index_sequence<std::tuple_size_v<T>>{});
    } else {
        return std::is_scalar_v<T> || requires { typename T::period; };
    }
}

/// A copy that has only what a restart would leave of the value.
template <encodable T>
T as_stored(const T& value) {
    if constexpr (survives_codec<T>()) {
        return value;
    } else {
        return tidegate::decode<T>(tidegate::encode(value));
    }
}

}  // namespace tidegate::detail
