#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core/shape.hpp>

#include "support/catch.hpp"

namespace {
namespace shapes {

using tidegate::can_read_shape;
using tidegate::shape_of;

template <class Stored, class Now>
bool reads() {
    return can_read_shape(shape_of<Stored>(), shape_of<Now>());
}

template <class Stored, class Now>
bool differ() {
    return !reads<Stored, Now>() && !reads<Now, Stored>();
}

template <class Stored, class Now>
bool only_forwards() {
    return reads<Stored, Now>() && !reads<Now, Stored>();
}

struct unnamed {
    int low = 1;
    int high = 2;
    static auto fields(auto& self) { return std::tie(self.low, self.high); }
};

struct named {
    int low = 1;
    int high = 2;
    TIDEGATE_FIELDS(low, high);
};

struct list_swapped {
    int low = 1;
    int high = 2;
    TIDEGATE_FIELDS(high, low);
};

struct members_swapped {
    int high = 0;
    int low = 0;
    TIDEGATE_FIELDS(low, high);
};

struct renamed {
    int least = 0;
    int high = 0;
    TIDEGATE_FIELDS(least, high);
};

struct renamed_in_code_only {
    int least = 0;
    int high = 0;
    static auto fields(auto& self) {
        return tidegate::named_fields<"low, high">(self.least, self.high);
    }
};

struct extended : named {
    int more = 0;
    TIDEGATE_FIELDS(low, high, more);
};

struct oddly_named {
    int value = 0;
    static auto fields(auto& self) { return tidegate::named_fields<"a: int8}">(self.value); }
};

template <class Number>
struct tree {
    Number value{};
    std::vector<tree> below;
    TIDEGATE_FIELDS(value, below);
};

/// A type for each codec below, which is `codec<with<Declaration>>`.
template <class Declaration>
struct with {};

struct nothing {};
struct nothing_either {};

template <class T>
struct as {
    using stored_as = T;
};

template <tidegate::detail::literal Text>
struct text {
    static constexpr std::string_view shape = Text.view();
};

struct computed {
    static std::string shape() { return "v" + std::to_string(1); }
};

struct chain {
    std::optional<with<as<chain>>> next;
    TIDEGATE_FIELDS(next);
};

struct derived_codec : tidegate::codec<named> {};
struct faithful_codec : tidegate::codec<named>, as<named> {};

enum level { low, high };
enum level_with_negative { unknown = -1, lower, higher };
enum class small : std::uint8_t {};
enum class large : std::uint16_t {};

}  // namespace shapes
}  // namespace

template <class Declaration>
struct tidegate::codec<shapes::with<Declaration>> : Declaration {
    static void encode(shapes::with<Declaration> /*value*/, byte_writer& /*out*/) {}
    static shapes::with<Declaration> decode(byte_reader& /*in*/) { return {}; }
};

namespace {
namespace shapes {

namespace chrono = std::chrono;

TEST_CASE("each kind of type has the documented shape") {
    CHECK(shape_of<std::tuple<bool, char, wchar_t, std::uint16_t, long long, float, double>>() ==
          "{bool, int8, int32, uint16, int64, float32, float64}");
    CHECK(shape_of<named>() == "{low: int32, high: int32}");
    CHECK(shape_of<unnamed>() == "{int32, int32}");
    CHECK(shape_of<std::vector<std::optional<small>>>() == "list<optional<enum<uint8>>>");
    CHECK(shape_of<std::map<std::string, std::set<int>>>() == "map<string, set<int32>>");
    CHECK(shape_of<std::variant<std::monostate, std::array<int, 3>>>() ==
          "variant<{}, array<int32, 3>>");
    CHECK(shape_of<chrono::minutes>() == "duration<int64, 60s>");
    CHECK(shape_of<chrono::sys_time<chrono::milliseconds>>() ==
          "time_point<system_clock, duration<int64, 1/1000s>>");
    CHECK(shape_of<chrono::local_seconds>() == "time_point<local_t, duration<int64, 1s>>");
    CHECK(shape_of<std::tuple<chrono::year, chrono::month, chrono::day, chrono::weekday,
                              chrono::year_month, chrono::year_month_day>>() ==
          "{year, month, day, weekday, year_month, year_month_day}");
    CHECK(shape_of<tree<int>>() == "{value: int32, below: list<outer<1>>}");
    CHECK(shape_of<chain>() == "{next: optional<codec<outer<2>>>}");
    CHECK(shape_of<with<nothing>>() == "opaque");
    CHECK(shape_of<with<as<int>>>() == "codec<int32>");
    CHECK(shape_of<with<text<"point v2">>>() == R"(codec<"point v2">)");
    CHECK(shape_of<with<computed>>() == R"(codec<"v1">)");
}

TEST_CASE("an integer may widen at any depth, and may not narrow or change its sign") {
    CHECK(only_forwards<std::int8_t, std::int16_t>());
    CHECK(only_forwards<std::uint32_t, std::uint64_t>());
    CHECK(only_forwards<std::map<short, std::optional<int>>, std::map<int, std::optional<long>>>());
    CHECK(only_forwards<small, large>());
    CHECK(only_forwards<chrono::duration<int>, chrono::seconds>());
    CHECK(only_forwards<tree<int>, tree<long>>());
    CHECK(differ<std::int64_t, std::uint64_t>());
    CHECK(differ<std::uint8_t, std::int64_t>());
    CHECK(differ<tree<int>, tree<unsigned>>());
}

TEST_CASE("a type whose bytes would mean something else has another shape") {
    CHECK(differ<float, double>());
    CHECK(differ<bool, std::uint8_t>());
    CHECK(differ<small, std::uint8_t>());
    CHECK(differ<level, level_with_negative>());
    CHECK(differ<int, std::optional<int>>());
    CHECK(differ<unnamed, extended>());
    CHECK(differ<std::array<int, 8>, std::array<int, 16>>());
    CHECK(differ<std::vector<int>, std::set<int>>());
    CHECK(differ<std::variant<int, float>, std::variant<float, int>>());
    CHECK(differ<chrono::seconds, chrono::milliseconds>());
    CHECK(differ<chrono::system_clock::time_point, chrono::steady_clock::time_point>());
    CHECK_FALSE(can_read_shape("{list<{bool, outer<1>}>}", "{list<{bool, outer<2>}>}"));
}

TEST_CASE("types with the same bytes and meaning have the same shape") {
    CHECK(shape_of<std::pair<int, int>>() == shape_of<unnamed>());
    CHECK(shape_of<std::unordered_map<int, int>>() == shape_of<std::map<int, int>>());
    CHECK(shape_of<std::unordered_set<int>>() == shape_of<std::set<int>>());
}

TEST_CASE("fields may gain names, which change no byte and then catch a swap") {
    CHECK(tidegate::encode(named{}) == tidegate::encode(unnamed{}));
    CHECK(only_forwards<std::vector<unnamed>, std::vector<named>>());
    CHECK(differ<named, list_swapped>());
    CHECK(differ<named, renamed>());
    CHECK(reads<named, renamed_in_code_only>());
}

TEST_CASE("members that change places under the same list keep their values") {
    CHECK(reads<named, members_swapped>());
    const auto read = tidegate::decode<members_swapped>(tidegate::encode(named{3, 4}));
    CHECK(std::pair(read.low, read.high) == std::pair(3, 4));
}

TEST_CASE("a user's codec is opaque until it declares a shape") {
    CHECK(reads<with<nothing>, with<nothing_either>>());
    CHECK(only_forwards<with<nothing>, with<text<"v1">>>());
    CHECK(only_forwards<with<nothing>, with<as<int>>>());
    CHECK(differ<with<nothing>, int>());
    CHECK(differ<with<text<"v1">>, with<text<"v2">>>());
    CHECK(reads<int, with<as<int>>>());
    CHECK(only_forwards<with<as<int>>, long>());
    CHECK(can_read_shape(shape_of<chain>(), "{next: optional<outer<1>>}"));
    CHECK(shape_of<named, derived_codec>() == "opaque");
    CHECK(shape_of<named, faithful_codec>() == "codec<{low: int32, high: int32}>");
}

TEST_CASE("a user's text is never taken for a shape's syntax") {
    CHECK(differ<with<text<"int32">>, int>());
    CHECK(differ<with<text<"int32">>, with<text<"int64">>>());
    using tricky = with<text<"a\">, \\\n">>;
    CHECK(shape_of<tricky>() == R"(codec<"a\x22>, \x5c\x0a">)");
    CHECK(only_forwards<std::pair<tricky, int>, std::pair<tricky, long>>());
    CHECK(shape_of<oddly_named>() == R"({"a: int8}": int32})");
    CHECK(only_forwards<std::tuple<int>, oddly_named>());
}

TEST_CASE("a text that is no shape can be read as no other") {
    const std::string whole = R"({a: codec<"x">, b: list<outer<1>>, c: int8})";
    const std::string wider = R"({a: codec<"x">, b: list<outer<1>>, c: int16})";
    CHECK(can_read_shape(whole, wider));
    for (std::size_t size = 0; size < whole.size(); ++size) {
        CHECK_FALSE(can_read_shape(whole.substr(0, size), wider));
    }
    for (const char* text : {"int8 ", "codec", "outer<1>", "{outer<0>}", "codec<outer<1>>"}) {
        CHECK_FALSE(can_read_shape(text, "int16"));
    }
    CHECK_FALSE(can_read_shape(std::string(1'000'000, '{'), "{}"));
}

}  // namespace shapes
}  // namespace
