// async_submit: producers that may not block keep their order, their epoch and their turn.
#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

using waiting_runner = tidegate::keyed_runner<int>;
using admissions = std::vector<tidegate::future<void>>;

/// Random calls on a runner with timers, each checked against what one task at a time would do.
class random_producer {
    using runner_type = tidegate::keyed_runner<int, tidegate::with_event_timers<>>;

public:
    explicit random_producer(unsigned seed) : random_(seed) {
        runner_.on_timer([this](runner_type::context& timer, tidegate::event_time time) {
            seen_[timer.key()].push_back(-time);
        });
    }

    void step() {
        const std::size_t choice = below(10);
        if (choice < 4) submit(choice != 0);
        if (choice == 4) watermark();
        if (choice > 4 && choice < 8) finish_one();
        if (choice >= 8) main_.run_one();
        const auto now = runner_.status();
        REQUIRE(now.in_flight <= limits_.max_in_flight + 1);  // one more for a timer
    }

    void end() {
        watermark();
        auto drained = runner_.drain();
        for (main_.poll(); !running_.empty(); main_.poll()) finish_one();
        REQUIRE(drained.is_ready());
        take_value(drained);
        for (auto& each : admitted_) take_value(each);
        REQUIRE(seen_ == expected_);
        REQUIRE(committed_ == time_);
    }

private:
    std::size_t below(std::size_t limit) { return random_() % limit; }

    void submit(bool may_wait) {
        const int key = static_cast<int>(below(3));
        const auto task = [this, number = tasks_, time = time_ + 1,
                           barrier = last_serial_](runner_type::context& own) {
            CHECK(committed_ >= barrier);
            CHECK(committed_ < time);
            seen_[own.key()].push_back(number);
            own.set_timer(time);
            return running_.emplace_back().get_future();
        };
        if (may_wait) {
            admitted_.push_back(runner_.async_submit(key, task));
        } else if (!runner_.try_submit(key, task)) {
            return;
        }
        expected_[key].push_back(tasks_++);
    }

    void watermark() {
        ++time_;
        for (auto& [key, events] : expected_) {
            if (events.back() >= 0) events.push_back(-time_);
        }
        const bool is_serial = below(3) == 0;
        if (is_serial) last_serial_ = time_;
        // From a task, where the call does not wait for room.
        tidegate::inline_executor::execute([&] {
            runner_.on_watermark(is_serial ? serial : parallel, time_,
                                 [this, time = time_] { committed_ = time; });
        });
    }

    void finish_one() {
        if (running_.empty()) return;
        std::swap(running_[below(running_.size())], running_.back());
        running_.back().set_value();
        running_.pop_back();
    }

    std::minstd_rand random_;
    tidegate::runner_options limits_{.max_in_flight = 1 + below(4),
                                     .max_per_key = 1 + below(3),
                                     .max_pending_epochs = 1 + below(3)};
    tidegate::manual_executor main_;
    runner_type runner_{main_, limits_};
    std::vector<tidegate::promise<>> running_;
    admissions admitted_;
    std::map<int, std::vector<tidegate::event_time>> seen_;  // a task's number, or minus a time
    std::map<int, std::vector<tidegate::event_time>> expected_;
    tidegate::event_time tasks_ = 0;
    tidegate::event_time time_ = 0;
    tidegate::event_time last_serial_ = 0;
    tidegate::event_time committed_ = 0;
};

}  // namespace

TEST_CASE_METHOD(stage, "a coroutine for each request keeps a key's order", "[async_submit]") {
    waiting_runner runner{main, {.max_in_flight = 2}};
    std::vector<int> order;
    const auto request = [&](int number) -> tidegate::lazy<void> {
        auto admitted = runner.async_submit(1, [&order, number, place = main.get_executor()] {
            order.push_back(number);
            return tidegate::async(place, [] {});
        });
        co_await std::move(admitted);
    };
    admissions requests;
    for (int number = 0; number < 40; ++number) {
        requests.push_back(tidegate::spawn(main.get_executor(), request(number)));
        main.run_one();
    }
    main.poll();
    for (auto& each : requests) take_value(each);
    std::vector<int> expected(40);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(order == expected);
}

TEST_CASE_METHOD(stage, "waiting tasks get the free slots in turn", "[async_submit]") {
    waiting_runner runner{main, {.max_in_flight = 1}};
    CHECK(runner.async_submit(1, slow("a")).is_ready());
    const auto b = runner.async_submit(2, slow("b"));
    const auto c = runner.async_submit(1, slow("c"));
    CHECK(runner.status().waiting == 2);
    CHECK(!b.is_ready());

    finish("a");
    CHECK(b.is_ready());
    CHECK(!c.is_ready());
    finish("b");
    finish("c");
    CHECK(log == names{"a", "b", "c"});
    CHECK(runner.status().waiting == 0);
}

TEST_CASE_METHOD(stage, "a newcomer cannot take the slot of a waiting task", "[async_submit]") {
    waiting_runner runner{main, {.max_in_flight = 1}};
    auto overtook = runner.submit_with_result(1, slow("a")).then(tidegate::inline_executor{}, [&] {
        return runner.try_submit(1, quick("newcomer"));
    });
    (void)runner.async_submit(1, quick("b"));
    finish("a");
    CHECK(!take_value(overtook));
    CHECK(log == names{"a", "b"});
}

TEST_CASE_METHOD(stage, "a stuck key's waiting tasks let other keys pass", "[async_submit]") {
    const bool by_default = GENERATE(true, false);
    waiting_runner runner{
        main, by_default ? tidegate::runner_options{} : tidegate::runner_options{.max_per_key = 2}};
    runner.submit(1, slow("stuck"));
    std::vector<int> order;
    for (int number = 0; number < 7000; ++number) {
        (void)runner.async_submit(1, [&order, number] { order.push_back(number); });
    }
    CHECK(runner.status().in_flight == (by_default ? 3000 : 2));
    CHECK(!runner.has_room(1));
    CHECK(runner.async_submit(2, quick("other")).is_ready());
    CHECK(log == names{"stuck", "other"});

    finish("stuck");
    CHECK(order.size() == 7000);
    CHECK(std::is_sorted(order.begin(), order.end()));
}

TEST_CASE_METHOD(stage, "no commit passes a task that waits for room", "[async_submit]") {
    waiting_runner runner{main, {.max_in_flight = 1}};
    runner.submit(1, slow("a"));
    (void)runner.async_submit(2, slow("b"));
    runner.on_non_record(GENERATE(true, false) ? serial : parallel, quick("commit"));
    (void)runner.async_submit(3, quick("c"));
    finish("a");
    CHECK(log == names{"a", "b"});
    finish("b");
    CHECK(log == names{"a", "b", "commit", "c"});
}

TEST_CASE_METHOD(stage, "what a serial trigger submits goes before the tasks behind it",
                 "[async_submit]") {
    waiting_runner runner{main, {.max_in_flight = 1}};
    runner.submit(1, slow("a"));
    runner.on_non_record(serial, quick("commit"), std::function<void()>([&] {
                             (void)runner.async_submit(1, quick("flush 1"));
                             (void)runner.async_submit(1, quick("flush 2"));
                         }));
    (void)runner.async_submit(1, quick("later"));
    finish("a");
    CHECK(log == names{"a", "flush 1", "flush 2", "commit", "later"});
}

TEST_CASE_METHOD(stage, "a waiting task either runs or its caller hears why not",
                 "[async_submit]") {
    std::optional<waiting_runner> runner(
        std::in_place, main, tidegate::runner_options{.max_in_flight = 1, .max_waiting = 1});
    runner->submit(1, slow("a"));
    auto waiting = runner->async_submit(1, quick("b"));
    CHECK(code_of(runner->async_submit(2, quick("too many"))) == errc::queue_full);

    SECTION("close lets it run") {
        runner->close();
        CHECK(code_of(runner->async_submit(2, quick("too late"))) == errc::closed);
        finish("a");
        take_value(waiting);
        CHECK(log == names{"a", "b"});
    }
    SECTION("a failure") {
        fail("a");
        CHECK_THROWS_WITH(take_value(waiting), "a");
        CHECK(log == names{"a"});
    }
    SECTION("cancel") {
        runner->cancel();
        CHECK(take_code(waiting) == errc::cancelled);
        finish("a");
        CHECK(code_of(runner->drain()) == errc::cancelled);
        CHECK(log == names{"a"});
    }
    SECTION("destruction") {
        runner.reset();
        CHECK(take_code(waiting) == errc::cancelled);
        finish("a");
    }
    SECTION("a closed executor") {
        main.close();
        finish("a");
        CHECK(take_code(waiting) == errc::executor_closed);
    }
    runner.reset();
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(stage, "an earlier epoch's waiting task outlives a later failure",
                 "[async_submit]") {
    waiting_runner runner{main, {.max_per_key = 1}};
    runner.submit(1, slow("a"));
    auto earlier = runner.async_submit(1, quick("b"));
    runner.on_non_record(parallel, quick("commit"));
    auto later = runner.async_submit(1, quick("c"));
    runner.submit(2, throwing("bad"));
    CHECK_THROWS_WITH(take_value(later), "bad");
    finish("a");
    take_value(earlier);
    CHECK(log == names{"a", "bad", "b", "commit"});
}

TEST_CASE("waiting tasks, timers and watermarks keep each key's order", "[async_submit]") {
    for (unsigned seed = 1; seed <= 150; ++seed) {
        CAPTURE(seed);
        random_producer producer(seed * 7919);
        for (int step = 0; step < 80; ++step) producer.step();
        producer.end();
    }
}

TEST_CASE_METHOD(stage, "a map's waiting inputs keep their place among the watermarks",
                 "[async_submit]") {
    tidegate::async_map<int, int> map{
        main,
        [](int n, const std::stop_token&) { return tidegate::make_ready_future(n); },
        [&](int n) { log.push_back(std::to_string(n)); },
        {.capacity = 2}};
    admissions inputs;
    for (int n = 0; n < 6; ++n) {
        inputs.push_back(map.async_submit(n));
        if (n == 3) map.on_watermark(quick("watermark"));
    }
    CHECK(map.status().waiting == 4);
    main.poll();
    for (auto& each : inputs) take_value(each);
    CHECK(log == names{"0", "1", "2", "3", "watermark", "4", "5"});
}

TEST_CASE_METHOD(stage, "a stuck key leaves room in a map that is ordered by key",
                 "[async_submit]") {
    tidegate::promise<> unstick;
    const tidegate::shared_future stuck{unstick.get_future()};
    std::vector<int> emitted;
    tidegate::async_map<int, int> map{
        main,
        [&](int n, std::stop_token /*stop*/) -> tidegate::lazy<int> {
            if (n == 0) co_await stuck.get_future();
            co_return n;
        },
        [&](int n) { emitted.push_back(n); },
        {.order = tidegate::map_order::by_key, .key_of = [](int n) { return n < 0 ? 1U : 0U; }}};
    std::vector<int> expected{-1};
    admissions inputs;
    for (int n = 0; n < 300; ++n) {
        inputs.push_back(map.async_submit(n));
        expected.push_back(n);
    }
    inputs.push_back(map.async_submit(-1));
    map.on_watermark([&] { emitted.push_back(-2); });
    expected.push_back(-2);
    // These fill the free slots with results that cannot pass the watermark.
    for (int n = -10; n > -200; --n) {
        inputs.push_back(map.async_submit(n));
        expected.push_back(n);
    }
    main.poll();
    CHECK(emitted == std::vector{-1});
    CHECK(!map.try_submit(300));

    unstick.set_value();
    main.poll();
    for (auto& each : inputs) take_value(each);
    CHECK(emitted == expected);
}
