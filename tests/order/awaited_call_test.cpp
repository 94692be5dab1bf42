// A coroutine that waits in a batch, and a runner's task that ends without a hop.
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/future.hpp>
#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

using tens = tidegate::batcher<int, int>;

/// Its back end answers ten times a request, fails 13, leaves 14 unanswered, and logs each batch.
struct call_stage : stage {
    std::function<tidegate::future<void>(tens::batch_type)> back_end() {
        return [this](tens::batch_type calls) {
            std::string name;
            for (auto& call : calls) {
                name += std::to_string(call.request);
                if (call.request != 14) call.reply(call.request * 10);
                if (call.request == 13) call.fail(test::failure("unlucky"));
            }
            if (is_slow) return begin(name);
            log.push_back(name);
            return tidegate::make_ready_future();
        };
    }

    static tidegate::lazy<int> ask_once(tens& store, int request, std::shared_ptr<int> /*held*/) {
        co_return co_await store.call(request);
    }

    /// Through a nested coroutine, whose caller has not suspended when the request is made.
    tidegate::lazy<int> ask(tens& store, int request) const {
        auto inner = ask_once(store, request, in_frame);
        co_return co_await std::move(inner);
    }

    tidegate::future<int> start(tens& store, int request) {
        return tidegate::spawn(main.get_executor(), ask(store, request));
    }

    std::shared_ptr<int> in_frame = std::make_shared<int>();
    bool is_slow = false;
};

}  // namespace

TEST_CASE_METHOD(call_stage, "awaited calls and futures share a batch, and each gets its answer",
                 "[batcher]") {
    tens store{main, back_end()};
    auto submitted = store.submit(1);
    auto answered = start(store, 2);
    auto failed = start(store, 13);
    auto forgotten = start(store, 14);
    main.poll();
    CHECK(log == names{"121314"});
    CHECK(take_value(submitted) == 10);
    CHECK(take_value(answered) == 20);
    CHECK_THROWS_WITH(take_value(failed), "unlucky");
    CHECK(take_code(forgotten) == errc::broken_promise);
    CHECK(in_frame.use_count() == 1);
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(call_stage, "a coroutine resumes in the batch's task only on the same executor",
                 "[batcher]") {
    is_slow = true;
    tens store{main, back_end()};
    tidegate::manual_executor other;
    auto here = start(store, 1);
    auto elsewhere = tidegate::spawn(other.get_executor(), ask(store, 2));
    other.poll();
    main.poll();
    running.at("21").set_value();
    CHECK(main.poll() == 1);
    CHECK(take_value(here) == 10);
    CHECK_FALSE(elsewhere.is_ready());
    other.poll();
    CHECK(take_value(elsewhere) == 20);
}

TEST_CASE_METHOD(call_stage, "an awaited call is refused as a submitted one is", "[batcher]") {
    tens store{main, back_end(), {.max_queued = 2}};
    SECTION("beyond max_queued") {
        std::vector<tidegate::future<int>> answers;
        for (const int request : {1, 2, 3}) answers.push_back(start(store, request));
        main.poll();
        CHECK(log == names{"12"});
        CHECK(take_code(answers[2]) == errc::queue_full);
    }
    SECTION("after close") {
        auto accepted = store.submit(1);
        store.close();
        auto late = start(store, 2);
        main.poll();
        CHECK(take_value(accepted) == 10);
        CHECK(take_code(late) == errc::closed);
    }
    SECTION("on another thread") {
        tidegate::future<int> stray;
        std::thread([&] {
            stray = tidegate::spawn(tidegate::inline_executor{}, ask(store, 1));
        }).join();
        CHECK(take_code(stray) == errc::wrong_thread);
    }
    SECTION("a second time") {
        auto twice = tidegate::async(main.get_executor(), [&]() -> tidegate::lazy<void> {
            auto call = store.call(1);
            for (int i = 0; i < 2; ++i) co_await static_cast<tens::call_type&&>(call);
        });
        main.poll();
        CHECK(log == names{"1"});
        CHECK(take_code(twice) == errc::no_state);
    }
}

TEST_CASE_METHOD(call_stage, "every awaited call ends, however its batcher is shut down",
                 "[batcher][runner]") {
    is_slow = true;
    std::optional<tens> store;
    store.emplace(main, back_end(), tidegate::batcher_options{.max_batch = 3});
    tidegate::keyed_runner<int, tidegate::service_policy<>> runner{main};
    std::vector<tidegate::future<int>> answers;
    for (const int n : {0, 1, 2, 3, 4}) {
        answers.push_back(runner.submit_with_result(n, [&, n] { return ask(*store, n); }));
    }
    CHECK(store->status().queued == 2);
    CHECK(runner.status().in_flight == 5);

    std::error_code sent;
    std::error_code unsent = errc::cancelled;
    SECTION("cancel") { store->cancel(); }
    SECTION("destruction") { store.reset(); }
    SECTION("destruction on another thread") {
        std::thread([&] { store.reset(); }).join();
    }
    SECTION("an executor that drops its mail") {
        main.cancel();
        sent = unsent = errc::executor_closed;
    }
    finish("012");
    CHECK(log == names{"012"});
    for (std::size_t n = 0; n < 5; ++n) CHECK(take_code(answers[n]) == (n < 3 ? sent : unsent));
    CHECK(in_frame.use_count() == 1);
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(call_stage, "a closed executor may destroy a coroutine that owns its batcher",
                 "[batcher]") {
    auto done = tidegate::async(main.get_executor(), [this]() -> tidegate::lazy<int> {
        tens store{main, back_end()};
        main.close();
        co_return co_await ask(store, 1);
    });
    main.poll();
    CHECK(take_code(done) == errc::executor_closed);
    CHECK(in_frame.use_count() == 1);
    CHECK(unread.texts().empty());
}

// AddressSanitizer sees it if flush() goes on in a batcher that is gone.
TEST_CASE_METHOD(call_stage, "flush() may end the coroutine that owns its batcher", "[batcher]") {
    const auto drop_mail = [this](tens::batch_type /*calls*/) { main.cancel(); };
    tens* owned = nullptr;
    auto done = tidegate::async(main.get_executor(), [&]() -> tidegate::lazy<int> {
        tens store{main, drop_mail};
        owned = &store;
        co_return co_await ask(store, 1);
    });
    REQUIRE(main.run_one());
    owned->flush();
    CHECK(take_code(done) == errc::executor_closed);
    CHECK(in_frame.use_count() == 1);
}

TEST_CASE_METHOD(call_stage, "a failed call whose coroutine is dropped is reported", "[batcher]") {
    tens store{main, back_end()};
    tidegate::manual_executor other;
    auto lost = tidegate::spawn(other.get_executor(), ask(store, 13));
    other.poll();
    other.close();
    main.poll();
    CHECK(take_code(lost) == errc::executor_closed);
    CHECK(unread.texts() == names{"unlucky"});
}

TEST_CASE_METHOD(call_stage, "a service's coroutines keep their key across calls, and may fail",
                 "[batcher][runner]") {
    tens store{main, back_end()};
    tidegate::keyed_runner<int, tidegate::service_policy<>> runner{main};
    const auto twice = [&](int request) {
        return [&store, request]() -> tidegate::lazy<void> {
            const int first = co_await store.call(request);
            co_await store.call(first);
        };
    };
    runner.submit(1, twice(1));
    runner.submit(1, twice(13));
    runner.submit(1, twice(3));
    runner.submit(2, twice(2));
    runner.on_non_record(parallel, quick("commit"));
    auto drained = runner.drain();
    main.poll();
    CHECK(log == names{"12", "1020", "13", "3", "30", "commit"});
    CHECK_FALSE(take_code(drained));
    CHECK(unread.texts() == names{"unlucky"});
}

TEST_CASE_METHOD(stage, "a task ends without a hop, but never inside the user's code", "[runner]") {
    tidegate::keyed_runner<int> runner{main};
    tidegate::manual_executor other;
    const auto first_then_next = [&](std::function<tidegate::future<void>()> first) {
        runner.submit(1, std::move(first));
        runner.submit(1, quick("next"));
    };
    SECTION("its last step is a task of the runner's executor") {
        first_then_next([&] { return tidegate::async(main.get_executor(), quick("step")); });
        CHECK(main.poll() == 1);
    }
    SECTION("its last step is a task of another executor on the same thread") {
        first_then_next([&] { return tidegate::async(other.get_executor(), quick("step")); });
        other.poll();
        CHECK(log == names{"step"});
    }
    SECTION("a continuation fulfils its promise") {
        first_then_next([&] { return running["first"].get_future(); });
        (void)tidegate::async(main.get_executor(), [] {}).then(tidegate::inline_executor{}, [&] {
            running.at("first").set_value();
            log.emplace_back("step");
        });
    }
    main.poll();
    CHECK(log == names{"step", "next"});
}
