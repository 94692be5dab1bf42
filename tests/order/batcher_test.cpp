// batcher: when it sends, how answers and failures come back, and its limits.
#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

using int_batcher = tidegate::batcher<int, int>;
using int_batch = int_batcher::batch_type;
using int_back_end = std::function<tidegate::future<void>(int_batch)>;

/// Its back ends answer ten times the request, and log a batch as its requests run together.
struct store_stage : stage {
    static std::string answer(int_batch calls) {
        std::string name;
        for (auto& call : calls) {
            name += std::to_string(call.request);
            call.reply(call.request * 10);
        }
        return name;
    }

    int_back_end quick_store() {
        return [this](int_batch calls) {
            log.push_back(answer(calls));
            return tidegate::make_ready_future();
        };
    }

    int_back_end slow_store() {
        return [this](int_batch calls) { return begin(answer(calls)); };
    }

    /// Asks for the next `count` numbers, so that `answers[n]` belongs to request n.
    void ask(int_batcher& store, int count) {
        while (count-- > 0) answers.push_back(store.submit(static_cast<int>(answers.size())));
    }

    int value(std::size_t n) { return std::move(answers.at(n)).get(); }
    std::error_code code(std::size_t n) { return code_of(std::move(answers.at(n))); }

    std::vector<tidegate::future<int>> answers;
};

/// A request that cannot be moved, only copied, and that may fail to be.
struct fragile {
    explicit fragile(bool breaks) : throws(breaks) {}
    fragile(const fragile& other) : throws(other.throws) {
        if (throws) throw std::runtime_error("no copy");
    }

    bool throws;
};

}  // namespace

TEST_CASE_METHOD(store_stage, "a full batch goes at once, and the rest when the loop is idle",
                 "[batcher]") {
    int_batcher store{main, quick_store(), {.max_batch = 3}};
    ask(store, 4);
    CHECK(log == names{"012"});
    CHECK(store.status().queued == 1);
    CHECK_FALSE(answers[0].is_ready());

    main.get_executor().execute([&] { ask(store, 1); });
    main.poll();
    CHECK(log == names{"012", "34"});
    for (int n = 0; n < 5; ++n) CHECK(value(static_cast<std::size_t>(n)) == n * 10);
}

TEST_CASE_METHOD(store_stage, "a back end may sort and compact its batch", "[batcher]") {
    int_batcher store{main, [](int_batch calls) {
                          std::stable_sort(
                              calls.begin(), calls.end(),
                              [](const auto& a, const auto& b) { return a.request > b.request; });
                          for (auto& call : calls) {
                              if (call.request % 2 == 1) call.reply(-call.request);
                          }
                          const auto rest = std::ranges::remove_if(
                              calls, [](const auto& call) { return call.request % 2 == 1; });
                          answer(calls.first(calls.size() - rest.size()));
                      }};
    ask(store, 6);
    main.poll();
    for (int n = 0; n < 6; ++n)
        CHECK(value(static_cast<std::size_t>(n)) == (n % 2 == 1 ? -n : n * 10));
}

TEST_CASE_METHOD(store_stage, "dependent requests on a quiet mailbox need no timer", "[batcher]") {
    tidegate::mailbox home;
    int_batcher store{home, quick_store()};
    auto last = store.submit(1).then(home.get_executor(), [&](int n) { return store.submit(n); });
    const int answer = home.run_until(std::move(last));
    CHECK(answer == 100);
    CHECK(log == names{"1", "10"});
}

TEST_CASE_METHOD(store_stage, "endless other mail does not hold a request back", "[batcher]") {
    int_batcher store{main, quick_store()};
    int turns = 0;
    const std::function<void()> busy = [&] {
        if (log.empty() && ++turns < 100'000) main.get_executor().execute(busy);
    };
    ask(store, 1);
    busy();
    main.poll();
    CHECK(turns < 5000);
}

TEST_CASE_METHOD(store_stage, "flush sends what has gathered, and no empty batch", "[batcher]") {
    int_batcher store{main, quick_store()};
    ask(store, 2);
    store.flush();
    CHECK(log == names{"01"});
    store.flush();
    main.poll();
    CHECK(log == names{"01"});
}

TEST_CASE_METHOD(store_stage, "requests gather behind a busy back end, up to max_queued",
                 "[batcher]") {
    int_batcher store{
        main, slow_store(), {.max_batch = 2, .max_batches_in_flight = 1, .max_queued = 3}};
    ask(store, 6);
    store.flush();
    main.poll();
    CHECK(log == names{"01"});
    CHECK(store.status().queued == 3);
    CHECK(store.status().batches_in_flight == 1);
    CHECK(code(5) == errc::queue_full);

    for (const char* name : {"01", "23", "4"}) finish(name);
    CHECK(log == names{"01", "23", "4"});
    CHECK(value(4) == 40);
    CHECK(store.status().batches_in_flight == 0);
}

TEST_CASE_METHOD(store_stage, "a batch's answers hop back together, to the owner", "[batcher]") {
    int_batcher store{main, slow_store(), {.max_batch = 3}};
    ask(store, 3);
    main.poll();
    std::thread([&] { running.at("012").set_value(); }).join();
    CHECK_FALSE(answers[0].is_ready());
    CHECK(main.poll() == 1);
    CHECK(value(0) == 0);
    CHECK(value(2) == 20);
}

TEST_CASE_METHOD(store_stage, "each call gets its last answer, or a failure", "[batcher]") {
    int_batcher store{main, [](int_batch calls) {
                          calls[0].fail(test::failure("replaced"));
                          calls[0].reply(1);
                          calls[1].fail(test::failure("no such row"));
                      }};
    ask(store, 3);
    main.poll();
    CHECK(value(0) == 1);
    CHECK_THROWS_WITH(value(1), "no such row");
    CHECK(code(2) == errc::broken_promise);
}

TEST_CASE_METHOD(store_stage, "a failed batch fails all its calls, and the next is still sent",
                 "[batcher]") {
    const bool throws = GENERATE(true, false);
    int_batcher store{main, int_back_end([&](int_batch calls) {
                          if (answer(calls) != "01") return tidegate::make_ready_future();
                          if (throws) throw std::runtime_error("down");
                          return tidegate::make_failed_future(test::failure("down"));
                      })};
    ask(store, 2);
    main.poll();
    ask(store, 1);
    main.poll();
    CHECK_THROWS_WITH(value(0), "down");
    CHECK_THROWS_WITH(value(1), "down");
    CHECK(value(2) == 20);
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(store_stage, "a back end may submit, and is not re-entered", "[batcher]") {
    std::optional<int_batcher> store;
    const int_back_end submitting = [&](int_batch calls) {
        if (calls[0].request == 0) ask(*store, 3);
        store->flush();
        return quick_store()(calls);
    };
    store.emplace(main, submitting, tidegate::batcher_options{.max_batch = 2});
    ask(*store, 1);
    main.poll();
    CHECK(log == names{"0", "12", "3"});
    CHECK(value(3) == 30);
}

TEST_CASE_METHOD(store_stage, "every request settles, however a batcher is shut down",
                 "[batcher]") {
    const auto capture = std::make_shared<int>();
    std::optional<int_batcher> store;
    store.emplace(main, int_back_end([capture, serve = slow_store()](int_batch calls) {
                      return serve(calls);
                  }),
                  tidegate::batcher_options{.max_batch = 2, .max_batches_in_flight = 1});
    ask(*store, 5);
    std::error_code sent;
    std::error_code unsent = errc::cancelled;
    SECTION("close") {
        for (int i = 0; i < 2; ++i) store->close();
        CHECK(code_of(store->submit(9)) == errc::closed);
        unsent.clear();
    }
    SECTION("cancel") {
        for (int i = 0; i < 2; ++i) store->cancel();
        CHECK(code_of(store->submit(9)) == errc::closed);
    }
    SECTION("destruction") { store.reset(); }
    SECTION("destruction on another thread") {
        std::thread([&] { store.reset(); }).join();
    }
    SECTION("a closed executor") {
        main.close();
        sent = unsent = errc::executor_closed;
    }
    CHECK(capture.use_count() == 2);
    for (std::size_t next = 0; next < log.size();) finish(std::string(log[next++]));
    for (std::size_t n = 0; n < 5; ++n) CHECK(code(n) == (n < 2 ? sent : unsent));
    store.reset();
    CHECK(capture.use_count() == 1);
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(store_stage, "a request to a closed executor fails at once", "[batcher]") {
    int_batcher store{main, quick_store()};
    main.close();
    ask(store, 2);
    CHECK(code(0) == errc::executor_closed);
    CHECK(code(1) == errc::executor_closed);
}

TEST_CASE_METHOD(stage, "requests may be move-only and answers void", "[batcher]") {
    std::unique_ptr<int> taken;
    tidegate::batcher<std::unique_ptr<int>, void> store{main, [&](auto calls) {
                                                            taken = std::move(calls[0].request);
                                                            calls[0].reply();
                                                        }};
    auto done = store.submit(std::make_unique<int>(5));
    main.poll();
    CHECK_FALSE(take_code(done));
    CHECK(*taken == 5);
}

TEST_CASE_METHOD(stage, "a request that cannot be stored leaves no trace", "[batcher]") {
    tidegate::batcher<fragile, void> store{main, [&](auto) { log.emplace_back("batch"); }};
    CHECK_THROWS_WITH(store.submit(fragile(true)), "no copy");
    store.flush();
    main.poll();
    CHECK(log.empty());
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(store_stage, "misuse of a batcher throws and names the cause", "[batcher]") {
    const auto make = [&](tidegate::batcher_options options) {
        const int_batcher made{main, quick_store(), options};
    };
    CHECK_THROWS_WITH(make({.max_batch = 0}), Contains("max_batch must"));
    CHECK_THROWS_WITH(make({.max_batches_in_flight = 0}), Contains("max_batches_in_flight"));
    CHECK_THROWS_WITH(make({.max_queued = 0}), Contains("max_queued"));

    int_batcher store{main, quick_store()};
    std::error_code refusal;
    std::thread([&] { refusal = code_thrown_by([&] { return store.submit(1); }); }).join();
    CHECK(refusal == errc::wrong_thread);
}
