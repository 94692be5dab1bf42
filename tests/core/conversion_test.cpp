// Stored bytes become those of a changed type, or the change is refused.
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/core/detail/codec/conversion_planner.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {
namespace converting {

/// Only its codec knows its bytes.
struct blob {
    std::string text = "blob";
};

}  // namespace converting
}  // namespace

template <>
struct tidegate::codec<converting::blob> {
    static void encode(const converting::blob& value, byte_writer& out) {
        out.put_word(7);
        out.put_string(value.text);
    }
    static converting::blob decode(byte_reader& in) {
        in.get_word();
        return {std::string(in.get_string())};
    }
};

namespace {
namespace converting {

using Catch::Matchers::Contains;
using tidegate::encode;
using tidegate::upgrade;
using tidegate::detail::conversion_rules;
using upgrades = std::vector<tidegate::type_upgrade>;

template <class New>
tidegate::detail::conversion<> plan(const std::string& stored, const conversion_rules& rules = {}) {
    return tidegate::detail::conversion_planner<>::plan(
        stored, tidegate::detail::describe_type<New>(), rules, "it changed");
}

template <class Old, class New>
bool becomes(const Old& old, const New& expected, const conversion_rules& rules = {}) {
    const auto steps = plan<New>(tidegate::shape_of<Old>(), rules);
    const std::string bytes = steps(encode(old));
    return (steps.changes_bytes || bytes == encode(old)) &&
           encode(tidegate::decode<New>(bytes)) == encode(expected);
}

/// Empty if the change is allowed.
template <class New>
std::string refusal(const std::string& stored, const conversion_rules& rules = {}) {
    try {
        (void)plan<New>(stored, rules);
    } catch (const tidegate::error& failure) {
        if (failure.code() != tidegate::errc::incompatible) throw;
        return failure.what();
    }
    return {};
}

struct first {
    std::int16_t count = 0;
    std::string note;
    std::uint32_t size = 0;
    TIDEGATE_FIELDS(count, note, size);
};

struct second {
    std::int64_t size = 0;
    std::vector<double> weights{0.5, 2};
    std::int32_t count = 0;
    TIDEGATE_FIELDS(size, weights, count);
};

template <class Value>
struct tree {
    Value value{};
    std::vector<tree> children;  // with {}, g++ 12 crashes
    TIDEGATE_FIELDS(value, children);
};

template <class Value>
using nest = std::tuple<std::map<std::string, std::vector<Value>>, std::optional<Value>,
                        std::variant<std::monostate, Value>, std::array<Value, 2>, tree<Value>,
                        std::chrono::year_month_day, std::chrono::sys_seconds, float,
                        std::array<int, 0>, blob>;

template <class Value>
nest<Value> nested(const Value& a, const Value& b) {
    using namespace std::chrono;
    return {{{"x", {a, b}}, {"y", {}}},
            b,
            a,
            {b, a},
            {a, {{b, {{a, {}}}}, {b, {}}}},
            2024y / 2 / 29,
            sys_seconds(99s),
            1.5F,
            {},
            {"own"}};
}

struct cents {
    int amount = 0;
    TIDEGATE_FIELDS(amount);
};

struct euros {
    double euros = 0;
    TIDEGATE_FIELDS(euros);
};

struct same_shape_as_euros {
    double euros = 0;
    TIDEGATE_FIELDS(euros);
};

struct label {
    std::string text;
    TIDEGATE_FIELDS(text);
};

struct point {
    int x = 0;
    int y = 0;
    TIDEGATE_FIELDS(x, y);
    friend auto operator<=>(const point&, const point&) = default;
};

struct turned_point {
    int y = 0;
    int x = 0;
    TIDEGATE_FIELDS(y, x);
    friend auto operator<=>(const turned_point&, const turned_point&) = default;
};

struct with_blob {
    blob own;
    int added = 9;
    int x = 0;
    TIDEGATE_FIELDS(own, added, x);
};

tidegate::type_upgrade to_euros(std::string part = {}, double rate = 100) {
    return upgrade<cents>(std::move(part), [rate](cents old) { return euros{old.amount / rate}; });
}

TEST_CASE("fields are added, removed, reordered and widened at any depth", "[upgrade]") {
    CHECK(becomes(nested(first{-3, "a", UINT32_MAX}, first{4, "", 5}),
                  nested(second{.size = UINT32_MAX, .count = -3}, second{.size = 5, .count = 4})));
}

TEST_CASE("an added field gets its default, also beside a codec of the user's", "[upgrade]") {
    CHECK(plan<with_blob>("{x: int32}")(encode(4)) == encode(with_blob{{"blob"}, 9, 4}));
}

TEST_CASE("a change that leaves the bytes alone needs no rewriting", "[upgrade]") {
    CHECK_FALSE(plan<point>("{x: int8, y: int32}").changes_bytes);
    CHECK_FALSE(plan<point>("{int32, int32}").changes_bytes);
    CHECK_FALSE(plan<std::variant<int, label>>("variant<int32>").changes_bytes);
    CHECK(plan<point>("{y: int32, x: int32}").changes_bytes);
    CHECK(plan<point>("{x: int32, y: int32, z: int32}").changes_bytes);
    CHECK(plan<point>("{x: int32}").changes_bytes);
}

TEST_CASE("a field that may have been renamed is refused until it is dropped", "[upgrade]") {
    const std::string stored = "{x: int32, height: int32}";
    CHECK_THAT(refusal<point>(stored, {"map"}), Contains("height is gone and y is new") &&
                                                    Contains("named_fields") &&
                                                    Contains("\"map.height\""));
    CHECK_THAT(refusal<label>("{x: int32}"), Contains("kept none of its fields"));
    const std::vector<std::string> drop{"map.height"};
    CHECK(plan<point>(stored, {"map", {}, drop})(encode(point{1, 2})) == encode(point{1, 0}));
    CHECK_FALSE(refusal<point>(stored, {"other", {}, drop}).empty());
}

TEST_CASE("a return to a former shape may only reorder fields", "[upgrade]") {
    const conversion_rules back{.is_return = true};
    CHECK_THAT(refusal<point>("{x: int32, y: int32, z: int32}", back), Contains("roll-back"));
    CHECK_THAT(refusal<point>("{x: int32}", back), Contains("roll-back"));
    CHECK_THAT(refusal<point>("{x: int8, y: int32}", back), Contains("roll-back"));
    CHECK(becomes(turned_point{1, 2}, point{2, 1}, back));
}

TEST_CASE("the keys of sets and maps may change only if they stay distinct", "[upgrade]") {
    CHECK(becomes(std::set<point>{{1, 9}, {2, 3}}, std::set<turned_point>{{9, 1}, {3, 2}}));
    CHECK_THAT(refusal<std::set<point>>("set<{x: int32, y: int32, z: bool}>"),
               Contains("may become equal"));
    const upgrades all_alike{upgrade<std::string>([](const std::string&) { return point{}; })};
    CHECK_THROWS_WITH(
        becomes(std::set<std::string>{"a", "b"}, std::set<point>{}, {.upgrades = all_alike}),
        Contains("same key twice"));
}

TEST_CASE("a variant's alternatives are found by their shapes, or else by place", "[upgrade]") {
    using two = std::variant<int, std::string>;
    using three = std::variant<std::string, double, int>;
    CHECK(becomes(std::vector<two>{4, "a"}, std::vector<three>{4, "a"}));
    CHECK(becomes(two{4}, std::variant<std::string, int>{4}));
    CHECK(becomes(two{4}, std::variant<long, std::string>{4L}));
    CHECK_THAT(refusal<two>(tidegate::shape_of<three>()), Contains("lost alternatives"));
    CHECK_THAT(refusal<three>("variant<int8, string>"), Contains("gained and changed"));
}

TEST_CASE("any other change is refused with the parts that differ", "[upgrade]") {
    CHECK_THAT(refusal<point>("{x: int64, y: int32}"), Contains("turns int64 into int32"));
    CHECK_THAT(refusal<std::uint64_t>("int8"), Contains("turns int8 into uint64"));
    CHECK_THAT(refusal<int>("uint32"), Contains("No rule"));
    CHECK_THAT(refusal<point>("{int32}"), Contains("No rule"));
    CHECK_THAT(refusal<point>("{x: int32, y: string}"),
               Contains("string into int32 in the field y"));
    CHECK_THAT((refusal<std::pair<int, int>>("{x: int32, y: int32}")), Contains("No rule"));
    CHECK_THAT((refusal<std::array<int, 2>>("array<int32, 3>")), Contains("No rule"));
    CHECK_THAT(refusal<std::chrono::seconds>("duration<int64, 60s>"), Contains("No rule"));
    CHECK_THAT(refusal<blob>("codec<\"v1\">"), Contains("No rule"));
    CHECK_THAT(refusal<point>("{x: int32, y: int32, z: opaque}"), Contains("its own codec"));
    CHECK_THAT(refusal<point>("{x: "), Contains("not a shape"));
}

TEST_CASE("an upgrade serves its own two types at any depth, and nothing else", "[upgrade]") {
    const upgrades list{to_euros()};
    const conversion_rules rules{.upgrades = list};
    CHECK(becomes(nested(cents{150}, cents{25}), nested(euros{1.5}, euros{0.25}), rules));
    CHECK(becomes(std::pair(cents{150}, cents{25}), std::pair(euros{1.5}, cents{25}), rules));
    CHECK_FALSE(plan<euros>(tidegate::shape_of<euros>(), rules).changes_bytes);
    CHECK_FALSE(refusal<same_shape_as_euros>(tidegate::shape_of<cents>(), rules).empty());
    CHECK_THAT(refusal<euros>("{amount: int8}", rules),
               Contains("The upgrade from {amount: int32} to") && Contains("does not fit"));
}

TEST_CASE("upgrades follow one another, and one with a name goes first", "[upgrade]") {
    upgrades list{upgrade<euros>([](euros old) { return label{std::to_string(int(old.euros))}; }),
                  to_euros(), to_euros("cheap", 10)};
    CHECK(becomes(cents{300}, label{"3"}, {"other", list}));
    CHECK(becomes(cents{300}, label{"30"}, {"cheap", list}));
    list.push_back(to_euros());
    CHECK_THAT(refusal<euros>("{amount: int32}", {"other", list}), Contains("Two upgrades"));
}

TEST_CASE("stored bytes that do not fit their shape cannot overflow the stack", "[upgrade]") {
    const auto endless = plan<point>("{x: int32, y: int32, z: {outer<1>}}");
    CHECK_THROWS_WITH(endless(encode(point{})), Contains("nested more than"));
}

}  // namespace converting
}  // namespace
