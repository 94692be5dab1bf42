// Stored bytes do not say what type they had, so a changed program would misread them. A shape is a
// text to store beside them, and to compare before they are read. docs/formats.md gives its syntax.
//
//     const std::string stored = tidegate::shape_of<visits>();  // {name: string, count: int32}
//     ...
//     if (!tidegate::can_read_shape(stored, tidegate::shape_of<visits>())) refuse();
#pragma once

#include <string>
#include <string_view>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/codec/shape_comparison.hpp>
#include <tidegate/core/detail/codec/shape_writer.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate {

/// How `Codec` stores a `T`, such as `{count: int64, name: string}`. The text is a stored format.
///
/// A user's codec is `opaque` unless it has one of these members:
///
///     using stored_as = std::int64_t;                        // it writes that type's bytes
///     static constexpr std::string_view shape = "point v2";  // or a static function shape()
template <class T, class Codec = codec<T>>
std::string shape_of() {
    static_assert(codec_for<Codec, T>,
                  "tidegate::shape_of: T needs a codec. Give a struct TIDEGATE_FIELDS(a, b), or "
                  "specialise tidegate::codec.");
    if constexpr (codec_for<Codec, T>) {
        detail::type_notes unused;
        return detail::shape_writer<>::of<T, Codec>(unused);
    }
    return {};
}

/// Whether a program whose type has the shape `now` may read what was stored with the shape
/// `stored`. The shapes must be the same, except that an integer may have widened, fields may have
/// gained names, and an opaque codec may have declared a shape. A text that is no shape is the same
/// only as itself.
template <class = detail::on_use>
[[nodiscard]] inline bool can_read_shape(std::string_view stored, std::string_view now) {
    return stored == now || detail::shape_comparison<>(stored, now).can_read();
}

}  // namespace tidegate
