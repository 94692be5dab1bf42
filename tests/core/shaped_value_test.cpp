// Values that are read by their shapes alone.
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include <tidegate/core/shape.hpp>
#include <tidegate/core/shaped_value.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {
namespace by_shape {

struct printer {
    std::string operator()(const tidegate::shaped_value& value) const {
        return std::visit(*this, value.held);
    }
    std::string operator()(std::monostate /*nothing*/) const { return "none"; }
    std::string operator()(const std::string& text) const { return text; }
    std::string operator()(auto number) const { return std::to_string(number); }
    std::string operator()(const tidegate::shaped_value::list& items) const {
        std::string text = "[";
        for (const auto& each : items) text += (*this)(each) + ' ';
        return text + ']';
    }
    std::string operator()(const tidegate::shaped_value::fields& fields) const {
        std::string text = "{";
        for (const auto& [name, each] : fields) text += name + '=' + (*this)(each) + ' ';
        return text + '}';
    }
};

template <class T>
std::string shown(const T& value) {
    return printer{}(tidegate::read_by_shape(tidegate::shape_of<T>(), tidegate::encode(value)));
}

struct tree {
    std::string name;
    std::vector<tree> children{};
    TIDEGATE_FIELDS(name, children);
};

enum class colour : std::uint8_t { red, green };

TEST_CASE("a value can be read by its shape alone") {
    using namespace std::chrono_literals;
    CHECK(shown(tree{"a", {{"b"}}}) == "{name=a children=[{name=b children=[] } ] }");
    CHECK(shown(std::tuple(-3, UINT64_MAX, 1.5F, 0.25, true, colour::green)) ==
          "[-3 18446744073709551615 1.500000 0.250000 1 1 ]");
    CHECK(shown(std::map<std::string, std::optional<int>>{{"a", 1}, {"b", {}}}) ==
          "[[a 1 ] [b none ] ]");
    CHECK(shown(std::tuple(std::array{1, 2}, std::array<int, 0>{}, std::monostate{},
                           std::variant<int, std::string>("x"))) == "[[1 2 ] [] [] x ]");
    CHECK(shown(std::tuple(-2s, std::chrono::sys_seconds(7s), 2024y / 2 / 29)) ==
          "[-2 7 [2024 2 29 ] ]");
}

TEST_CASE("a value that its shape does not describe is refused") {
    const auto code = [](const char* shape, const std::string& bytes) {
        return test::code_thrown_by([&] { tidegate::read_by_shape(shape, bytes); });
    };
    for (const char* shape : {"opaque", "{codec<\"mine\">}", "", "list<", "pair<bool>"}) {
        CHECK(code(shape, "\x01") == tidegate::errc::incompatible);
    }
    CHECK(code("int32", "\x01\x01") == tidegate::errc::damaged);
    CHECK(code("list<bool>", "\x7f") == tidegate::errc::damaged);
    CHECK(code("{outer<1>}", "\x01") == tidegate::errc::damaged);
}

}  // namespace by_shape
}  // namespace
