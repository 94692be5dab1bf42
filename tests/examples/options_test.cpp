// The command line of a windowed aggregation.
#include "support/options.hpp"

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "support/catch.hpp"

using namespace std::chrono_literals;

namespace {

using arguments = std::vector<const char*>;

arguments with_columns(const arguments& rest) {
    arguments all{"program", "--input", "-", "--key", "k", "--time", "t", "--value", "v"};
    for (const char* argument : rest) all.push_back(argument);
    return all;
}

support::window_options parse(const arguments& rest) {
    const arguments all = with_columns(rest);
    return support::parse_window_options(static_cast<int>(all.size()), all.data());
}

}  // namespace

TEST_CASE("the optional flags have defaults", "[options]") {
    const auto options = parse({"--window", "2d"});
    CHECK(options.input == "-");
    CHECK(options.columns.key + options.columns.time + options.columns.value == "ktv");
    CHECK(options.window == 48h);
    CHECK(options.lateness == 0ms);
    CHECK(options.state_latency == 0ms);
    CHECK_FALSE(options.parallel_epochs);
    CHECK(options.max_in_flight == 6000);
    CHECK(options.max_jump == 30 * 24h);
    CHECK(options.formats.times.name() == "auto");
    CHECK_FALSE(options.raw_keys);
}

TEST_CASE("every flag reaches its option, and numbers are decimal", "[options]") {
    const auto options = parse({"--window=010s", "--lateness", "30m", "--state-latency", "1ms",
                                "--epochs", "parallel", "--max-in-flight", "010"});
    CHECK(options.window == 10s);
    CHECK(options.lateness == 30min);
    CHECK(options.state_latency == 1ms);
    CHECK(options.parallel_epochs);
    CHECK(options.max_in_flight == 10);
}

TEST_CASE("a bad command line names the flag and the problem", "[options]") {
    const auto [rest, message] = GENERATE(table<arguments, std::string>({
        {arguments{}, "--window is required"},
        {arguments{"--window=0s"}, R"(--window: "0s" is too short; the least is 1ms)"},
        {arguments{"--window=60"}, R"(--window: "60" is not a duration)"},
        {arguments{"--window=1.5h"}, R"(--window: "1.5h" is not a duration)"},
        {arguments{"--window=h"}, R"(--window: "h" is not a duration)"},
        {arguments{"--window=9999999999999999d"}, "is too long; the most is 1000000000d"},
        {arguments{"--window=99999999999999999999ms"}, "is too long"},
        {arguments{"--window=1h", "--lateness=-1s"}, R"(--lateness: "-1s" is not a duration)"},
        {arguments{"--window=1h", "--state-latency=25h"}, "is too long; the most is 1d"},
        {arguments{"--window=1h", "--max-in-flight=0"}, R"("0" is not a whole number of at least)"},
        {arguments{"--window=1h", "--max-in-flight=-1"}, R"("-1" is not a whole number)"},
        {arguments{"--window=1h", "--max-in-flight=99999999999999999999"}, "is too large"},
        {arguments{"--window=1h", "--epochs=both"}, R"("both" is neither serial nor parallel)"},
        {arguments{"--window=1h", "--time-format=dd/mm/yyyy"}, "is not auto, epoch-s"},
        {arguments{"--window=1h", "--time-format=%d/%M/%Y"}, "needs a year (%Y or %y) and a month"},
        {arguments{"--window=1h", "--time-format=%F %H:%M %p"}, "needs both %I and %p"},
        {arguments{"--window=1h", "--time-format=%F %T %Z"}, "has an unknown directive"},
        {arguments{"--window=1h", "--time-format=%F %"}, "has an unknown directive"},
        {arguments{"--window=1h", "--decimal-mark=."}, "is not auto, point or comma"},
        {arguments{"--window=1h", "--window=2h"}, "--window"},
        {arguments{"--window=1h", "--colour"}, "--colour"},
    }));
    CHECK_THROWS_WITH(parse(rest), Contains(message));
}

TEST_CASE("--help lists the flags and is not a failure", "[options]") {
    CHECK_THROWS_AS(parse({"--help"}), support::help_requested);
    CHECK_THROWS_WITH(parse({"--help"}), Contains("--lateness DURATION"));
}

TEST_CASE("another program can add flags to the same set", "[options]") {
    support::window_options options;
    std::size_t subtasks = 1;
    support::command_line flags{"Another example"};
    support::add_window_flags(flags, options);
    flags.add_count({"--subtasks", "N", "How many"}, subtasks);

    const arguments all = with_columns({"--subtasks", "4", "--window", "1h"});
    flags.parse(static_cast<int>(all.size()), all.data());
    CHECK(subtasks == 4);
    CHECK(options.window == 1h);
}
