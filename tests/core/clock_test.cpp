// The clock that tests move by hand.
#include <chrono>

#include <tidegate/core.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

using namespace std::chrono_literals;

static_assert(tidegate::clock_source<std::chrono::steady_clock>);
static_assert(tidegate::clock_source<tidegate::manual_clock>);
static_assert(!tidegate::clock_source<std::chrono::system_clock>);

TEST_CASE("a manual clock starts at zero and moves only forward, when told to", "[clock]") {
    tidegate::manual_clock clock;
    CHECK(clock.now() == tidegate::time_point());

    clock.advance(2s);
    clock.advance(5ms);
    CHECK(test::code_thrown_by([&] { clock.advance(-1ns); }) == tidegate::errc::invalid_argument);
    CHECK(clock.now() == tidegate::time_point(2005ms));
}
