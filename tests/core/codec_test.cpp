#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <tidegate/core.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

using namespace std::string_literals;

namespace {

enum class shade : std::uint8_t { light, dark };

struct sample {
    std::uint32_t count = 0;
    std::int64_t change = 0;
    shade colour = shade::light;
    std::optional<double> weight;
    std::vector<std::string> names;

    static auto fields(auto& self) {
        return std::tie(self.count, self.change, self.colour, self.weight, self.names);
    }
    bool operator==(const sample&) const = default;
};

struct branch {
    std::vector<branch> below;

    static auto fields(auto& self) { return std::tie(self.below); }
};

struct no_bytes {};

template <tidegate::encodable T>
bool is_refused(const std::string& bytes) {
    return test::code_thrown_by([&] { return tidegate::decode<T>(bytes); }) ==
           tidegate::errc::damaged;
}

}  // namespace

template <>
struct tidegate::codec<no_bytes> {
    static void encode(no_bytes /*value*/, byte_writer& /*out*/) {}
    static no_bytes decode(byte_reader& /*in*/) { return {}; }
};

TEST_CASE("a value has the documented bytes, and no shorter or longer ones pass for it") {
    const sample value{300, -2, shade::dark, 1.0, {"", "a\0b"s}};
    const std::string bytes = "\xAC\x02\x03\x01\x01\0\0\0\0\0\0\xF0\x3F\x02\0\x03\x61\0\x62"s;
    CHECK(tidegate::encode(value) == bytes);
    CHECK(tidegate::decode<sample>(bytes) == value);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        CHECK(is_refused<sample>(bytes.substr(0, size)));
    }
    CHECK(is_refused<sample>(bytes + 'x'));
}

TEST_CASE("the ends of an integer's range survive, and a number beyond them is refused") {
    using limits = std::numeric_limits<std::int64_t>;
    for (const std::int64_t value : {limits::min(), std::int64_t{-1}, limits::max()}) {
        CHECK(tidegate::decode<std::int64_t>(tidegate::encode(value)) == value);
    }
    CHECK(tidegate::decode<std::int8_t>(tidegate::encode(-128)) == -128);
    CHECK(is_refused<std::int8_t>(tidegate::encode(128)));
    CHECK(is_refused<bool>("\x02"));
    CHECK(is_refused<std::uint64_t>(std::string(9, '\xFF') + '\x02'));
}

TEST_CASE("a length beyond the bytes that are there is refused with its offset") {
    const std::string huge = tidegate::encode(std::uint64_t{1} << 60U);
    CHECK_THROWS_WITH(tidegate::decode<std::string>(huge), Contains("at offset 9"));
    CHECK(is_refused<std::vector<sample>>(huge));
}

TEST_CASE("characters have the same bytes whether or not the machine gives them a sign") {
    CHECK(tidegate::encode(std::vector{'a', '\xFF'}) == "\x02\xC2\x01\x01");
    CHECK(tidegate::decode<char>("\x01") == '\xFF');
    CHECK(tidegate::encode(L'a') == "\xC2\x01");
}

TEST_CASE("lists nest 256 deep, and what could not be read back is not written") {
    const std::string deepest = std::string(255, '\x01') + '\0';
    CHECK(is_refused<branch>('\x01' + deepest));
    CHECK(is_refused<branch>(std::string(1'000'000, '\x01')));
    branch root;
    root.below.push_back(tidegate::decode<branch>(deepest));
    CHECK(tidegate::encode(root.below[0]) == deepest);
    CHECK_THROWS_WITH(tidegate::encode(root), Contains("at most 256 deep"));
    CHECK_THROWS_WITH(tidegate::encode(std::vector<no_bytes>(3)), Contains("a byte for each item"));
}
