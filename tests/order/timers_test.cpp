#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace timers {
namespace {

using tidegate::end_of_time;
using tidegate::event_time;
using timed_runner = tidegate::keyed_runner<int, tidegate::with_event_timers<>>;
using context = timed_runner::context;
using body = std::function<void(context&)>;

/// The timer of key 1 at time 5 is "1@5" in the log. It runs its entry in `scripts`, if any, and
/// ends at once unless `slow_timers` is set.
struct timed_stage : stage {
    explicit timed_stage(tidegate::runner_options limits = {})
        : runner(std::in_place, main, limits) {
        runner->on_timer([this](context& timer, event_time time) {
            const std::string name = std::to_string(timer.key()) + '@' + std::to_string(time);
            if (scripts.contains(name)) scripts[name](timer);
            if (slow_timers) return begin(name);
            log.push_back(name);
            return tidegate::make_ready_future();
        });
    }

    void set(int key, const std::vector<event_time>& times) {
        runner->submit(key, body([times](context& task) {
                           for (const event_time time : times) task.set_timer(time);
                       }));
    }

    void watermark(event_time time, tidegate::epoch_mode mode = parallel) {
        runner->on_watermark(mode, time, quick("w" + std::to_string(time)));
        main.poll();
    }

    names pending() {
        names listed;
        runner->for_each_timer([&](int key, event_time time) {
            listed.push_back(std::to_string(key) + '@' + std::to_string(time));
        });
        return listed;
    }

    std::error_code drained() {
        auto done = runner->drain();
        main.poll();
        return done.is_ready() ? take_code(done) : errc::would_deadlock;
    }

    bool slow_timers = false;
    std::map<std::string, body> scripts;
    std::optional<timed_runner> runner;
};

struct one_slot_stage : timed_stage {
    one_slot_stage() : timed_stage({.max_in_flight = 1}) {}
};

TEST_CASE_METHOD(timed_stage, "due timers fire once, in order of time", "[timers]") {
    set(1, {4, 1, 4, 9});
    set(2, {3, 2, 5});
    watermark(4);
    watermark(2);
    CHECK(log == names{"1@1", "2@2", "2@3", "1@4", "w4", "w2"});
    const tidegate::timer_status now = runner->status().timers;
    CHECK((now.pending == 2 && now.keys == 2 && now.next == 5 && now.watermark == 4));
}

TEST_CASE_METHOD(timed_stage, "a watermark waits for its timers and their work", "[timers]") {
    slow_timers = true;
    scripts["1@5"] = [&](context& timer) { timer.derive(2, slow("derived")); };
    set(1, {5});
    runner->submit(1, slow("record"));
    auto passed = runner->on_watermark_with_result(serial, 7, [] { return 42; });
    CHECK(log == names{"record"});
    finish("record");
    const tidegate::timer_status now = runner->status().timers;
    CHECK((now.firing == 1 && now.watermark == tidegate::start_of_time && now.target == 7));
    finish("1@5");
    CHECK_FALSE(passed.is_ready());
    finish("derived");
    CHECK(take_value(passed) == 42);
}

TEST_CASE_METHOD(timed_stage, "a running timer may delete and set due timers", "[timers]") {
    slow_timers = true;
    context* own = nullptr;
    scripts["1@1"] = [&](context& timer) { own = &timer; };
    set(1, {1, 2});
    watermark(end_of_time);
    CHECK(own->delete_timer(2));
    CHECK(own->set_timer(3));
    finish("1@1");
    finish("1@3");
    CHECK(log == names{"1@1", "1@3", "w" + std::to_string(end_of_time)});
}

TEST_CASE_METHOD(timed_stage, "a timer set for a time that has passed fires at once", "[timers]") {
    watermark(10);
    set(1, {10, 3, 11});
    runner->submit(1, quick("next"));
    CHECK(log == names{"w10", "1@3", "1@10", "next"});
}

TEST_CASE_METHOD(timed_stage, "a later record waits for its key's earlier timers", "[timers]") {
    set(1, {5, 15, 25});
    runner->submit(2, slow("straggler"));
    watermark(10);
    watermark(20);
    runner->submit(1, quick("record"));
    CHECK(log == names{"straggler", "1@5", "1@15", "record"});
    finish("straggler");
    CHECK(pending() == names{"1@25"});
}

TEST_CASE_METHOD(one_slot_stage, "timers fire while a later record has the only slot", "[timers]") {
    slow_timers = true;
    set(1, {1});
    set(2, {2});
    runner->on_non_record(parallel, slow("delay"));
    watermark(5);
    runner->submit(3, slow("later"));
    finish("delay");
    CHECK(runner->status().in_flight == 2);
    finish("1@1");
    finish("2@2");
    CHECK(log == names{"delay", "later", "1@1", "2@2", "w5"});
    finish("later");
}

TEST_CASE("a backlog of timers keeps to max_in_flight and lets other mail run", "[timers]") {
    timed_stage on({.max_in_flight = 3});
    for (int key = 0; key < 3000; ++key) on.runner->restore_timer(key, key);
    on.runner->on_watermark(serial, 2989, on.quick("first"));
    CHECK(on.log.size() < 200);
    on.main.poll();
    on.slow_timers = true;
    on.watermark(2993);
    CHECK(on.runner->status().timers.firing == 3);
    for (const char* name : {"2990@2990", "2991@2991", "2992@2992", "2993@2993"}) on.finish(name);
    CHECK(on.log.back() == "w2993");
    CHECK(on.pending().size() == 6);
}

TEST_CASE_METHOD(timed_stage, "a backlog reports its progress between times", "[timers]") {
    runner->on_timer_progress(2, [&](event_time time) { return begin(std::to_string(time)); });
    set(1, {10, 20, 40});
    set(2, {20, 30, 50});
    watermark(60);
    CHECK((log.size() == 4 && log.back() == "29" && runner->watermark() == 29));
    log.clear();
    finish("29");
    finish("49");
    CHECK(log == names{"2@30", "1@40", "49", "2@50", "w60"});
}

TEST_CASE_METHOD(timed_stage, "a checkpoint sees nothing of what is behind it", "[timers]") {
    set(1, {5, 15});
    watermark(10);
    runner->on_non_record(serial, slow("barrier"));
    watermark(20);
    CHECK(pending() == names{"1@15"});
    CHECK(runner->watermark() == 10);
    finish("barrier");
    CHECK(pending().empty());
}

TEST_CASE_METHOD(timed_stage, "a restored timer that is overdue is not lost", "[timers]") {
    for (const event_time time : {3, 12}) runner->restore_timer(1, time);
    runner->restore_timer(2, 4);
    runner->restore_watermark(10);
    runner->submit(2, quick("record"));
    CHECK(log == names{"2@4", "record", "1@3"});
    CHECK(pending() == names{"1@12"});
}

TEST_CASE_METHOD(timed_stage, "a failed timer keeps its watermark from passing", "[timers]") {
    slow_timers = true;
    set(1, {1, 2});
    watermark(5);
    fail("1@1");
    CHECK_THROWS_WITH(runner->drain().get(), "1@1");
    CHECK_THROWS_WITH(pending(), "1@1");
    CHECK(log == names{"1@1"});
}

TEST_CASE_METHOD(timed_stage, "a failed task's timer never joins an earlier epoch", "[timers]") {
    runner->submit(2, slow("straggler"));
    watermark(10);
    runner->submit(1, body([](context& task) {
                       task.set_timer(5);
                       throw std::runtime_error("late");
                   }));
    finish("straggler");
    CHECK_THROWS_WITH(runner->drain().get(), "late");
    CHECK(log == names{"straggler", "w10"});
}

TEST_CASE_METHOD(timed_stage, "no timer starts after a runner is stopped", "[timers]") {
    slow_timers = true;
    set(1, {1, 2});
    watermark(5);
    runner->submit(1, quick("record"));
    auto done = runner->drain();
    const int how = GENERATE(0, 1, 2);
    if (how == 0) runner->cancel();
    if (how == 1) runner.reset();
    if (how == 2) main.close();
    finish("1@1");
    CHECK(take_code(done) == (how == 2 ? errc::executor_closed : errc::cancelled));
    CHECK(log == names{"1@1"});
}

TEST_CASE_METHOD(timed_stage, "closing lets due timers fire and leaves the rest", "[timers]") {
    slow_timers = true;
    set(1, {1, 2, 9});
    watermark(5);
    runner->close();
    finish("1@1");
    finish("1@2");
    CHECK_FALSE(drained());
    CHECK(pending() == names{"1@9"});
}

TEST_CASE_METHOD(timed_stage, "timers refuse calls that would lose or miss some", "[timers]") {
    runner->restore_timer(1, 1);
    CHECK_THROWS_WITH(runner->for_each_timer([&](int key, event_time) { set(key, {2}); }),
                      Contains("visitor"));
    runner->submit(1, slow("record"));
    CHECK(code_thrown_by([&] { runner->restore_timer(1, 1); }) == errc::protocol_error);
    CHECK(code_thrown_by([&] { runner->restore_watermark(1); }) == errc::protocol_error);
    CHECK(code_thrown_by([&] { pending(); }) == errc::protocol_error);
    finish("record");
    runner->on_non_record(parallel, slow("action"));
    CHECK(code_thrown_by([&] { pending(); }) == errc::protocol_error);
    finish("action");
    runner->on_non_record(serial, body([](context& action) { action.set_timer(1); }));
    CHECK(drained() == errc::no_state);

    CHECK_THROWS_WITH(runner->on_timer([](context&, event_time) {}), Contains("already"));

    timed_runner without_handler{main};
    CHECK_THROWS_WITH(without_handler.restore_timer(1, 1), Contains("on_timer"));
}

struct going_on : tidegate::default_runner_policy {
    static constexpr auto on_failure = tidegate::failure_mode::report_and_go_on;
};

TEST_CASE("timers take the user's policy and a coroutine, and let go of keys", "[timers]") {
    using shared_key = std::shared_ptr<int>;
    using own_runner = tidegate::keyed_runner<shared_key, tidegate::with_event_timers<going_on>>;
    const test::unread_failures unread;
    tidegate::mailbox main;
    tidegate::thread_pool pool{1};
    own_runner runner{main};
    const auto key = std::make_shared<int>(0);
    runner.on_timer([&](own_runner::context& timer, event_time time) -> tidegate::lazy<void> {
        auto elsewhere = tidegate::async(pool.get_executor(), [] { return 1; });
        *timer.key() += co_await std::move(elsewhere);
        if (time < 3) timer.set_timer(time + 1);
        if (time == 2) throw std::runtime_error("second");
    });
    runner.restore_timer(key, 1);
    runner.on_watermark(serial, end_of_time, [] {});
    main.run_until(runner.drain());
    CHECK((*key == 3 && key.use_count() == 1));
    CHECK(unread.texts() == names{"second"});
}

}  // namespace
TEST_CASE_METHOD(timed_stage, "timers that are destroyed unfired and unsaved are reported",
                 "[timers]") {
    set(1, {5, 9});
    watermark(5);
    const std::string ending = GENERATE("none", "close", "end of time", "save", "cancel");
    if (ending == "close") runner->close();
    if (ending == "end of time") watermark(end_of_time);
    if (ending == "save") pending();
    if (ending == "cancel") runner->cancel();
    runner->drain().get();
    runner.reset();
    main.poll();
    const bool is_lost = ending == "none" || ending == "close";
    REQUIRE(unread.texts().size() == (is_lost ? 1 : 0));
    if (is_lost) CHECK_THAT(unread.texts()[0], Catch::Contains("1 event timer(s) that never"));
}

}  // namespace timers
