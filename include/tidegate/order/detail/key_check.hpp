// Refuses the keys that a table could never find again, whose tasks would therefore overlap.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>

#include <tidegate/core/error.hpp>

namespace tidegate::detail {

template <class T>
inline constexpr bool is_variant = false;
template <class... Alternatives>
inline constexpr bool is_variant<std::variant<Alternatives...>> = true;

template <class T>
concept container_of_others = requires(const T& whole) {
    whole.begin(), whole.end();
    requires !std::same_as<typename T::value_type, T>;
};

template <class T>
concept tuple_of_parts = requires(const T& whole) {
    std::tuple_size<T>::value;
    std::get<0>(whole);
};

/// Looks into the standard library's composite types. A user's own type is judged by its `==`.
template <class T>
bool holds_nan(const T& value) {
    const auto any_part = [](const auto&... parts) { return (holds_nan(parts) || ...); };
    if constexpr (std::floating_point<T>) {
        return __builtin_isnan(value);  // <cmath> is slow to compile
    } else if constexpr (container_of_others<T>) {
        if constexpr (!std::integral<typename T::value_type>) {
            for (const auto& part : value) {
                if (holds_nan(part)) return true;
            }
        }
        return false;
    } else if constexpr (tuple_of_parts<T>) {
        return std::apply(any_part, value);
    } else if constexpr (is_variant<T>) {
        return std::visit(any_part, value);
    } else if constexpr (requires {
                             requires std::same_as<T, std::optional<typename T::value_type>>;
                         }) {
        return value && holds_nan(*value);
    } else if constexpr (requires {
                             typename T::period;
                             value.count();
                         }) {
        return holds_nan(value.count());
    } else if constexpr (requires { value.time_since_epoch(); }) {
        return holds_nan(value.time_since_epoch());
    } else {
        return false;
    }
}

/// The usual keys cost no comparison.
template <class Key, class Equal>
concept needs_no_key_check =
    std::same_as<Equal, std::equal_to<>> &&
    (std::integral<Key> || std::same_as<Key, std::string> || std::same_as<Key, std::string_view>);

/// `was_found` says that the key equals one in a table, which spares comparing it with itself.
template <class Key, class Equal>
[[gnu::always_inline]] inline void check_key(const Key& key, const Equal& equal, bool was_found) {
    if constexpr (!needs_no_key_check<Key, Equal>) {
        if (holds_nan(key) || !(was_found || equal(key, key))) [[unlikely]] {
            raise(
                errc::invalid_argument,
                "this key holds a NaN or does not equal itself, so its tasks could not be kept in "
                "order; give such records a key that stands for \"none\", or leave them out");
        }
    }
}

}  // namespace tidegate::detail
