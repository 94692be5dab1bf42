// The codecs of the standard library's types, and what is special about keys.
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {
namespace types {

struct folder {
    std::map<std::string, folder> below;
    TIDEGATE_FIELDS(below);
};

/// It has no ==, so a check of keys must not compare containers of it.
struct reading {
    double value = 0;
    TIDEGATE_FIELDS(value);
};

/// Like SQL's NULL, an empty one equals nothing.
struct nullable {
    std::optional<int> value;
    TIDEGATE_FIELDS(value);
    bool operator==(const nullable& other) const { return value && value == other.value; }
};

/// Its codec writes the bits itself, and it has no default constructor.
struct raw_bits {
    explicit raw_bits(double given) : value(given) {}
    bool operator==(const raw_bits&) const = default;
    double value;
};

/// Its codec calls the library's.
struct wrapped {
    double value;
};

struct own_map_key {
    auto operator<=>(const own_map_key&) const = default;
};

struct map_with_more : std::map<int, int> {
    int more = 0;
};

template <class T>
struct own_codec {
    static void encode(const T& /*value*/, tidegate::byte_writer& out) { out.put_string("own"); }
    static T decode(tidegate::byte_reader& in) {
        in.get_string();
        return {};
    }
};

}  // namespace types
}  // namespace

template <>
struct tidegate::codec<types::raw_bits> {
    static void encode(types::raw_bits given, byte_writer& out) {
        out.put_word(std::bit_cast<std::uint64_t>(given.value));
    }
    static types::raw_bits decode(byte_reader& in) {
        return types::raw_bits(std::bit_cast<double>(in.get_word()));
    }
};

template <>
struct tidegate::codec<types::wrapped> {
    static void encode(types::wrapped given, byte_writer& out) {
        codec<double>::encode(given.value, out);
    }
    static types::wrapped decode(byte_reader& in) { return {codec<double>::decode(in)}; }
};

template <class Value>
struct tidegate::codec<std::map<types::own_map_key, Value>>
    : types::own_codec<std::map<types::own_map_key, Value>> {};

template <>
struct tidegate::codec<std::pair<types::reading, int>>
    : types::own_codec<std::pair<types::reading, int>> {};

namespace {
namespace types {

using namespace std::literals;
using tidegate::decode;
using tidegate::encode;
using tidegate::encode_key;

template <class T>
bool is_damaged(const std::string& bytes) {
    return test::code_thrown_by([&] { return decode<T>(bytes); }) == tidegate::errc::damaged;
}

/// Also whether the bytes give the value back, and none of their beginnings passes for a value.
template <class T>
bool is_stored_as(const T& value, const std::string& bytes) {
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        if (!is_damaged<T>(bytes.substr(0, size))) return false;
    }
    return encode(value) == bytes && decode<T>(bytes) == value;
}

template <class Key>
bool is_refused_as_key(const Key& key) {
    return test::code_thrown_by([&] { return encode_key(key); }) ==
           tidegate::errc::invalid_argument;
}

TEST_CASE("containers have the documented bytes") {
    CHECK(is_stored_as(std::map<int, bool>{{-1, true}, {2, false}}, "\2\1\1\4\0"s));
    CHECK(is_stored_as(std::unordered_map<int, bool>{{2, false}, {-1, true}}, "\2\1\1\4\0"s));
    CHECK(is_stored_as(std::set{-2, 1}, "\2\3\2"));
    CHECK(is_stored_as(std::unordered_set{-2, 1}, "\2\2\3"));
    CHECK(is_stored_as(std::pair{1, "a"s}, "\2\1a"));
    CHECK(is_stored_as(std::tuple{1, 2, std::tuple{}}, "\2\4\0"s));
    CHECK(is_stored_as(std::array{1, 2}, "\2\4"));
    CHECK(is_stored_as(std::array{raw_bits(2)}, "\0\0\0\0\0\0\0\x40"s));
    CHECK(is_stored_as(std::vector<std::array<int, 0>>(1), "\1\0"s));
    CHECK(is_stored_as(std::variant<std::monostate, int>{}, "\0\0"s));
    CHECK(is_stored_as(std::variant<int, int>{std::in_place_index<1>, 3}, "\1\6"));
}

TEST_CASE("floats, times and dates have the documented bytes") {
    CHECK(is_stored_as(-1.5F, "\0\0\xC0\xBF"s));
    CHECK(is_stored_as(-3ms, "\5"));
    CHECK(is_stored_as(std::chrono::sys_days{1970y / 1 / 3}, "\4"));
    CHECK(is_stored_as(2024y / 2 / 29, "\xD0\x1F\2\x1D"));
    CHECK(is_stored_as(std::chrono::Monday, "\1"));
}

TEST_CASE("bytes that no container could have written are damaged") {
    CHECK(is_damaged<std::set<int>>("\2\2\2"));
    CHECK(is_damaged<std::unordered_map<int, int>>("\2\2\4\2\6"));
    CHECK(is_damaged<std::unordered_set<int>>(encode(std::uint64_t{1} << 60U)));
    CHECK(is_damaged<std::variant<int, bool>>("\2\1"));
    CHECK(is_damaged<std::monostate>("\1"));
    CHECK(is_damaged<std::chrono::month>(encode(257U)));
    std::string deep;
    for (int level = 0; level < 100'000; ++level) deep += "\1\0"s;
    CHECK_THROWS_WITH(decode<folder>(deep + '\0'), Contains("at most 256 deep"));
}

TEST_CASE("a type that would lose something has no codec") {
    STATIC_REQUIRE_FALSE(tidegate::encodable<std::multimap<int, int>>);
    STATIC_REQUIRE_FALSE(tidegate::encodable<map_with_more>);
    STATIC_REQUIRE_FALSE(tidegate::encodable<std::set<long double>>);
    STATIC_REQUIRE_FALSE(tidegate::encodable<std::chrono::file_clock::time_point>);
}

TEST_CASE("a user's specialisation wins over the library's codec, in bytes and in shape") {
    using own_map = std::map<own_map_key, int>;
    CHECK(encode(std::vector<own_map>(1)) == "\1\3own");
    CHECK(tidegate::shape_of<std::vector<own_map>>() == "list<opaque>");
    CHECK(encode(std::pair<reading, int>{}) == "\3own");
    CHECK(tidegate::shape_of<std::pair<reading, int>>() == "opaque");
}

TEST_CASE("equal keys have the same bytes, whatever order their container keeps") {
    std::unordered_set<int> rising;
    std::unordered_set<int> falling(1000);
    for (int number = -100; number <= 100; ++number) {
        rising.insert(number);
        falling.insert(-number);
    }
    CHECK(encode(rising) == encode(falling));
    CHECK(encode_key(std::set<int>(rising.begin(), rising.end())) == encode_key(falling));
    CHECK(encode_key(std::set<int, std::greater<>>{-2, 1}) == encode_key(std::set{-2, 1}));
}

TEST_CASE("a key's zero loses its sign at any depth, and a value keeps its bits") {
    CHECK(encode_key(-0.0) == encode(0.0));
    CHECK(encode_key(std::unordered_set{-0.0F, 1.0F}) == encode_key(std::set{0.0F, 1.0F}));
    CHECK(encode_key(std::vector{wrapped{-0.0}}) == encode(std::vector{0.0}));
    CHECK(std::signbit(decode<double>(encode(-0.0))));
    CHECK(std::isnan(decode<float>(encode(std::nanf("")))));

    using limits = std::numeric_limits<float>;
    for (const float other : {-limits::denorm_min(), limits::infinity(), -limits::infinity()}) {
        CHECK(encode_key(other) == encode(other));
    }
}

TEST_CASE("a key that holds a NaN at any depth, or does not equal itself, is refused") {
    const double nan = std::nan("");
    CHECK(is_refused_as_key(-nan));
    CHECK(is_refused_as_key(std::chrono::duration<float>(std::nanf(""))));
    CHECK(is_refused_as_key(std::map<int, std::vector<reading>>{{1, {{nan}}}}));
    CHECK(is_refused_as_key(wrapped{nan}));
    using choice = std::variant<int, std::optional<raw_bits>>;
    CHECK(is_refused_as_key(std::tuple{1, std::vector{choice{raw_bits(nan)}}}));
    CHECK_FALSE(is_refused_as_key(std::tuple{1, std::vector{choice{raw_bits(1)}}}));
    CHECK(is_refused_as_key(nullable{}));
    CHECK_FALSE(is_refused_as_key(nullable{1}));
    CHECK_FALSE(is_refused_as_key(folder{{{"a", {}}}}));
}

}  // namespace types
}  // namespace
