// epoch_manager: the order of actions, its gates, its failures, and tickets that stray.
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "order/traces.hpp"
#include "support/catch.hpp"

namespace {

using manager = tidegate::epoch_manager<>;

/// Needs no allocation, and cannot be empty.
struct commit {
    void operator()() const { *committed = offset; }

    int* committed;
    int offset;
};

struct commit_policy : tidegate::default_epoch_policy {
    using action = commit;
    using observer = test::logging_observer;
};

}  // namespace

TEST_CASE("an epoch_manager runs each action when Flink's did", "[epoch]") {
    const auto traces = test::read_traces("epoch_traces.txt");
    REQUIRE(traces.size() == 26);
    for (const test::trace& trace : traces) {
        CAPTURE(trace.name);
        std::map<int, manager::ticket> tickets;
        manager epochs;
        names seen;
        int number = 0;
        for (const test::trace_op& op : trace.ops) {
            ++number;
            if (op.kind == 'r') {
                tickets[op.id] = epochs.on_record();
            } else if (op.kind == 'c') {
                tickets.at(op.id).complete();
            } else {
                epochs.on_non_record(op.kind == 's' ? serial : parallel, [&, id = op.id] {
                    seen.push_back(test::event("action", id, number));
                });
            }
        }
        CHECK(seen == trace.expected);
    }
}

TEST_CASE_METHOD(stage, "an action waits for the records before it, and for no others", "[epoch]") {
    manager epochs;
    auto first = epochs.on_record();
    auto second = epochs.on_record();
    epochs.on_non_record(parallel, quick("action"));
    auto later = epochs.on_record();
    CHECK(first.epoch() == 0);
    CHECK(later.epoch() == 1);

    second.complete();
    const tidegate::epoch_status held = epochs.status();
    CHECK(held.oldest == 0);
    CHECK(held.outstanding == 1);
    CHECK(held.open == 1);
    CHECK(held.pending == 1);
    CHECK_FALSE(held.failed);
    CHECK(log.empty());

    first.complete();
    CHECK(log == names{"action"});
    later.complete();
    CHECK(epochs.status().oldest == 1);
    CHECK(epochs.status().outstanding == 0);
}

TEST_CASE_METHOD(stage, "a serial epoch admits only derived work until it finishes", "[epoch]") {
    manager epochs;
    auto parent = epochs.on_record();
    epochs.on_non_record(serial, quick("serial"));
    epochs.on_non_record(parallel, quick("parallel"));
    CHECK_FALSE(epochs.accepting());
    CHECK(code_thrown_by([&] { return epochs.on_record(); }) == errc::queue_full);
    CHECK_THROWS_WITH(epochs.on_record(), Contains("epoch 0 waits for 1 ticket"));

    auto child = parent.derive();
    parent.complete();
    CHECK(child.epoch() == 0);
    CHECK(log.empty());
    child.complete();
    CHECK(log == names{"serial", "parallel"});
    CHECK(epochs.accepting());
}

TEST_CASE_METHOD(stage, "what a trigger or an action starts holds its own epoch back", "[epoch]") {
    manager epochs;
    manager::ticket started;
    const auto start_work = [&] {
        log.emplace_back("start");
        started = epochs.on_record();
    };
    auto record = epochs.on_record();
    epochs.on_non_record(GENERATE(serial, parallel), start_work, start_work);
    epochs.on_non_record(parallel, quick("next"));

    record.complete();
    CHECK(log == names{"start"});
    started.complete();
    CHECK(log == names{"start", "start"});
    CHECK(started.epoch() == 0);
    started.complete();
    CHECK(log == names{"start", "start", "next"});
}

TEST_CASE_METHOD(stage, "an action that calls its manager runs once and in order", "[epoch]") {
    manager epochs;
    epochs.on_non_record(parallel, [&] {
        epochs.on_record().complete();
        epochs.on_non_record(serial, quick("inner"));
        log.emplace_back("outer");
    });
    CHECK(log == names{"outer", "inner"});
}

TEST_CASE("a long line of epochs finishes or is dropped without recursion", "[epoch]") {
    constexpr int count = 100'000;
    const bool finishes = GENERATE(true, false);
    int actions = 0;
    {
        manager::ticket first;
        manager epochs;
        first = epochs.on_record();
        for (int i = 0; i < count; ++i) epochs.on_non_record(parallel, [&] { ++actions; });
        if (finishes) first.complete();
    }
    CHECK(actions == (finishes ? count : 0));
}

TEST_CASE_METHOD(stage, "one unfinished record bounds the epochs behind it", "[epoch]") {
    manager epochs{{.max_pending_epochs = 2}};
    auto stuck = epochs.on_record();
    epochs.on_non_record(parallel, quick("a"));
    epochs.on_record().complete();
    epochs.on_non_record(parallel, quick("b"));

    CHECK_FALSE(epochs.accepting());
    CHECK_THROWS_WITH(epochs.on_record(), Contains("max_pending_epochs"));
    CHECK(code_thrown_by([&] { epochs.on_non_record(parallel, quick("c")); }) == errc::queue_full);
    stuck.complete();
    CHECK(log == names{"a", "b"});
    CHECK(epochs.accepting());
}

TEST_CASE_METHOD(stage, "no action covers lost work, and earlier ones still run", "[epoch]") {
    manager epochs;
    auto early = epochs.on_record();
    epochs.on_non_record(parallel, quick("before"));
    auto lost = epochs.on_record();
    const auto capture = std::make_shared<int>();
    epochs.on_non_record(parallel, [this, capture] { log.emplace_back("covers"); });
    epochs.on_non_record(parallel, quick("after"));
    epochs.on_record().complete();

    std::string cause = "a ticket of epoch 1 was destroyed without complete()";
    SECTION("dropped") { lost = {}; }
    SECTION("dropped on another thread") {
        std::thread([&] { lost = {}; }).join();
    }
    SECTION("failed") { lost.fail(test::failure(cause = "disk full")); }

    CHECK_THROWS_WITH(epochs.on_record(), Contains(cause));
    CHECK_THROWS_WITH(epochs.on_non_record(parallel, quick("refused")), Contains(cause));
    CHECK_FALSE(epochs.accepting());
    CHECK(epochs.status().failed == 1U);
    CHECK(capture.use_count() == 1);
    early.complete();
    CHECK(log == names{"before"});
}

TEST_CASE_METHOD(stage, "a throwing trigger or action stops what follows it", "[epoch]") {
    manager epochs;
    auto record = epochs.on_record();
    SECTION("trigger") { epochs.on_non_record(parallel, quick("action"), throwing("boom")); }
    SECTION("action") { epochs.on_non_record(parallel, throwing("boom")); }
    epochs.on_non_record(parallel, quick("next"));
    record.complete();
    CHECK(log == names{"boom"});
    CHECK(tidegate::describe(epochs.failure()) == "boom");
}

TEST_CASE_METHOD(stage, "each failure of an epoch is read or reported, once", "[epoch]") {
    names expected{"second", "first"};
    {
        manager epochs;
        auto early = epochs.on_record();
        epochs.on_non_record(parallel, [&] { epochs.on_non_record(parallel, quick("refused")); });
        auto one = epochs.on_record();
        auto other = epochs.on_record();
        one.fail(test::failure("first"));
        other.fail(test::failure("second"));
        SECTION("read by nobody") { epochs.cancel(); }
        SECTION("thrown into an action that passes it back") { early.complete(); }
        SECTION("read") {
            CHECK(epochs.failure());
            expected.pop_back();
        }
        epochs.cancel();
    }
    CHECK(unread.texts() == expected);
}

TEST_CASE_METHOD(stage, "close lets pending epochs finish, and cancel drops them", "[epoch]") {
    manager epochs;
    auto record = epochs.on_record();
    epochs.on_non_record(parallel, quick("action"), [&] { epochs.on_record().complete(); });
    const bool cancels = GENERATE(false, true);
    for (int i = 0; i < 2; ++i) cancels ? epochs.cancel() : epochs.close();

    const errc refusal = cancels ? errc::cancelled : errc::closed;
    CHECK(code_thrown_by([&] { return epochs.on_record(); }) == refusal);
    CHECK(code_thrown_by([&] { epochs.on_non_record(serial, quick("refused")); }) == refusal);
    record.complete();
    CHECK(log == (cancels ? names{} : names{"action"}));
}

TEST_CASE_METHOD(stage, "tickets outlive their manager, whose actions do not", "[epoch]") {
    std::optional<manager> epochs(std::in_place);
    auto completed = epochs->on_record();
    auto failed = epochs->on_record();
    epochs->on_non_record(parallel,
                          [this, held = epochs->on_record()] { log.emplace_back("ran"); });
    epochs.reset();

    auto derived = completed.derive();
    completed.complete();
    failed.fail(test::failure("late"));
    CHECK(derived.epoch() == 0);
    derived = {};
    CHECK(log.empty());
    CHECK(unread.texts() == names{"late"});
}

TEST_CASE_METHOD(stage, "tickets may be dropped elsewhere while the owner works or leaves",
                 "[epoch]") {
    for (int round = 0; round < 200; ++round) {
        std::optional<manager> epochs(std::in_place);
        auto first = epochs->on_record();
        epochs->on_non_record(parallel, quick("covers"));
        auto second = epochs->on_record();
        const std::jthread one([held = std::move(first)]() mutable { held = {}; });
        const std::jthread other([held = second.derive()]() mutable { held = {}; });
        if (round % 2 == 0) {
            const auto record = [&] {
                epochs->on_record().complete();
                std::this_thread::yield();
            };
            while (code_thrown_by(record) != errc::ticket_dropped) continue;
        }
        epochs.reset();
        second.complete();
    }
    CHECK(log.empty());
}

TEST_CASE_METHOD(stage, "misuse of a manager or a ticket throws and loses nothing", "[epoch]") {
    CHECK_THROWS_WITH(manager({.max_pending_epochs = 0}), Contains("max_pending_epochs"));
    manager epochs;
    auto record = epochs.on_record();
    CHECK(code_thrown_by([&] { record.fail(nullptr); }) == errc::invalid_argument);
    CHECK(code_thrown_by([&] { epochs.on_non_record(serial, {}); }) == errc::invalid_argument);
    CHECK(code_thrown_by([&] { epochs.on_non_record(serial, quick("refused"), {}); }) ==
          errc::invalid_argument);

    const std::vector<std::function<void()>> calls{
        [&] { record.complete(); },        [&] { (void)record.derive(); },
        [&] { (void)epochs.on_record(); }, [&] { epochs.on_non_record(serial, quick("refused")); },
        [&] { (void)epochs.status(); },    [&] { epochs.cancel(); }};
    for (const auto& call : calls) {
        std::error_code code;
        std::thread([&] { code = code_thrown_by(call); }).join();
        CHECK(code == errc::wrong_thread);
    }

    epochs.on_non_record(serial, quick("action"));
    record.complete();
    CHECK(log == names{"action"});
    CHECK_FALSE(record);
    CHECK(code_thrown_by([&] { record.complete(); }) == errc::no_state);
}

TEST_CASE_METHOD(stage, "a policy supplies the action type and an observer", "[epoch]") {
    int committed = 0;
    tidegate::epoch_manager<commit_policy> epochs{{}, {&log}};
    CHECK(epochs.observer().events == &log);
    auto first = epochs.on_record();
    epochs.on_non_record(parallel, {&committed, 10});
    auto second = epochs.on_record();
    epochs.on_non_record(serial, {&committed, 20});
    first.complete();
    second.fail(test::failure("lost"));
    CHECK(committed == 10);
    CHECK(log == names{"closed parallel 0", "closed serial 1", "finished 0", "lost failed 1"});
}

TEST_CASE_METHOD(stage, "destruction tells the observer only of actions that it drops", "[epoch]") {
    int committed = 0;
    std::optional<tidegate::epoch_manager<commit_policy>> epochs;
    auto record =
        epochs.emplace(tidegate::epoch_options{}, test::logging_observer{&log}).on_record();
    names expected;
    if (GENERATE(false, true)) {
        epochs->on_non_record(serial, {&committed, 1});
        expected = {"closed serial 0", "tidegate: the work was cancelled failed 0"};
    }
    epochs.reset();
    record.fail(test::failure("late"));
    CHECK(log == expected);
    CHECK(unread.texts() == names{"late"});
}
