// How a user's type becomes bytes that any later release, on any machine, can read.
//
//     struct visits {
//         std::string page;
//         std::map<std::chrono::sys_days, std::int64_t> by_day;
//         TIDEGATE_FIELDS(page, by_day);
//     };
//     const std::string bytes = tidegate::encode(visits{"/home", {}});
//     const visits again = tidegate::decode<visits>(bytes);
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/codec_base.hpp>
#include <tidegate/core/detail/codec/chrono.hpp>
#include <tidegate/core/detail/codec/fields.hpp>
#include <tidegate/core/detail/codec/keys.hpp>
#include <tidegate/core/detail/codec/lists.hpp>
#include <tidegate/core/detail/codec/numbers.hpp>
#include <tidegate/core/detail/codec/tuples.hpp>

namespace tidegate {

template <class T, codec_for<T> Codec = codec<T>>
std::string encode(const T& value, const Codec& codec = {}) {
    byte_writer out;
    codec.encode(value, out);
    return std::move(out).take();
}

/// The bytes by which `keyed_state` and `keyed_job` know a key. Equal keys, such as 0.0 and -0.0,
/// have the same. Throws `errc::invalid_argument` if the key holds a NaN or does not equal itself.
template <class Key, codec_for<Key> Codec = codec<Key>>
std::string encode_key(const Key& key, const Codec& codec = {}) {
    byte_writer out(encoding::key);
    detail::put_key(key, codec, out);
    return std::move(out).take();
}

/// Reads one value that fills what is left of `in`.
template <class T, codec_for<T> Codec = codec<T>>
T decode(byte_reader in, const Codec& codec = {}) {
    T value = codec.decode(in);
    in.expect_end();
    return value;
}

template <class T, codec_for<T> Codec = codec<T>>
T decode(std::string_view bytes, const Codec& codec = {}) {
    return tidegate::decode<T>(byte_reader(detail::text_as_bytes(bytes)), codec);
}

}  // namespace tidegate
