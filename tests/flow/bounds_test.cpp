// Checkpoints keep coming, and they and the cache stay as small as what is alive.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/future/sleep.hpp>

#include "flow/one_thread.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

TEST_CASE("a barrier gets between timers that wait, though later records have begun", "[flow]") {
    const int other_key = GENERATE(0, 1);
    const auto barriers =
        GENERATE(tidegate::barrier_kind::aligned, tidegate::barrier_kind::unaligned);
    test::one_thread site;
    const tidegate::memory_sink<int> rows;
    int calls = 0;
    // Key 0 ticks from its record to time 200, and each tick takes 50 ms.
    const auto tick = [&](auto& at, tidegate::event_time time) -> tidegate::lazy<void> {
        ++calls;
        co_await tidegate::sleep_for(at.get_executor(), std::chrono::milliseconds(50));
        at.emit(static_cast<int>(time));
        if (time < 200) at.set_timer(time + 1);
    };
    const auto start = [&](tidegate::dataflow& flow, std::size_t subtasks) {
        test::read_all<int>(flow, {0, 1000, 1001, 1002, 1003})
            .event_time([](int time) { return time; }, 0, tidegate::drop_late)
            .key_by([=](int time) { return time == 0 ? 0 : other_key; })
            .process<int>(
                "ticks",
                [](auto& at, int time) { time == 0 ? (void)at.set_timer(1) : at.emit(time); }, tick)
            .write("rows", rows);
        site.start(flow, {.subtasks = subtasks, .barriers = barriers});
    };
    {
        tidegate::dataflow flow;
        start(flow, 1);
        site.pass(std::chrono::seconds(5));
        CHECK(rows.rows().size() > 60);
        flow.cancel();
        CHECK(test::code_thrown_by([&] { return site.finish(); }) == tidegate::errc::cancelled);
    }
    tidegate::dataflow flow;
    start(flow, 2);
    site.finish();
    // Record 1000 is what moves the watermark, so it comes before the ticks.
    std::vector<int> expected(201);
    std::iota(expected.begin(), expected.end(), 0);
    expected[0] = 1000;
    expected.insert(expected.end(), {1001, 1002, 1003});
    CHECK(rows.rows() == expected);
    CHECK(calls < 240);
}

TEST_CASE("a checkpoint holds each timer once, in whatever order the timers were set", "[flow]") {
    const auto size_of_checkpoint = [](int step) {
        const test::live_source<int> source;
        for (int number = 0; number < 300; ++number) source.push(10'000 + step * number);
        test::one_thread site;
        tidegate::dataflow flow;
        flow.read("times", source)
            .key_by([](int) { return 0; })
            .process<int, void>(
                "alarms", [](auto& at, int time) { at.set_timer(time); },
                [](auto&, tidegate::event_time) {});
        site.start(flow);
        flow.close();
        site.finish();
        return std::ranges::max(site.files.list("job"), {}, &tidegate::file_info::size).size;
    };
    CHECK(size_of_checkpoint(-1) == size_of_checkpoint(1));
}

TEST_CASE("a job whose workers close frees its functions, with calls still queued", "[flow]") {
    const test::unread_failures ignored;
    const auto captured = std::make_shared<int>();
    {
        tidegate::manual_executor workers;
        test::one_thread site;
        tidegate::dataflow flow;
        test::read_all<int>(flow, {1, 1})
            .key_by([](int key) { return key; })
            .process<int, void>("slow", [captured](auto& at, int) {
                return tidegate::sleep_for(at.get_executor(), std::chrono::seconds(1));
            });
        const auto here = site.loop.get_executor();
        site.outcome = flow.run({here, workers.get_executor(), here, site.files, "job"});
        while (site.loop.poll() + workers.poll() != 0) continue;
        workers.cancel();
        CHECK(test::code_thrown_by([&] { return site.finish(); }) ==
              tidegate::errc::executor_closed);
    }
    CHECK(captured.use_count() == 1);
}

TEST_CASE("a time that does not fit is refused, and is not taken for a late one", "[flow]") {
    tidegate::dataflow flow;
    test::read_all<std::uint64_t>(flow, {5, 6, UINT64_MAX})
        .event_time([](std::uint64_t time) { return time; }, 0, tidegate::drop_late)
        .discard();
    CHECK_THROWS_WITH(test::one_thread().run(flow),
                      Contains("record 3") && Contains("does not fit"));
}
