#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/order/watermark_generator.hpp>

#include "support/catch.hpp"

namespace generator {
namespace {

using namespace std::chrono_literals;
using tidegate::end_of_time;
using tidegate::event_time;
using tidegate::start_of_time;
using tidegate::watermark_generator;

/// A time is far ahead from 111 on.
constexpr tidegate::watermark_options<> small{.lateness = 10ms, .max_jump = 100ms};

/// For each time: any stray that it showed up, whether it was late, and the watermark after it.
std::string play(const std::vector<event_time>& times) {
    watermark_generator marks{small};
    std::string said;
    for (const event_time time : times) {
        const auto [late, stray] = marks.on_record(time);
        if (!said.empty()) said += ", ";
        if (stray) said += "stray " + std::to_string(*stray) + " ";
        if (late) said += "late ";
        said += marks.watermark() == start_of_time ? "none" : std::to_string(marks.watermark());
    }
    return said;
}

TEST_CASE("a record is late only if it is more than the lateness behind", "[watermark_generator]") {
    CHECK(play({50, 60, 50, 49, 70}) == "none, 49, 49, late 49, 59");
}

TEST_CASE("a stray time is reported, and makes no record late", "[watermark_generator]") {
    CHECK(play({50, 60, 9000, 61, 62}) == "none, 49, 49, stray 9000 50, 51");
    CHECK(play({9000, 60, 61}) == "none, stray 9000 none, 50");
    CHECK(play({50, 9000, 60, 9000, 61}) == "none, 39, stray 9000 49, 49, stray 9000 50");
    CHECK(play({50, 9000, 5000, 60}) == "none, 39, stray 9000 39, stray 5000 49");
}

TEST_CASE("a jump moves the watermark once the next record confirms it", "[watermark_generator]") {
    CHECK(play({50, 60, 9000, 9001}) == "none, 49, 49, 8990");
    CHECK(play({1000, 2000, 3000}) == "none, 989, 1989");
}

TEST_CASE("a jump is more than max_jump plus the lateness", "[watermark_generator]") {
    CHECK(play({0, 0, 110}) == "none, -11, 99");
    CHECK(play({0, 0, 111}) == "none, -11, -11");
    CHECK(play({0, 0, 500, 390}) == "none, -11, -11, late 489");
    CHECK(play({0, 0, 500, 389}) == "none, -11, -11, stray 500 -11");
}

TEST_CASE("max_jump is 30 days in any unit", "[watermark_generator]") {
    constexpr event_time month = event_time{30} * 24 * 3600;
    watermark_generator<std::chrono::seconds> marks{{.lateness = 1min}};
    for (const event_time time : {event_time{0}, month + 60, 2 * month + 121})
        marks.on_record(time);
    CHECK(marks.watermark() == month - 1);
    CHECK(tidegate::watermark_options<>{}.max_jump == 30 * 24h);
}

TEST_CASE("without strays, the same records are late as behind the highest time",
          "[watermark_generator]") {
    std::mt19937 random{7};
    watermark_generator marks{small};
    event_time now = 0;
    event_time highest = -1000;
    for (int record = 0; record < 2000; ++record) {
        now += static_cast<event_time>(random() % (random() % 5 == 0 ? 1000 : 10));
        const event_time time = now - static_cast<event_time>(random() % 111);
        REQUIRE(marks.on_record(time) == tidegate::time_verdict{.late = time < highest - 10});
        highest = std::max(highest, time);
    }
}

TEST_CASE("a restored generator goes on as the saved one would", "[watermark_generator]") {
    watermark_generator whole{small};
    std::string saved = tidegate::encode(whole.state());
    for (const event_time time : {9000, 50, 60, 9000, 40, 700, 650, 701}) {
        watermark_generator restored{small, tidegate::decode<tidegate::generator_state>(saved)};
        CHECK(restored.on_record(time) == whole.on_record(time));
        CHECK(restored.state() == whole.state());
        saved = tidegate::encode(restored.state());
    }

    watermark_generator more_patient{{.lateness = 1h}, whole.state()};
    more_patient.on_record(702);
    CHECK(more_patient.watermark() == 690);
}

TEST_CASE("no time or option overflows a generator", "[watermark_generator]") {
    watermark_generator prompt{{.lateness = 0ms}};
    prompt.on_record(end_of_time);
    CHECK(prompt.on_record(start_of_time).stray == end_of_time);
    prompt.on_record(end_of_time);
    CHECK(prompt.watermark() == start_of_time);
    CHECK_FALSE(prompt.on_record(end_of_time).late);
    CHECK(prompt.watermark() == end_of_time - 1);

    constexpr auto longest = std::chrono::milliseconds::max();
    watermark_generator patient{{.lateness = longest, .max_jump = longest}};
    for (const event_time time : {-5, -2, -1}) patient.on_record(time);
    CHECK(patient.watermark() == start_of_time);
    patient.on_record(end_of_time);
    CHECK(patient.watermark() == -1);
}

TEST_CASE("a negative lateness or max_jump is refused", "[watermark_generator]") {
    CHECK_THROWS_WITH(watermark_generator<>({.lateness = -1ms}), Contains("must not be negative"));
    CHECK_THROWS_WITH(watermark_generator<>({.max_jump = -1ms}), Contains("must not be negative"));
}

}  // namespace
}  // namespace generator
