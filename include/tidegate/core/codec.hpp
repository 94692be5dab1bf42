// How a user's type becomes bytes that any later release, on any machine, can read.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/core/byte_stream.hpp>

namespace tidegate {
namespace detail {

/// Leaves out `__int128`, which the GNU dialects count as an integer.
template <class T>
concept stored_integer = std::integral<T> && sizeof(T) <= sizeof(std::uint64_t);

/// Whether `char` and `wchar_t` have a sign depends on the machine. Stored, they always have one.
template <class T>
concept stored_with_sign = std::is_signed_v<T> || std::same_as<T, char> || std::same_as<T, wchar_t>;

/// One level of lists within lists. A type that holds a list of itself would otherwise let a few
/// stored bytes overflow the stack.
class list_level {
public:
    list_level() noexcept { ++depth; }
    list_level(const list_level&) = delete;
    list_level& operator=(const list_level&) = delete;
    ~list_level() { --depth; }

    [[nodiscard]] bool is_too_deep() const noexcept { return level_ >= 256; }
    static constexpr const char* too_deep = "lists can be nested at most 256 deep";

private:
    static inline thread_local std::size_t depth = 0;
    std::size_t level_ = depth;
};

}  // namespace detail

/// `decode` reads exactly what `encode` wrote, and throws if it cannot.
template <class C, class T>
concept codec_for = std::copy_constructible<C> &&
                    requires(const C& codec, const T& value, byte_writer& out, byte_reader& in) {
                        codec.encode(value, out);
                        { codec.decode(in) } -> std::same_as<T>;
                    };

/// The default codec. It knows integers, enums, `double`, strings, optionals and vectors, and a
/// struct that lists its members:
///
///     static auto fields(auto& self) { return std::tie(self.name, self.count); }
///
/// Specialise it for any other type.
template <class T>
struct codec {};

template <class T>
concept encodable = codec_for<codec<T>, T>;

template <detail::stored_integer T>
struct codec<T> {
    static void encode(T value, byte_writer& out) { out.put_number(value); }
    static T decode(byte_reader& in) {
        return static_cast<T>(in.get_number(std::numeric_limits<T>::max()));
    }
};

/// The sign goes in the lowest bit, so that small negative numbers are short too.
template <detail::stored_integer T>
    requires detail::stored_with_sign<T>
struct codec<T> {
    static void encode(T given, byte_writer& out) {
        const auto value = std::int64_t{static_cast<std::make_signed_t<T>>(given)};
        out.put_number(static_cast<std::uint64_t>((value << 1) ^ (value >> 63)));
    }
    static T decode(byte_reader& in) {
        const auto bits = in.get_number(std::numeric_limits<std::make_unsigned_t<T>>::max());
        return static_cast<T>((bits >> 1U) ^ (0 - (bits & 1U)));
    }
};

template <class T>
    requires std::is_enum_v<T>
struct codec<T> {
    using number = std::underlying_type_t<T>;

    static void encode(T value, byte_writer& out) {
        codec<number>::encode(static_cast<number>(value), out);
    }
    static T decode(byte_reader& in) { return static_cast<T>(codec<number>::decode(in)); }
};

template <>
struct codec<double> {
    static void encode(double value, byte_writer& out) {
        out.put_word(std::bit_cast<std::uint64_t>(value));
    }
    static double decode(byte_reader& in) { return std::bit_cast<double>(in.get_word()); }
};

template <>
struct codec<std::string> {
    static void encode(std::string_view value, byte_writer& out) { out.put_string(value); }
    static std::string decode(byte_reader& in) { return std::string(in.get_string()); }
};

template <encodable T>
struct codec<std::optional<T>> {
    static void encode(const std::optional<T>& value, byte_writer& out) {
        out.put_number(value ? 1 : 0);
        if (value) codec<T>{}.encode(*value, out);
    }
    static std::optional<T> decode(byte_reader& in) {
        if (in.get_number(1) == 0) return std::nullopt;
        return codec<T>{}.decode(in);
    }
};

template <encodable T>
struct codec<std::vector<T>> {
    static void encode(const std::vector<T>& values, byte_writer& out) {
        const detail::list_level level;
        if (level.is_too_deep()) detail::raise(errc::invalid_argument, level.too_deep);
        out.put_number(values.size());
        const std::size_t start = out.bytes().size();
        for (const T& value : values) codec<T>{}.encode(value, out);
        if (out.bytes().size() - start < values.size()) {  // a reader would not believe the count
            detail::raise(errc::invalid_argument, "a list's codec must write a byte for each item");
        }
    }
    static std::vector<T> decode(byte_reader& in) {
        const detail::list_level level;
        if (level.is_too_deep()) in.fail(level.too_deep);
        std::vector<T> values;  // not reserved: the count is believed only as the items arrive
        for (auto left = in.get_count(); left > 0; --left) values.push_back(codec<T>{}.decode(in));
        return values;
    }
};

template <class T>
    requires requires(T& value) { std::get<0>(T::fields(value)); }
struct codec<T> {
    static void encode(const T& value, byte_writer& out) {
        std::apply([&]<encodable... F>(const F&... field) { (codec<F>{}.encode(field, out), ...); },
                   T::fields(value));
    }
    static T decode(byte_reader& in) {
        T value{};
        std::apply([&]<encodable... F>(F&... field) { ((field = codec<F>{}.decode(in)), ...); },
                   T::fields(value));
        return value;
    }
};

template <class T, codec_for<T> Codec = codec<T>>
std::string encode(const T& value, const Codec& codec = {}) {
    byte_writer out;
    codec.encode(value, out);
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
