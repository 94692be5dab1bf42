// Timers run in deadline order, can be called off, and let an idle thread sleep.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/threads.hpp"

using namespace std::chrono_literals;
using tidegate::manual_clock;
using tidegate::time_point;

namespace {

constexpr time_point at_second(int second) { return time_point(std::chrono::seconds(second)); }

/// Real time, which counts how often it is read.
struct counted_clock {
    [[nodiscard]] time_point now() const noexcept {
        ++*reads;
        return std::chrono::steady_clock::now();
    }

    std::atomic<int>* reads;
};

struct never_sleep {
    static bool spin(const tidegate::work_probe& has_work) {
        while (!has_work()) std::this_thread::yield();
        return true;
    }
};

/// Sets timers out of order, and returns the order in which they ran.
tidegate::future<std::string> order_of_timers(tidegate::timer_executor auto place,
                                              manual_clock clock) {
    const auto log = std::make_shared<std::string>();
    const auto set = [&](int second, char letter) {
        return place.execute_at(at_second(second), [log, letter] { *log += letter; });
    };
    set(3, 'd');
    set(2, 'b');
    const tidegate::timer cancelled = set(2, 'x');
    set(2, 'c');
    set(1, 'a');
    set(4, 'y');
    cancelled.cancel();
    auto done = tidegate::sleep_until(place, at_second(3)).then(tidegate::inline_executor{}, [log] {
        return *log;
    });
    clock.advance(3s);
    return done;
}

}  // namespace

TEST_CASE("timers run by deadline, and ties in the order they were set", "[timer]") {
    const manual_clock clock;
    SECTION("on a mailbox") {
        tidegate::mailbox main(clock);
        CHECK(main.run_until(order_of_timers(main.get_executor(), clock)) == "abcd");
        CHECK(main.pending_timers() == 1);
    }
    SECTION("on a pool") {
        const tidegate::thread_pool pool(1, clock);
        CHECK(order_of_timers(pool.get_executor(), clock).get() == "abcd");
        CHECK(pool.pending_timers() == 1);
    }
}

TEST_CASE("timers agree with a sorted map under random sets, cancels and advances", "[timer]") {
    const unsigned seed = GENERATE(1U, 2U, 3U);
    CAPTURE(seed);
    std::mt19937 random(seed);
    manual_clock clock;
    tidegate::manual_executor loop(clock);
    using key = std::pair<time_point, std::size_t>;
    std::map<key, std::size_t> model;
    std::vector<std::pair<key, tidegate::timer>> handles;
    std::vector<std::size_t> ran;

    for (int step = 0; step < 3000; ++step) {
        const auto choice = random() % 10;
        if (choice < 6 || handles.empty()) {
            const std::size_t id = handles.size();
            const time_point deadline =
                clock.now() + at_second(static_cast<int>(random() % 60)).time_since_epoch() - 2s;
            model.emplace(key{deadline, id}, id);
            handles.emplace_back(
                key{deadline, id},
                loop.get_executor().execute_at(deadline, [&ran, id] { ran.push_back(id); }));
        } else if (choice < 9) {
            const std::size_t age = random() % std::min<std::size_t>(handles.size(), 200);
            const auto& [name, timer] = handles[handles.size() - 1 - age];
            REQUIRE(timer.cancel() == (model.erase(name) == 1));
        } else {
            clock.advance(1s);
            std::vector<std::size_t> due;
            while (!model.empty() && model.begin()->first.first <= clock.now()) {
                due.push_back(model.extract(model.begin()).mapped());
            }
            loop.poll();
            REQUIRE(std::exchange(ran, {}) == due);
        }
        REQUIRE(loop.pending_timers() == model.size());
    }
}

TEST_CASE("cancelling or closing frees a timer's captures without time passing", "[timer]") {
    tidegate::manual_executor loop;
    const auto capture = std::make_shared<int>();
    const auto timer = loop.get_executor().execute_at(time_point::max(), [capture] {});
    CHECK(capture.use_count() == 2);
    SECTION("cancel") { CHECK(timer.cancel()); }
    SECTION("close") {
        loop.close();
        CHECK_FALSE(loop.get_executor().execute_at(at_second(0), [capture] {}).cancel());
    }
    CHECK(capture.use_count() == 1);
    CHECK_FALSE(timer.cancel());
    CHECK(loop.poll() == 0);
}

TEST_CASE("handles of a destroyed executor do not touch the timers of the next", "[timer]") {
    std::optional<tidegate::manual_executor> loop(std::in_place);
    const auto stale_executor = loop->get_executor();
    const auto stale_timer = stale_executor.execute_at(at_second(1), [] {});
    loop.emplace();
    loop->get_executor().execute_at(at_second(1), [] {});
    CHECK_FALSE(stale_timer.cancel());
    stale_executor.execute_at(at_second(1), [] {});
    CHECK(loop->pending_timers() == 1);
}

TEST_CASE("a flood of mail does not hold back a due timer", "[timer]") {
    tidegate::manual_executor loop;
    int runs = 0;
    for (int i = 0; i < 100; ++i) loop.get_executor().execute([&runs] { ++runs; });
    loop.get_executor().execute_at(at_second(0), [] {});
    while (runs < 20) loop.run_one();
    CHECK(loop.pending_timers() == 0);
}

TEST_CASE("an idle executor sleeps until its deadline and does not poll", "[timer]") {
    std::atomic<int> reads{0};
    SECTION("a mailbox") {
        tidegate::mailbox main(counted_clock{&reads}, tidegate::sleep_at_once{});
        main.run_until(tidegate::sleep_for(main.get_executor(), 30ms));
    }
    SECTION("a pool") {
        const tidegate::thread_pool pool(1, counted_clock{&reads}, tidegate::sleep_at_once{});
        tidegate::sleep_for(pool.get_executor(), 30ms).get();
    }
    CHECK(reads >= 2);
    CHECK(reads <= 10);
}

TEST_CASE("timers run under a wait policy that never sleeps", "[timer]") {
    const time_point start = std::chrono::steady_clock::now();
    SECTION("on a mailbox") {
        tidegate::mailbox main(never_sleep{});
        main.run_until(tidegate::sleep_until(main.get_executor(), start + 5ms));
    }
    SECTION("on a pool") {
        const tidegate::thread_pool pool(1, never_sleep{});
        tidegate::sleep_until(pool.get_executor(), start + 5ms).get();
    }
    CHECK(std::chrono::steady_clock::now() >= start + 5ms);
}

TEST_CASE("an advance on another thread wakes a sleeping executor", "[timer]") {
    manual_clock clock;
    tidegate::mailbox main(clock, tidegate::sleep_at_once{});
    const tidegate::thread_pool pool(2, clock, tidegate::sleep_at_once{});
    const int rounds = test::scaled(10'000);
    for (int round = 1; round <= rounds; ++round) {
        auto both =
            tidegate::when_all(tidegate::sleep_until(main.get_executor(), at_second(round)),
                               tidegate::sleep_until(pool.get_executor(), at_second(round)));
        pool.get_executor().execute([&clock] { clock.advance(1s); });
        main.run_until(std::move(both));
    }
    CHECK(clock.now() == at_second(rounds));
}

TEST_CASE("a timer that blocks holds back no other while a pool thread is free", "[timer]") {
    const tidegate::thread_pool pool(4, tidegate::sleep_at_once{});
    const auto place = pool.get_executor();
    for (int round = 0; round < 200; ++round) {
        std::promise<void> second_ran;
        std::promise<bool> first_saw_it;
        auto seen = first_saw_it.get_future();
        const time_point deadline = place.now() + 500us;
        place.execute_at(
            deadline, [second = second_ran.get_future(), saw = std::move(first_saw_it)]() mutable {
                saw.set_value(second.wait_for(10s) == std::future_status::ready);
            });
        place.execute_at(deadline, [ran = std::move(second_ran)]() mutable { ran.set_value(); });
        REQUIRE(seen.get());
    }
}
