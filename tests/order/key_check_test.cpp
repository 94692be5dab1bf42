// A key that could never be found again is refused before anything runs.
#include <array>
#include <chrono>
#include <complex>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

template <class Equal>
bool is_refused(const auto& key) {
    return code_thrown_by([&] { tidegate::detail::check_key(key, Equal{}, false); }) ==
           errc::invalid_argument;
}

struct all_equal {
    bool operator()(const auto& /*a*/, const auto& /*b*/) const { return true; }
};

struct reading {
    double celsius;
    bool operator==(const reading&) const = default;
};

}  // namespace

TEST_CASE_METHOD(stage, "every call that takes a key refuses a NaN", "[runner]") {
    using runner_type = tidegate::keyed_runner<double, tidegate::with_event_timers<>>;
    runner_type runner{main};
    runner.on_timer([](runner_type::context&, tidegate::event_time) {});
    const auto refuses = [](auto call) { return code_thrown_by(call) == errc::invalid_argument; };
    CHECK(refuses([&] { runner.restore_timer(no_number, 1); }));
    CHECK(refuses([&] { runner.submit(no_number, quick("bad")); }));
    CHECK(refuses([&] { return runner.try_submit(no_number, quick("bad")); }));
    CHECK(refuses([&] { return runner.async_submit(no_number, quick("bad")); }));
    CHECK(refuses([&] { return runner.ready(no_number); }));
    runner.submit(std::numeric_limits<double>::infinity(), [&](runner_type::context& task) {
        CHECK(refuses([&] { task.derive(no_number, quick("bad")); }));
        log.emplace_back("good");
    });
    runner.drain().get();
    CHECK(log == names{"good"});
}

TEST_CASE("a NaN is found inside a key, whatever the key's equality says", "[runner]") {
    const bool is_nan = GENERATE(true, false);
    const double number = is_nan ? no_number : 1.5;
    CHECK(is_refused<all_equal>(static_cast<float>(number)) == is_nan);
    CHECK(is_refused<all_equal>(std::pair(std::string("a"), number)) == is_nan);
    CHECK(is_refused<all_equal>(std::tuple(1, std::optional(number))) == is_nan);
    CHECK(is_refused<all_equal>(std::vector{std::array{0.0, number}}) == is_nan);
    CHECK(is_refused<all_equal>(std::map<int, double>{{1, number}}) == is_nan);
    CHECK(is_refused<all_equal>(std::variant<int, double>(number)) == is_nan);
    CHECK(is_refused<all_equal>(std::chrono::duration<double>(number)) == is_nan);
    CHECK(is_refused<std::equal_to<>>(reading{number}) == is_nan);
    CHECK(is_refused<std::equal_to<>>(std::complex(0.0, number)) == is_nan);
    CHECK(!is_refused<std::equal_to<>>(std::filesystem::path("a/b")));
    CHECK(!is_refused<std::equal_to<>>(std::optional<double>()));
}
