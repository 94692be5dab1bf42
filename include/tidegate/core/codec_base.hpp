// A type that tidegate does not know, or that must be stored in another way, needs a codec of its
// own. Specialise `codec` for the type.
//
//     template <>
//     struct tidegate::codec<user_id> {
//         static void encode(user_id id, byte_writer& out) { out.put_number(id.number); }
//         static user_id decode(byte_reader& in) { return {in.get_number()}; }
//     };
#pragma once

#include <concepts>

#include <tidegate/core/byte_stream.hpp>

namespace tidegate {
namespace detail {

/// The library's codecs specialise this, and never `codec`, so that no specialisation of a user's
/// can be ambiguous with one of them.
template <class T>
struct standard_codec {};

}  // namespace detail

/// `decode` reads exactly what `encode` wrote, and throws if it cannot.
template <class C, class T>
concept codec_for = std::copy_constructible<C> &&
                    requires(const C& codec, const T& value, byte_writer& out, byte_reader& in) {
                        codec.encode(value, out);
                        { codec.decode(in) } -> std::same_as<T>;
                    };

/// The default codec. It knows numbers, enums, strings, `chrono` types, the usual containers, and a
/// struct that lists its members with `TIDEGATE_FIELDS`. docs/formats.md has the whole list.
///
/// Specialise it for any other type, or to store one of those in another way.
template <class T>
struct codec : detail::standard_codec<T> {};

template <class T>
concept encodable = codec_for<codec<T>, T>;

}  // namespace tidegate
