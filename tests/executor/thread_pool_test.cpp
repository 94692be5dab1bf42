// Where and when a thread pool runs its tasks, and how it shuts down.
#include <atomic>
#include <cstddef>
#include <latch>
#include <memory>
#include <numeric>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>

#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

using tidegate::thread_pool;

TEST_CASE("a pool of no threads is refused", "[thread_pool]") {
    CHECK_THROWS_WITH(thread_pool(0), Contains("the number of threads must be at least 1"));
}

TEST_CASE("a pool knows its own threads from another pool's", "[thread_pool]") {
    bool own = false;
    bool foreign = true;
    {
        const thread_pool other{1};
        const thread_pool pool{2};
        CHECK(pool.size() == 2);
        CHECK_FALSE(pool.owns_this_thread());
        pool.get_executor().execute([&] {
            own = pool.owns_this_thread();
            foreign = other.owns_this_thread();
        });
    }
    CHECK(own);
    CHECK_FALSE(foreign);
}

TEST_CASE("a pool starts tasks in posting order and finishes them before it goes",
          "[thread_pool]") {
    std::vector<int> posted(1000);
    std::iota(posted.begin(), posted.end(), 0);
    std::vector<int> ran;
    {
        const thread_pool pool{1};
        for (const int i : posted) pool.get_executor().execute([&ran, i] { ran.push_back(i); });
    }
    CHECK(ran == posted);
}

TEST_CASE("a task that blocks holds back no other while a thread is free", "[thread_pool]") {
    constexpr int threads = 3;
    constexpr int rounds = test::scaled(10'000);
    std::atomic<int> started{0};
    const auto wait_for_the_burst = [&started](int total) {
        for (int seen = started; seen < total; seen = started) started.wait(seen);
    };

    const thread_pool pool{threads, tidegate::sleep_at_once{}};
    for (int total = threads; total <= rounds * threads; total += threads) {
        for (int i = 0; i < threads; ++i) {
            pool.get_executor().execute([&, total] {
                ++started;
                started.notify_all();
                wait_for_the_burst(total);
            });
        }
        wait_for_the_burst(total);
    }
    CHECK(started == rounds * threads);
}

TEST_CASE("close lets a pool's queue run and cancel drops it; neither waits", "[thread_pool]") {
    const auto queued_runs = std::make_shared<int>(0);
    std::latch started{1};
    std::latch release{1};
    std::optional<thread_pool> pool(std::in_place, 1U);
    const auto post_one = [&] { pool->get_executor().execute([queued_runs] { ++*queued_runs; }); };
    pool->get_executor().execute([&] {
        started.count_down();
        release.wait();
    });
    post_one();
    started.wait();
    post_one();

    const bool cancelling = GENERATE(false, true);
    for (int i = 0; i < 2; ++i) cancelling ? pool->cancel() : pool->close();
    post_one();
    CHECK(queued_runs.use_count() == (cancelling ? 1 : 3));

    release.count_down();
    pool.reset();
    CHECK(*queued_runs == (cancelling ? 0 : 2));
}

TEST_CASE("a destroyed pool's executor does not reach the next pool", "[thread_pool]") {
    const tidegate::pool_executor stale = thread_pool(1).get_executor();
    const auto runs = std::make_shared<int>(0);
    {
        const thread_pool successor{1};
        CHECK(stale != successor.get_executor());
        stale.execute([runs] { ++*runs; });
        CHECK(runs.use_count() == 1);
    }
    CHECK(*runs == 0);
}

TEST_CASE("a task that races with a pool's end runs or is dropped, and is never kept",
          "[thread_pool]") {
    const bool cancelling = GENERATE(false, true);
    const auto token = std::make_shared<int>();
    for (int round = 0; round < 100; ++round) {
        std::latch under_way{1};
        std::jthread sender;
        {
            thread_pool pool{2};
            sender = std::jthread([&, place = pool.get_executor()] {
                place.execute([&] { under_way.count_down(); });
                for (int i = 0; i < 500; ++i) place.execute([token] {});
            });
            under_way.wait();
            if (cancelling) pool.cancel();
        }
        sender.join();
        REQUIRE(token.use_count() == 1);
    }
}

TEST_CASE("a pool destroyed by its own task aborts with the reason", "[thread_pool]") {
    const auto child = test::in_child_process([] {
        auto pool = std::make_unique<thread_pool>(1U);
        std::latch survived{1};
        pool->get_executor().execute([&] {
            pool.reset();
            survived.count_down();
        });
        survived.wait();
    });

    CHECK(child.aborted);
    CHECK_THAT(child.printed, Contains("destroyed by its own task"));
}
