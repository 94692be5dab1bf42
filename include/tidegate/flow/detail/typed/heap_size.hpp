// Estimates the memory that a value owns, in a time that does not grow with the value.
#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>

#include <tidegate/core/shape.hpp>

namespace tidegate::detail {

/// A type with a codec of its own counts as 0, and the caller adds its stored size. `Depth` ends
/// the search in a type that contains itself.
template <int Depth = 6, class T>
std::size_t heap_size(const T& value) {
    const auto of_parts = [](const auto&... part) {
        return (detail::heap_size<Depth - 1>(part) + ... + std::size_t{0});
    };
    constexpr bool is_pair = requires { value.first, value.second, std::tuple_size<T>::value; };
    if constexpr (Depth == 0 || std::is_trivially_copyable_v<T> ||
                  !(is_pair || is_standard_codec<codec<T>, T>)) {
        return 0;
    } else if constexpr (requires { codec<T>::heap_size(value); }) {
        return codec<T>::heap_size(value);
    } else if constexpr (std::same_as<T, std::string>) {
        return value.capacity() < 16 ? 0 : value.capacity() + 16;
    } else if constexpr (is_pair) {
        return of_parts(value.first, value.second);
    } else if constexpr (has_fields<T>) {
        return std::apply(of_parts, detail::tie_fields(value));
    } else if constexpr (requires { value.has_value(); }) {
        return value ? of_parts(*value) : 0;
    } else if constexpr (requires { value.valueless_by_exception(); }) {
        return std::visit(of_parts, value);
    } else if constexpr (requires { value.begin(); }) {
        // A tree's node and its index cost about this, and a vector has room to spare.
        constexpr std::size_t size = sizeof(typename T::value_type);
        constexpr std::size_t each = requires { typename T::key_type; } ? size + 80 : size * 3 / 2;
        std::size_t sampled = 0;
        std::size_t bytes = 0;
        for (auto item = value.begin(); item != value.end() && sampled < 4; ++item, ++sampled) {
            bytes += each + of_parts(*item);
        }
        return sampled == 0 ? 0 : bytes / sampled * value.size();
    } else {
        return std::apply(of_parts, value);
    }
}

}  // namespace tidegate::detail
