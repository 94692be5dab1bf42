// Whatever a user's callable returns is waited for, and a failure in it stops the commit.
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

tidegate::result<void> disk_full() { return tidegate::result<void>(test::failure("disk full")); }

tidegate::future<int> same_number(int n, const std::stop_token& /*stop*/) {
    return tidegate::make_ready_future(n);
}

struct coroutine_observer : tidegate::no_epoch_observer {
    static tidegate::lazy<void> on_finished(tidegate::epoch_id id) noexcept;
};
static_assert(!tidegate::epoch_observer<coroutine_observer>);

struct function_action_policy : tidegate::default_epoch_policy {
    using action = std::function<void()>;
};

}  // namespace

TEST_CASE_METHOD(stage, "a failed result fails its task's epoch", "[returned work]") {
    tidegate::keyed_runner<int> runner{main};
    runner.submit(1, slow("first"));
    SECTION("returned at once") { runner.submit(1, disk_full); }
    SECTION("inside a future") {
        runner.submit(1, [&] { return tidegate::async(main.get_executor(), disk_full); });
    }
    SECTION("from an action") { runner.on_non_record(parallel, disk_full); }
    runner.on_non_record(parallel, quick("commit"));
    finish("first");
    CHECK_THROWS_WITH(runner.drain().get(), "disk full");
    CHECK(log == names{"first"});
}

TEST_CASE_METHOD(stage, "submit_with_result gives what is in a result", "[returned work]") {
    tidegate::keyed_runner<int> runner{main};
    const auto parse = [&](const char* text) {
        return runner.submit_with_result(
            1, [text] { return tidegate::result<int>::of([&] { return std::stoi(text); }); });
    };
    CHECK(parse("7").get() == 7);
    CHECK_THROWS(parse("seven").get());
    CHECK(runner.status().gate == tidegate::admission::failed);
}

TEST_CASE_METHOD(stage, "a shared_future holds its task's key", "[returned work]") {
    tidegate::keyed_runner<int> runner{main};
    tidegate::promise<std::unique_ptr<int>> load;
    const tidegate::shared_future loaded{load.get_future()};
    runner.submit(1, [&] { return loaded; });
    runner.submit(1, quick("next"));
    runner.on_non_record(parallel, quick("commit"));
    main.poll();
    CHECK(log.empty());

    SECTION("until its value comes") {
        load.set_value(nullptr);
        main.poll();
        CHECK(log == names{"next", "commit"});
    }
    SECTION("and its failure stops the runner") {
        load.set_exception(test::failure("lost"));
        main.poll();
        CHECK_THROWS_WITH(runner.drain().get(), "lost");
        CHECK(log.empty());
    }
}

TEST_CASE_METHOD(stage, "a failed result from a timer's visitor is thrown", "[returned work]") {
    using timed = tidegate::keyed_runner<int, tidegate::with_event_timers<>>;
    timed runner{main};
    runner.on_timer([](timed::context&, tidegate::event_time) { return disk_full(); });
    runner.restore_timer(1, 5);
    CHECK_THROWS_WITH(runner.for_each_timer([](int, tidegate::event_time) { return disk_full(); }),
                      "disk full");
    runner.on_watermark(parallel, 5, quick("commit"));
    CHECK_THROWS_WITH(runner.drain().get(), "disk full");
    CHECK(log.empty());
}

TEMPLATE_TEST_CASE("a failed result from an epoch_manager's action fails its epoch",
                   "[returned work]", tidegate::default_epoch_policy, function_action_policy) {
    tidegate::epoch_manager<TestType> epochs;
    bool committed = false;
    epochs.on_non_record(
        parallel, [&] { committed = true; }, disk_full);
    CHECK(tidegate::describe(epochs.failure()) == "disk full");
    CHECK(!committed);
}

TEST_CASE_METHOD(stage, "a batcher waits for a back end that is a coroutine", "[returned work]") {
    tidegate::batcher<int, int> doubles{
        main, [&](tidegate::batch<int, int> calls) -> tidegate::lazy<void> {
            auto stored = begin("store");
            co_await std::move(stored);
            for (auto& call : calls) call.reply(2 * call.request);
        }};
    auto answer = doubles.submit(4);
    main.poll();
    CHECK(!answer.is_ready());
    finish("store");
    CHECK(take_value(answer) == 8);

    tidegate::batcher<int, int> broken{main, [](tidegate::batch<int, int>) { return disk_full(); }};
    answer = broken.submit(4);
    main.poll();
    CHECK_THROWS_WITH(take_value(answer), "disk full");
}

TEST_CASE_METHOD(stage, "a map waits for each emit and each watermark's action",
                 "[returned work]") {
    std::optional<tidegate::async_map<int, int>> map;
    map.emplace(main, same_number, [&](const int& n) -> tidegate::lazy<void> {
        auto written = begin("write " + std::to_string(n));
        co_await std::move(written);
        log.push_back("wrote " + std::to_string(n));
    });
    map->submit(1);
    map->submit(2);
    map->on_watermark(slow("watermark"));
    map->submit(3);
    auto drained = map->drain();
    main.poll();
    CHECK(log == names{"write 1"});
    CHECK(map->unemitted().size() == 3);

    SECTION("in order") {
        for (const char* step : {"write 1", "write 2", "watermark", "write 3"}) {
            CHECK(log.back() == step);
            CHECK(!drained.is_ready());
            finish(step);
        }
        take_value(drained);
        CHECK(log ==
              names{"write 1", "wrote 1", "write 2", "wrote 2", "watermark", "write 3", "wrote 3"});
    }
    SECTION("and stops if an emit fails") {
        fail("write 1");
        CHECK_THROWS_WITH(take_value(drained), "write 1");
        CHECK(log == names{"write 1"});
    }
    SECTION("and stops if the action fails") {
        finish("write 1");
        finish("write 2");
        fail("watermark");
        CHECK_THROWS_WITH(take_value(drained), "watermark");
        CHECK(log.back() == "watermark");
    }
    SECTION("even once the map is destroyed") {
        map.reset();
        finish("write 1");
        CHECK(take_code(drained) == errc::cancelled);
        CHECK(log == names{"write 1", "wrote 1"});
    }
    SECTION("unless the executor closes") {
        main.close();
        finish("write 1");
        CHECK(take_code(drained) == errc::executor_closed);
    }
}

TEST_CASE_METHOD(stage, "a failed result from emit stops a map", "[returned work]") {
    tidegate::async_map<int, int> map{main, same_number, [](int) { return disk_full(); }};
    map.submit(1);
    main.poll();
    CHECK_THROWS_WITH(map.drain().get(), "disk full");
}

TEST_CASE_METHOD(stage, "a failure after close() or cancel() is not lost", "[returned work]") {
    const bool cancels = GENERATE(false, true);
    tidegate::promise<int> answer;
    tidegate::async_map<int, int> map{
        main, [&](int /*n*/, const std::stop_token&) { return answer.get_future(); },
        [](int /*n*/) {}};
    map.submit(1);
    cancels ? map.cancel() : map.close();
    auto drained = map.drain();
    answer.set_exception(test::failure("disk full"));
    main.poll();
    if (cancels) {
        CHECK(take_code(drained) == errc::cancelled);
        CHECK(unread.texts() == names{"disk full"});
    } else {
        CHECK_THROWS_WITH(take_value(drained), "disk full");
    }
}
