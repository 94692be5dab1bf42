// An encoded key is known by its bytes alone, so equal keys must have the same bytes, and a key
// that equals nothing must have none.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include <tidegate/core/codec_base.hpp>
#include <tidegate/core/detail/codec/fields.hpp>
#include <tidegate/core/detail/codec/numbers.hpp>

namespace tidegate::detail {

template <class T>
concept always_equals_itself =
    (std::is_scalar_v<T> && !std::floating_point<T>) || std::same_as<T, std::string>;

/// Leaves out the likes of `std::filesystem::path`, whose items are paths again.
template <class T>
concept range_of_items = !std::same_as<typename T::value_type, T> &&
                         requires(const T& items) { items.begin() != items.end(); };

/// Asks each part of a key whether it equals itself. The standard containers are not asked
/// themselves: they claim to have == even if their items have none, and then fail to compile.
struct self_equality {
    template <class T>
    static bool holds(const T& value) {
        if constexpr (always_equals_itself<T>) {
            return true;
        } else if constexpr (requires { holds_for_parts(value); }) {
            return holds_for_parts(value);
        } else {
            if constexpr (has_fields<T>) {
                if (!holds(detail::tie_fields(value))) return false;
            }
            if constexpr (requires { static_cast<bool>(value == value); }) {
                return static_cast<bool>(value == value);
            }
            return true;
        }
    }

private:
    template <class T>
    static bool holds_for_parts(const std::optional<T>& value) {
        return !value || holds(*value);
    }

    template <class First, class Second>
    static bool holds_for_parts(const std::pair<First, Second>& value) {
        return holds(value.first) && holds(value.second);
    }

    template <class... Parts>
    static bool holds_for_parts(const std::tuple<Parts...>& value) {
        return std::apply([](const auto&... part) { return (holds(part) && ...); }, value);
    }

    template <class... Alternatives>
    static bool holds_for_parts(const std::variant<Alternatives...>& value) {
        return std::visit([](const auto& held) { return holds(held); }, value);
    }

    template <range_of_items Items>
    static bool holds_for_parts(const Items& items) {
        if constexpr (!always_equals_itself<typename Items::value_type>) {
            for (const auto& item : items) {
                if (!holds(item)) return false;
            }
        }
        return true;
    }
};

/// The standard codecs refuse a NaN that reaches a writer of keys. Asking the key as well finds a
/// NaN that a user's codec writes in its own way.
template <class Key, codec_for<Key> Codec>
void put_key(const Key& key, const Codec& codec, byte_writer& out) {
    codec.encode(key, out);
    if (!self_equality::holds(key)) raise_unequal_key();
}

}  // namespace tidegate::detail
