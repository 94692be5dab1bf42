// What the machine charges for the steps that everything is made of, how long one hop takes, and
// what an executor with nothing to do costs.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <thread>
#include <utility>
#include <vector>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tidegate/future.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr int steps_per_round = 1'000;

void exchange_uncontended(benchmark::State& state) {
    std::atomic<int> word{0};
    keep(word);
    measure(state, steps_per_round, [&] {
        for (int i = 0; i < steps_per_round; ++i) word.exchange(i);
    });
}

/// The least that passing one result safely takes: clear a word, exchange it, and read it back.
void hand_over_a_word(benchmark::State& state) {
    std::atomic<int> word{0};
    keep(word);
    measure(state, steps_per_round, [&] {
        for (int i = 0; i < steps_per_round; ++i) {
            word.store(0, std::memory_order_relaxed);
            check(word.exchange(1) == 0 && word.load(std::memory_order_acquire) == 1);
        }
    });
}

/// The least that an epoch's accounting takes: one count in memory goes down and another up.
void turn_over_counts(benchmark::State& state) {
    measure(state, steps_per_round, [] {
        int closed = steps_per_round;
        int open = 0;
        for (int i = 0; i < steps_per_round; ++i) {
            keep(--closed);
            keep(++open);
        }
        check(closed == 0 && open == steps_per_round);
    });
}

/// Each read gives the address of the next, in one random cycle through `bytes` of memory.
void chase_pointers(benchmark::State& state, std::size_t bytes) {
    struct alignas(64) line {
        const line* next = this;
    };
    std::vector<line> lines(bytes / sizeof(line));
    for (std::size_t i = 1; i < lines.size(); ++i) {
        std::swap(lines[i].next, lines[splitmix64(i) % i].next);
    }
    measure(state, std::ssize(lines), [&] {
        const line* at = lines.data();
        for (std::size_t i = 0; i < lines.size(); ++i) at = at->next;
        check(at == lines.data());
    });
}

void allocate_and_free(benchmark::State& state) {
    measure(state, steps_per_round, [] {
        for (int i = 0; i < steps_per_round; ++i) {
            void* block = std::malloc(64);
            keep(block);
            std::free(block);
        }
    });
}

/// Two threads pass one word to and fro. Each spins or sleeps while the other has it.
void pass_a_word(benchmark::State& state, bool sleeps) {
    enum : int { here, there, over };
    alignas(128) std::atomic<int> word{here};
    const auto pass = [&word, sleeps](int to) {
        word.store(to, std::memory_order_release);
        if (sleeps) ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    };
    const auto wait_while = [&word, sleeps](int away) {
        for (unsigned turns = 1;; ++turns) {
            if (const int seen = word.load(std::memory_order_acquire); seen != away) return seen;
            if (sleeps) ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, away, nullptr);
            if (turns % 16'384 == 0) std::this_thread::yield();  // the two may share a core
        }
    };
    const std::jthread partner([pass, wait_while] {
        while (wait_while(here) != over) pass(here);
    });
    measure(state, steps_per_round, [&] {
        for (int i = 0; i < steps_per_round; ++i) {
            pass(there);
            check(wait_while(there) == here);
        }
    });
    pass(over);
}

/// Times each hop to a pool and back by itself, with one reading of the clock in each time.
void hop_after(benchmark::State& state, std::chrono::milliseconds rest) {
    tidegate::mailbox loop;
    const tidegate::thread_pool io{1};
    std::vector<std::chrono::nanoseconds> times;
    times.reserve(static_cast<std::size_t>(state.max_iterations) + 1);
    measure(state, 1, [&] {
        std::this_thread::sleep_for(rest);
        const auto start = std::chrono::steady_clock::now();
        const int answer =
            loop.run_until(tidegate::async(io.get_executor(), [] {
                               return opaque(1);
                           }).then(loop.get_executor(), [](int got) { return got; }));
        times.push_back(std::chrono::steady_clock::now() - start);
        check(answer == 1);
    });
    std::sort(times.begin(), times.end());
    state.counters["p50"] = static_cast<double>(times[times.size() / 2].count());
    state.counters["p99"] = static_cast<double>(times[times.size() * 99 / 100].count());
}

constexpr auto idle_spell = 1s;

/// Reports the whole process's CPU time, in ns, for each call of `idle`.
void measure_cpu(benchmark::State& state, std::invocable auto idle) {
    std::clock_t used = 0;
    measure(state, 1, [&] {
        const std::clock_t before = std::clock();
        idle();
        used = std::clock() - before;
    });
    state.counters["cpu"] = 1e9 * static_cast<double>(used) / CLOCKS_PER_SEC;
}

void idle_mailbox(benchmark::State& state) {
    tidegate::mailbox loop;
    measure_cpu(state,
                [&] { loop.run_until(tidegate::sleep_for(loop.get_executor(), idle_spell)); });
}

/// The spell starts with a task, so that it includes the spinning that follows one.
void idle_pool(benchmark::State& state) {
    const tidegate::thread_pool io{4};
    measure_cpu(state, [&] {
        io.get_executor().execute([] {});
        std::this_thread::sleep_for(idle_spell);
    });
}

BENCHMARK(exchange_uncontended)->Name("floor/atomic")->UseRealTime();
BENCHMARK(hand_over_a_word)->Name("floor/hand_over")->UseRealTime();
BENCHMARK(turn_over_counts)->Name("floor/counts")->UseRealTime();
BENCHMARK_CAPTURE(chase_pointers, near, 1U << 20U)->Name("floor/near")->UseRealTime();
BENCHMARK_CAPTURE(chase_pointers, far, 10U << 20U)->Name("floor/far")->UseRealTime();
BENCHMARK(allocate_and_free)->Name("floor/malloc")->UseRealTime();
BENCHMARK_CAPTURE(pass_a_word, spinning, false)->Name("floor/line")->UseRealTime();
BENCHMARK_CAPTURE(pass_a_word, sleeping, true)->Name("floor/futex")->UseRealTime();
BENCHMARK_CAPTURE(hop_after, warm, 0ms)->Name("hop/warm")->Iterations(200'000)->UseRealTime();
BENCHMARK_CAPTURE(hop_after, asleep, 1ms)->Name("hop/asleep")->Iterations(1'000)->UseRealTime();
BENCHMARK(idle_mailbox)->Name("idle/mailbox")->Iterations(1)->UseRealTime();
BENCHMARK(idle_pool)->Name("idle/pool")->Iterations(1)->UseRealTime();

}  // namespace
}  // namespace bench
