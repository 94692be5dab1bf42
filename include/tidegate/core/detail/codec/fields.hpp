// The codec of a struct that lists its members.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tidegate/core/codec_base.hpp>
#include <tidegate/core/field_names.hpp>

namespace tidegate::detail {

template <class T>
concept has_fields = requires(T& value) { std::get<0>(T::fields(value)); };

template <class T>
concept has_field_names = requires(T& value) { decltype(T::fields(value))::names; };

/// A standard tuple of references to the listed members, for `std::apply`.
template <class T>
auto tie_fields(T& value) {
    if constexpr (has_field_names<T>) {
        return T::fields(value).without_names();
    } else {
        return T::fields(value);
    }
}

template <has_fields T>
using fields_of = decltype(detail::tie_fields(std::declval<T&>()));

template <has_fields T>
using field_indices = std::make_index_sequence<std::tuple_size_v<fields_of<T>>>;

template <has_fields T, std::size_t Index>
using field_type = std::remove_cvref_t<std::tuple_element_t<Index, fields_of<T>>>;

/// Empty if the fields have no names.
template <has_fields T>
constexpr std::string_view field_name(std::size_t index) {
    if constexpr (has_field_names<T>) {
        return name_at(decltype(T::fields(std::declval<T&>()))::names, index);
    }
    return {};
}

template <has_fields T, std::size_t Index>
void refuse_if_not_encodable() {
    using member = field_type<T, Index>;
    constexpr std::size_t length = field_name<T>(Index).size();
    if constexpr (!encodable<member> && length == 0) {
        numbered_member_needs_a_codec<T, Index + 1, member>{};
    } else if constexpr (!encodable<member>) {
        member_needs_a_codec<T, literal<length + 1>(field_name<T>(Index)), member>{};
    }
    static_assert(encodable<member>,
                  "tidegate: give the member's type TIDEGATE_FIELDS(a, b), or specialise "
                  "tidegate::codec for it.");
}

/// Only function bodies check the fields. As a constraint, the answer for a struct that holds a
/// list of itself would depend on itself.
template <has_fields T, class Indices = field_indices<T>>
struct field_check;

template <has_fields T, std::size_t... Index>
struct field_check<T, std::index_sequence<Index...>> {
    static constexpr bool passes = (encodable<field_type<T, Index>> && ...);

    /// Does not compile, and names the members at fault.
    static void refuse() { (refuse_if_not_encodable<T, Index>(), ...); }
};

template <has_fields T>
struct standard_codec<T> {
    static void encode(const T& value, byte_writer& out) {
        if constexpr (field_check<T>::passes) {
            std::apply([&]<class... F>(const F&... field) { (codec<F>{}.encode(field, out), ...); },
                       detail::tie_fields(value));
        } else {
            field_check<T>::refuse();
        }
    }
    static T decode(byte_reader& in) {
        T value{};
        if constexpr (field_check<T>::passes) {
            std::apply([&]<class... F>(F&... field) { ((field = codec<F>{}.decode(in)), ...); },
                       detail::tie_fields(value));
        } else {
            field_check<T>::refuse();
        }
        return value;
    }
};

}  // namespace tidegate::detail
