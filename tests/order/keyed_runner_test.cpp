// keyed_runner, one promise at a time: order, admission, derived work, failures and policies.
#include <algorithm>
#include <cctype>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "order/traces.hpp"
#include "support/catch.hpp"

namespace {

using int_runner = tidegate::keyed_runner<int>;
using context = int_runner::context;
using with_context = std::function<void(context&)>;  // one job type keeps the build short
using tidegate::admission;

/// Keys that differ in letter case are one key, and all keys collide.
struct custom_policy : tidegate::default_runner_policy {
    template <class Key>
    struct hash {
        int operator()(const Key& /*key*/) const { return -1; }
    };
    template <class Key>
    struct key_equal {
        bool operator()(Key a, Key b) const { return std::tolower(a) == std::tolower(b); }
    };
    using observer = test::logging_observer;
    static constexpr auto on_failure = tidegate::failure_mode::report_and_go_on;
};

using custom_runner = tidegate::keyed_runner<char, custom_policy>;

}  // namespace

// Order

TEST_CASE_METHOD(stage, "a keyed_runner starts each task and action when Flink did", "[runner]") {
    const auto traces = test::read_traces("keyed_traces.txt");
    REQUIRE(traces.size() == 24);
    for (const test::trace& trace : traces) {
        CAPTURE(trace.name);
        std::map<int, tidegate::promise<bool>> requests;  // true asks for one more
        int_runner runner{main};
        names seen;
        int number = 0;
        const std::function<tidegate::future<void>(int)> request = [&](int id) {
            return (requests[id] = {}).get_future().then(main.get_executor(), [&, id](bool more) {
                return more ? request(id) : tidegate::make_ready_future();
            });
        };
        for (const test::trace_op& op : trace.ops) {
            ++number;
            if (op.kind == 'r') {
                runner.submit(op.key, [&, id = op.id] {
                    seen.push_back(test::event("release", id, number));
                    return request(id);
                });
            } else if (op.kind == 'p') {
                runner.on_non_record(parallel, [&, id = op.id] {
                    seen.push_back(test::event("action", id, number));
                });
            } else {
                requests.at(op.id).set_value(op.kind == 'm');
            }
            main.poll();
        }
        CHECK(seen == trace.expected);
        runner.cancel();
        requests.clear();
        main.poll();
    }
}

TEST_CASE_METHOD(stage, "a key is held until its task's future is ready", "[runner]") {
    int_runner runner{main};
    runner.submit(1, slow("a1"));
    runner.submit(2, slow("b"));
    runner.submit(1, quick("a2"));
    CHECK(log == names{"a1", "b"});
    CHECK(runner.status().in_flight == 3);
    CHECK(runner.status().keys == 2);

    auto drained = runner.drain();
    finish("a1");
    CHECK(log == names{"a1", "b", "a2"});
    CHECK_FALSE(drained.is_ready());
    finish("b");
    CHECK_FALSE(take_code(drained));
    CHECK(runner.status().in_flight == 0);
    CHECK(runner.status().keys == 0);
    CHECK_FALSE(runner.status().deepest_key);
}

TEST_CASE_METHOD(stage, "an action finds the last task's key and slot free", "[runner]") {
    int_runner runner{main, {.max_in_flight = 1}};
    runner.submit(1, slow("task"));
    runner.on_non_record(serial, with_context([&](context&) { runner.submit(1, slow("own")); }));
    runner.on_non_record(serial, quick("next"));
    finish("task");
    CHECK(log == names{"task", "own"});
    finish("own");
    CHECK(log == names{"task", "own", "next"});
}

TEST_CASE_METHOD(stage, "the next action and drain wait for an action's future", "[runner]") {
    int_runner runner{main};
    auto first = runner.on_non_record_with_result(parallel, slow("first"), slow("trigger"));
    runner.on_non_record(parallel, slow("second"));
    auto drained = runner.drain();
    CHECK(log == names{"trigger"});
    finish("trigger");
    CHECK(log == names{"trigger", "first"});
    CHECK_FALSE(first.is_ready());
    finish("first");
    CHECK_FALSE(take_code(first));
    CHECK_FALSE(drained.is_ready());
    finish("second");
    CHECK_FALSE(take_code(drained));
}

TEST_CASE_METHOD(stage, "a callable is kept until its future settles, and gives its result",
                 "[runner]") {
    int_runner runner{main};
    const auto capture = std::make_shared<int>(7);
    auto later = runner.submit_with_result(1, [this, capture] {
        return begin("read").then(main.get_executor(), [&] { return *capture; });
    });
    auto owned = runner.try_submit_with_result(
        1, [value = std::make_unique<int>(8)]() mutable { return std::move(value); });
    CHECK(capture.use_count() == 2);
    finish("read");
    CHECK(capture.use_count() == 1);
    CHECK(take_value(later) == 7);
    CHECK(*take_value(owned.value()) == 8);
}

TEST_CASE_METHOD(stage, "a long run of quick tasks lets other mail through", "[runner]") {
    constexpr std::size_t count = 20'000;
    int_runner runner{main, {.max_in_flight = count + 1}};
    runner.submit(1, slow("first"));
    for (std::size_t i = 0; i < count; ++i) runner.submit(1, quick("quick"));
    running.at("first").set_value();
    main.get_executor().execute(quick("mail"));
    main.poll();
    CHECK(log.size() == count + 2);
    CHECK(std::find(log.begin(), log.end(), "mail") - log.begin() < 200);
}

// Admission

TEST_CASE_METHOD(stage, "each gate is exact, is named, and opens again", "[runner]") {
    int_runner runner{main, {.max_in_flight = 3, .max_per_key = 2, .max_pending_epochs = 2}};
    runner.submit(1, slow("holder"));
    admission gate = admission::open;
    SECTION("in flight") {
        runner.submit(2, slow("other"));
        runner.submit(2, quick("waiter"));
        gate = admission::max_in_flight;
    }
    SECTION("per key") {
        runner.submit(1, quick("waiter"));
        gate = admission::max_per_key;
    }
    SECTION("pending epochs") {
        runner.on_non_record(parallel, quick("a"));
        runner.on_non_record(parallel, quick("b"));
        gate = admission::max_pending_epochs;
    }
    SECTION("serial epoch") {
        runner.on_non_record(serial, quick("a"));
        gate = admission::serial_epoch;
    }
    const bool others_enter = gate == admission::max_per_key;
    CHECK(runner.status().gate == (others_enter ? admission::open : gate));
    CHECK(code_thrown_by([&] { runner.submit(1, quick("refused")); }) == errc::queue_full);
    CHECK_THROWS_WITH(runner.submit(1, quick("refused")), Contains(std::string(to_string(gate))));

    auto task = quick("kept");
    const auto offer = [&] { return runner.try_submit(1, std::move(task)); };
    CHECK_FALSE(offer());
    CHECK_FALSE(runner.try_submit_with_result(1, quick("refused")));
    auto room = runner.ready(1);
    CHECK_FALSE(room.is_ready());
    CHECK(runner.ready().is_ready() == others_enter);

    finish("holder");
    CHECK_FALSE(take_code(room));
    CHECK(offer());
    CHECK(log.back() == "kept");
}

TEST_CASE_METHOD(stage, "a stalled and flooded key delays no other, and is named", "[runner]") {
    int_runner runner{main, {.max_in_flight = 10, .max_per_key = 4}};
    runner.submit(5, slow("oldest"));
    runner.on_non_record(parallel, quick("watermark"));
    runner.submit(7, slow("stalled"));
    int flooded = 0;
    for (int key = 100; key < 200; ++key) {
        flooded += runner.try_submit(7, quick("flood")) ? 1 : 0;
        REQUIRE(runner.try_submit(key, quick("healthy")));
    }
    CHECK(flooded == 3);
    CHECK(std::count(log.begin(), log.end(), "healthy") == 100);

    const auto status = runner.status();
    CHECK(status.deepest_key == 7);
    CHECK(status.deepest_backlog == 4);
    CHECK(status.oldest_key == 5);
    CHECK(status.epochs.oldest == 0);
    CHECK(status.epochs.outstanding == 1);
}

TEST_CASE_METHOD(stage, "commits stop at a task that never ends, with bounded work behind it",
                 "[runner]") {
    int_runner runner{main, {.max_pending_epochs = 5}};
    runner.on_non_record(parallel, quick("committed"));
    runner.submit(0, slow("stuck"));
    int accepted = 0;
    while (accepted < 100 && runner.try_submit(++accepted, quick("done"))) {
        runner.on_non_record(parallel, quick("committed"));
    }
    CHECK(std::count(log.begin(), log.end(), "committed") == 1);
    CHECK(std::count(log.begin(), log.end(), "done") == 5);
    CHECK(runner.status().epochs.oldest == 1);
    CHECK(runner.status().epochs.pending == 5);
}

TEST_CASE_METHOD(stage, "a producer on a mailbox runs it until there is room", "[runner]") {
    tidegate::mailbox home;
    int_runner runner{home, {.max_in_flight = 1, .max_pending_epochs = 1}};
    const auto hop = [&](const std::string& name) {
        return std::function(
            [&, name] { return tidegate::async(home.get_executor(), quick(name)); });
    };
    runner.submit(1, hop("a"));
    runner.submit(2, hop("b"));
    runner.on_non_record(parallel, hop("x"));
    runner.on_non_record(serial, hop("y"));
    CHECK(runner.status().epochs.pending == 1);
    runner.submit(3, hop("c"));
    home.run_until(runner.drain());
    CHECK(log == names{"a", "b", "x", "y", "c"});
}

TEST_CASE_METHOD(stage, "a task never waits for room", "[runner]") {
    tidegate::mailbox home;
    int_runner runner{home, {.max_in_flight = 1, .max_pending_epochs = 1, .max_derived = 2}};
    runner.submit(
        1, with_context([&](context&) {
            CHECK(code_thrown_by([&] { runner.submit(2, quick("refused")); }) == errc::queue_full);
            for (const char* name : {"a", "b", "c"}) runner.on_non_record(parallel, quick(name));
            CHECK_THROWS_WITH(runner.on_non_record(parallel, quick("d")), Contains("max_derived"));
            CHECK(log.empty());
        }));
    CHECK(log == names{"a", "b", "c"});
}

// Derived work

TEST_CASE_METHOD(stage, "derived work skips admission and goes before later records", "[runner]") {
    int_runner runner{main, {.max_in_flight = 3}};
    const auto deriving = [&](const std::string& name) {
        return with_context([&, name](context& parent) {
            log.push_back(name);
            parent.derive(1, with_context([&, name](context& child) {
                              log.push_back(name + ".1");
                              child.derive(child.key(), quick(name + ".1.1"));
                          }));
            for (const char* part : {".2", ".3", ".4"}) parent.derive(1, quick(name + part));
        });
    };
    runner.submit(1, slow("holder"));
    runner.submit(1, deriving("a"));
    runner.submit(1, deriving("b"));
    runner.on_non_record(serial, quick("action"));
    runner.close();
    finish("holder");
    CHECK(log == names{"holder", "a", "a.1", "a.1.1", "a.2", "a.3", "a.4", "b", "b.1", "b.1.1",
                       "b.2", "b.3", "b.4", "action"});
}

TEST_CASE_METHOD(stage, "derived work follows the records submitted before its root", "[runner]") {
    int_runner runner{main};
    runner.submit(1, slow("holder"));
    runner.submit(1, quick("earlier"));
    runner.submit(2, slow("blocker"));
    runner.submit(2, with_context([&](context& root) { root.derive(1, quick("derived")); }));
    runner.submit(1, quick("later"));
    finish("blocker");
    finish("holder");
    CHECK(log == names{"holder", "blocker", "earlier", "derived", "later"});
}

TEST_CASE_METHOD(stage, "a trigger's work goes before a later record that waited for the key",
                 "[runner]") {
    int_runner runner{main};
    runner.submit(1, slow("record"));
    runner.on_non_record(parallel, quick("watermark"), with_context([&](context& trigger) {
                             CHECK(trigger.epoch() == 0);
                             CHECK(code_thrown_by([&] { return trigger.key(); }) == errc::no_state);
                             trigger.derive(1, quick("timer 1"));
                             trigger.derive(1, quick("timer 2"));
                         }));
    runner.submit(1, quick("later"));
    runner.submit(1, quick("last"));
    finish("record");
    CHECK(log == names{"record", "timer 1", "timer 2", "watermark", "later", "last"});
}

TEST_CASE_METHOD(stage, "a continuation may derive, up to max_derived", "[runner]") {
    int_runner runner{main, {.max_derived = 1}};
    runner.submit(1, [&](context& own) {
        return begin("read").then(main.get_executor(), [&] {
            own.derive(2, slow("derived"));
            CHECK_THROWS_WITH(own.derive(3, quick("refused")), Contains("max_derived"));
        });
    });
    runner.on_non_record(serial, quick("action"));
    finish("read");
    CHECK(runner.status().derived == 1);
    CHECK(runner.status().in_flight == 0);
    finish("derived");
    CHECK(log == names{"read", "derived", "action"});
}

// Failures

TEST_CASE_METHOD(stage, "a failure stops its epoch and later ones, and earlier ones finish",
                 "[runner]") {
    int_runner runner{main};
    runner.submit(1, slow("early"));
    runner.submit(1, quick("early, queued"));
    runner.on_non_record(parallel, quick("early action"));
    runner.submit(2, slow("boom"));
    runner.submit(3, slow("running"));
    auto queued = runner.submit_with_result(1, quick("queued"));
    auto action = runner.on_non_record_with_result(serial, quick("action"));
    auto room = runner.ready();
    auto drained = runner.drain();

    fail("boom");
    CHECK(take_code(queued) == errc::cancelled);
    CHECK(take_code(action) == errc::cancelled);
    CHECK_THROWS_WITH(std::move(room).get(), "boom");
    CHECK_THROWS_WITH(runner.submit(4, quick("refused")), "boom");
    CHECK_THROWS_WITH(runner.try_submit(4, quick("refused")), "boom");
    CHECK_THROWS_WITH(runner.on_non_record(serial, quick("refused")), "boom");
    CHECK(runner.status().gate == admission::failed);
    CHECK(runner.status().epochs.failed == 1U);

    finish("early");
    CHECK_FALSE(drained.is_ready());
    fail("running");
    CHECK_THROWS_WITH(std::move(drained).get(), "boom");
    CHECK(log == names{"early", "boom", "running", "early, queued", "early action"});
    CHECK(runner.status().keys == 0);
    CHECK(unread.texts() == names{"running"});
}

TEST_CASE_METHOD(stage, "a task that returns an empty future has failed", "[runner]") {
    int_runner runner{main};
    runner.submit(1, std::function([] { return tidegate::future<void>{}; }));
    CHECK(code_of(runner.drain()) == errc::no_state);
}

TEST_CASE_METHOD(stage, "a runner's failure that nobody read reaches the hook once", "[runner]") {
    std::optional<int_runner> runner(std::in_place, main);
    names expected{"boom"};
    SECTION("never drained") { runner->submit(1, throwing("boom")); }
    SECTION("it is the same as the runner's own reason to stop") {
        tidegate::batcher<int, int> store{main, [](tidegate::batch<int, int>) {}};
        runner->submit(1, [&] { return store.submit(1); });
        store.cancel();
        main.poll();
        expected = {"tidegate: the work was cancelled"};
    }
    SECTION("thrown into tasks that pass it back") {
        runner->submit(1, slow("early"));
        runner->submit(1, with_context([&](context&) { runner->submit(5, quick("refused")); }));
        runner->on_non_record(parallel, quick("action"));
        runner->submit(2, [&](context& own) {
            return begin("read").then(main.get_executor(), [&] { own.derive(3, quick("no")); });
        });
        runner->submit(4, throwing("boom"));
        finish("read");
        finish("early");
    }
    SECTION("a closed executor hid it from drain") {
        runner->submit(1, slow("early"));
        for (int i = 0; i < 1000; ++i) runner->submit(1, quick("queued"));
        runner->on_non_record(parallel, quick("action"));
        runner->submit(2, throwing("boom"));
        running.at("early").set_value();
        main.close();
        main.poll();
        CHECK(code_of(runner->drain()) == errc::executor_closed);
    }
    runner.reset();
    main.poll();
    CHECK(unread.texts() == expected);
}

TEST_CASE_METHOD(stage, "misuse of a runner throws and names the cause", "[runner]") {
    STATIC_REQUIRE_FALSE(std::is_constructible_v<int_runner, int_runner&>);
    CHECK_THROWS_WITH(int_runner(main, {.max_in_flight = 0}), Contains("max_in_flight"));
    CHECK_THROWS_WITH(int_runner(main, {.max_per_key = 0}), Contains("max_per_key"));
    CHECK_THROWS_WITH(int_runner(main, {.max_pending_epochs = 0}), Contains("max_pending_epochs"));

    int_runner runner{main};
    const std::vector<std::function<void()>> calls{
        [&] { runner.submit(1, quick("refused")); },
        [&] { (void)runner.try_submit(1, quick("refused")); },
        [&] { runner.on_non_record(serial, quick("refused")); },
        [&] { (void)runner.ready(); },
        [&] { (void)runner.drain(); },
        [&] { (void)runner.status(); },
        [&] { runner.close(); },
        [&] { runner.cancel(); }};
    for (const auto& call : calls) {
        std::error_code code;
        std::thread([&] { code = code_thrown_by(call); }).join();
        CHECK(code == errc::wrong_thread);
    }
    CHECK(log.empty());
    CHECK(runner.status().gate == admission::open);
}

// Policies

TEST_CASE_METHOD(stage, "a policy says which keys are the same", "[runner]") {
    custom_runner runner{main, {}, {&log}};
    runner.submit('a', slow("a"));
    runner.submit('b', slow("b"));
    runner.submit('A', quick("A"));
    finish("b");
    CHECK(log == names{"a", "b"});
    finish("a");
    CHECK(log == names{"a", "b", "A"});
}

TEST_CASE_METHOD(stage, "a runner that goes on reports each failure once and counts it as done",
                 "[runner]") {
    custom_runner runner{main, {}, {&log}};
    runner.submit('a', throwing("unasked"));
    auto asked = runner.submit_with_result('a', throwing("asked"));
    runner.on_non_record(serial, throwing("action"));
    runner.submit('a', quick("next"));
    CHECK_FALSE(code_of(runner.drain()));
    CHECK_THROWS_WITH(std::move(asked).get(), "asked");
    CHECK(unread.texts() == names{"unasked", "action"});
    CHECK(log == names{"unasked", "asked", "closed serial 0", "action", "finished 0", "next"});
}

TEST_CASE_METHOD(stage, "an observer hears of no failure when a finished runner goes", "[runner]") {
    {
        custom_runner runner{main, {}, {&log}};
        CHECK(runner.observer().events == &log);
        runner.on_non_record(parallel, quick("action"));
    }
    CHECK(log == names{"closed parallel 0", "action", "finished 0"});
}
