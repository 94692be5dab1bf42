#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/order/watermark_valve.hpp>

#include "support/catch.hpp"

namespace valve {
namespace {

using tidegate::end_of_time;
using tidegate::event_time;
using tidegate::stream_status;
using tidegate::watermark_valve;

/// Plays steps such as "a25 b-idle b-active c-finished", and returns what came out.
std::string play(std::size_t inputs, const std::string& script) {
    const std::array<std::string, 3> statuses{"-active", "-idle", "-finished"};
    watermark_valve merged(inputs);
    std::istringstream steps(script);
    std::string said;
    for (std::string step; steps >> step;) {
        const auto input = static_cast<std::size_t>(step[0] - 'a');
        const std::string what = step.substr(1);
        const auto* named = std::ranges::find(statuses, what);
        const auto [time, status] =
            named != statuses.end()
                ? merged.on_status(input, static_cast<stream_status>(named - statuses.begin()))
                : merged.on_watermark(input, what == "-end" ? end_of_time : std::stoll(what));
        if (time) said += *time == end_of_time ? " end" : ' ' + std::to_string(*time);
        if (status) said += ' ' + statuses.at(static_cast<std::size_t>(*status)).substr(1);
    }
    return said.erase(0, 1);
}

/// The rule, by looking at every input.
event_time expected_watermark(const tidegate::valve_state& state, event_time before) {
    std::optional<event_time> lowest;
    event_time highest = before;
    bool all_finished = true;
    for (const auto [time, status] : state.inputs) {
        all_finished = all_finished && status == stream_status::finished;
        highest = std::max(highest, time);
        if (status == stream_status::active && time >= before) {
            lowest = std::min(time, lowest.value_or(time));
        }
    }
    return all_finished ? end_of_time : lowest.value_or(highest);
}

tidegate::valve_output take_random_step(watermark_valve& merged, std::mt19937 random) {
    const std::size_t input = random() % merged.size();
    const std::size_t choice = random() % 40;
    if (choice == 0) return merged.on_status(input, stream_status::finished);
    if (choice < 6) return merged.on_status(input, stream_status::idle);
    if (choice < 14) return merged.on_status(input, stream_status::active);
    const event_time base = std::clamp<event_time>(merged.watermark(), 0, 1'000'000);
    return merged.on_watermark(input, base - 5 + static_cast<event_time>(random() % 20));
}

TEST_CASE("a valve follows its slowest active input", "[valve]") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"a5 b7", ""},
        {"a5 b7 c6 a5 a4 a9 c8", "5 6 7"},
        {"a25 b10 c17 b-idle c-idle", "10 17 25"},
        {"a10 b5 c3 a-idle b-idle c-idle c-idle", "3 10 idle"},
        {"a-idle b-idle c-idle a7 b-active b4", "idle active 4"},
        // An input that comes back counts again once it has caught up.
        {"a10 b7 c3 c-idle c-active c5 c9 b12", "3 7 9"},
        {"a100 b50 c70 b-idle b-active b60 a-idle c-idle b-idle", "50 70 100 idle"},
        {"a100 b50 c70 b-idle b-active b60 a-idle c-idle a-active", "50 70 100"},
        {"a9 b5 c7 a-idle b-idle c-idle b-active b8 b11", "5 7 9 idle active 11"},
        // A finished input does not end time for those that are only idle.
        {"a5 b7 c9 a-end b-idle c-idle b-active b12", "5 7 9 idle active 12"},
        {"a5 b7 c9 a-finished a-active a6 b20 c30", "5 7 9 20"},
        {"a5 b7 c9 c-idle a-finished b-end c-finished c-idle", "5 7 9 idle end finished"},
    };
    for (const auto& [script, said] : cases) {
        CAPTURE(script);
        CHECK(play(3, script) == said);
    }
    CHECK(play(1, "a-3 a4 a-idle a-active a-end") == "-3 4 idle active end finished");
}

TEST_CASE("the order in which inputs go idle or finish does not change the watermark", "[valve]") {
    for (unsigned seed = 1; seed <= 300; ++seed) {
        std::mt19937 random(seed);
        watermark_valve start(5);
        for (int i = 0; i < 30; ++i) (void)take_random_step(start, std::mt19937(random()));
        std::vector<std::size_t> leaving{0, 1, 2, 3, 4};
        leaving.resize(2 + seed % 3);
        std::vector<tidegate::valve_state> ends;
        do {
            watermark_valve merged = start;
            for (const std::size_t input : leaving) {
                (void)merged.on_status(input,
                                       input == 1 ? stream_status::finished : stream_status::idle);
            }
            ends.push_back(merged.state());
        } while (std::ranges::next_permutation(leaving).found);
        CAPTURE(seed);
        REQUIRE(std::ranges::count(ends, ends[0]) == std::ssize(ends));
    }
}

TEST_CASE("a valve of any size keeps its rule, and a restored one goes on alike", "[valve]") {
    for (unsigned seed = 1; seed <= 40; ++seed) {
        std::mt19937 random(seed);
        watermark_valve merged(1 + seed % 13);
        for (int step = 0; step < 100; ++step) {
            const event_time before = merged.watermark();
            watermark_valve restored(
                tidegate::decode<tidegate::valve_state>(tidegate::encode(merged.state())));
            const std::mt19937 choices(random());
            const auto said = take_random_step(merged, choices);
            const auto slowest = merged.slowest_input();
            CAPTURE(seed, step);
            REQUIRE(said.watermark.value_or(before) == expected_watermark(merged.state(), before));
            REQUIRE(said == take_random_step(restored, choices));
            REQUIRE((!slowest || merged.state().inputs[*slowest].watermark == merged.watermark()));
        }
    }
}

TEST_CASE("a valve names the input that holds it back", "[valve]") {
    watermark_valve merged({.watermark = 3, .inputs = {{8}, {3}, {5}}});
    CHECK(merged.slowest_input() == 1U);
    for (const std::size_t input : {0U, 1U, 2U}) (void)merged.on_status(input, stream_status::idle);
    CHECK_FALSE(merged.slowest_input());
}

TEST_CASE("a valve refuses inputs and statuses that do not exist", "[valve]") {
    CHECK_THROWS_WITH(watermark_valve(0), Contains("number of inputs must be at least 1"));
    CHECK_THROWS_WITH(watermark_valve(2).on_watermark(2, 1), Contains("no input 2"));
    const tidegate::valve_input damaged{.status = static_cast<stream_status>(7)};
    CHECK_THROWS_WITH(watermark_valve({.inputs = {damaged}}), Contains("7 is not a stream_status"));
}

}  // namespace
}  // namespace valve
