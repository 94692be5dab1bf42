// Producers, futures and the consumer on threads of their own. A lost wake-up shows as a hang.

#include <array>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "queue/fixture.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace queue_test {
namespace {

/// Joins, sends numbers from 0 upwards in every way, and leaves, until the queue closes.
void come_and_go(auto& queue, tidegate::thread_pool& pool, unsigned seed, std::atomic<int>& sent) {
    std::mt19937 random(seed);
    try {
        for (;;) {
            auto subtask = queue.join();
            const int count = static_cast<int>(random() % 40);
            for (int number = 0; number < count; ++number, ++sent) {
                if (const auto way = random() % 16; way == 0) {
                    subtask.push_control(numbered(number));
                } else if (way == 1) {
                    subtask.push_urgent(numbered(-3));
                } else if (way == 2) {
                    const auto make = [number] { return numbered(number); };
                    subtask.push_when(tidegate::async(pool.get_executor(), make), &or_negative);
                } else {
                    subtask.push(numbered(number));
                }
            }
        }
    } catch (const tidegate::error& failure) {
        if (failure.code() != errc::closed) throw;
    }
}

}  // namespace

TEMPLATE_TEST_CASE("pushes for one subtask keep their order across threads", "[queue]",
                   tidegate::default_queue_policy, locking_policy) {
    constexpr int each = 1000;
    fixture<TestType> f({.capacity = 8});
    std::mutex relay_mutex;
    int relayed = 0;
    std::jthread closer([&] {
        std::vector<std::jthread> threads(3);
        for (int thread = 0; thread < 3; ++thread) {
            threads[static_cast<std::size_t>(thread)] = std::jthread([&, thread] {
                for (int i = 0; i < each; ++i) {
                    f.a.push(numbered(thread + 4 * i));  // racing the other threads
                    const std::lock_guard lock(relay_mutex);
                    f.a.push(numbered(3 + 4 * relayed++));  // in one order, whoever pushes
                }
            });
        }
        threads.clear();
        f.queue.close();
    });
    std::array<int, 4> next{};
    int out_of_order = 0;
    on_request check = [&](subtask_id, request got) {
        out_of_order += *got / 4 != next[static_cast<std::size_t>(*got % 4)]++;
    };
    f.queue.run(check, f.note_left);
    CHECK(out_of_order == 0);
    CHECK(next == std::array{each, each, each, 3 * each});
}

TEST_CASE("a producer that waits for room is released by room, leaving or the end", "[queue]") {
    const int way = GENERATE(0, 1, 2, 3);
    fixture<locking_policy> f;
    push_all(f.a, {1});
    auto pending = push_pending(f.a);  // the ring stays more than half full behind it
    push_all(f.a, {2, 3, 4});
    auto outcome = std::async(std::launch::async,
                              [&] { return test::code_thrown_by([&] { push_all(f.a, {5}); }); });
    for (int turn = 0; turn < 100; ++turn) std::this_thread::yield();
    if (way == 0) f.drain();
    if (way == 1) f.a.leave();
    if (way == 2) f.queue.close();
    if (way == 3) f.queue.cancel();
    CHECK(outcome.get() == (way == 0 ? std::error_code{} : errc::closed));
    pending.set_value(numbered(0));
}

TEST_CASE("a producer gets room while another keeps the ring more than half full", "[queue]") {
    (void)GENERATE(range(0, 20));  // the producer is not always asleep in time
    fixture<locking_policy> f({.capacity = 8, .drain_limit = 1});
    push_all(f.a, {1, 2, 3, 4, 5, 6, 7, 8});
    std::atomic<bool> has_started{false};
    auto sleeper = std::async(std::launch::async, [&] {
        has_started = true;
        push_all(f.a, {0});
    });
    while (!has_started) std::this_thread::yield();
    for (int turn = 0; turn < 100; ++turn) std::this_thread::yield();
    (void)f.queue.drain(f.take, f.note_left);
    for (int turn = 0; turn < 8; ++turn) {
        (void)f.queue.drain(f.take, f.note_left);
        push_all(f.a, {9});  // leaves a slot
    }
    sleeper.get();
    CHECK(f.queue.status().subtasks[0].full);
}

TEST_CASE("a consumer with no thread misses no wake-up and gets none too many", "[queue]") {
    constexpr int each = 1000;
    std::array<std::atomic<int>, 2> taken{};
    std::atomic<int> wakes{0};
    std::atomic<int> rests{0};
    on_request count = [&](subtask_id from, request) { ++taken[from]; };
    on_left ignore = [](subtask_id) {};
    std::function<void()> drain;
    std::optional<tidegate::thread_pool> pool(std::in_place, 2U, tidegate::sleep_at_once{});
    const auto post = [&, executor = pool->get_executor()] { executor.execute(drain); };
    tidegate::request_queue<request> queue({}, [&] {
        ++wakes;
        post();
    });
    drain = [&] {
        if (queue.drain(count, ignore) == drain_result::more) return post();
        ++rests;
    };
    const auto send = [&] {
        auto subtask = queue.join();
        for (int i = 0; i < each; ++i) {
            if (i % 4 == 0) {
                push_pending(subtask).set_value(numbered(i));
            } else {
                subtask.push(numbered(i));
            }
            while (taken[subtask.id()] <= i) std::this_thread::yield();
        }
    };
    {
        const std::jthread other(send);
        send();
    }
    while (!queue.status().consumer_idle) std::this_thread::yield();
    pool.reset();
    CHECK(taken[0] + taken[1] == 2 * each);
    CHECK(wakes == rests);
}

TEST_CASE("a flush covers every push that happened before it", "[queue]") {
    constexpr int count = 2000;
    fixture f({.capacity = 64});
    std::atomic<int> pushed{0};
    const auto send = [&] {
        for (int i = 0; i < count; ++i, ++pushed) f.a.push(numbered(i));
    };
    const std::array threads{std::jthread(send), std::jthread(send)};
    int taken = 0;
    int missed = 0;
    on_request count_it = [&](subtask_id, request) { ++taken; };
    while (taken < 2 * count) {
        const int before = pushed;
        f.queue.flush(count_it, f.note_left);
        missed += taken < before;
        std::this_thread::yield();
    }
    CHECK(missed == 0);
}

TEMPLATE_TEST_CASE("subtasks come and go while the queue ends, and no request is lost", "[queue]",
                   tidegate::default_queue_policy, locking_policy) {
    const unsigned seed = GENERATE(range(0U, 8U));
    CAPTURE(seed);
    const bool cancels = seed % 2 == 1;
    std::atomic<int> sent{0};
    int taken = 0;
    int out_of_order = 0;
    std::map<subtask_id, int> last_number;
    on_request check = [&](subtask_id from, request got) {
        int& last = last_number.try_emplace(from, -1).first->second;
        if (*got >= 0) out_of_order += *got <= std::exchange(last, *got);
        ++taken;
    };
    on_left forget = [&](subtask_id from) { last_number.erase(from); };
    {
        tidegate::thread_pool pool{1, tidegate::sleep_at_once{}};
        tidegate::request_queue<request, TestType> queue({.capacity = 1 + seed, .turn = 3});
        std::vector<std::jthread> threads;
        for (const unsigned thread : {0U, 1U, 2U}) {
            threads.emplace_back(
                [&, thread] { come_and_go(queue, pool, 3 * seed + thread, sent); });
        }
        threads.emplace_back([&] {
            while (sent < 600) {
                (void)queue.status();
                std::this_thread::yield();
            }
            cancels ? queue.cancel() : queue.close();
        });
        queue.run(check, forget);
    }
    CHECK(out_of_order == 0);
    CHECK(alive == 0);
    if (!cancels) {
        CHECK(taken == sent);
        CHECK(last_number.empty());
    }
}

}  // namespace queue_test
