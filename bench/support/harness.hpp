// How a benchmark is timed and checked, so that both sides of a comparison are treated alike.
//
//     void f1(benchmark::State& state) {
//         bench::measure(state, ops_per_round, [&] { /* one round, checked */ });
//     }
//     BENCHMARK(f1)->Name("F1/tidegate")->UseRealTime();
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include <benchmark/benchmark.h>

namespace bench {

/// Returns `value`, of which the optimiser then knows nothing.
template <std::integral T>
T opaque(T value) {
    asm volatile("" : "+r"(value));
    return value;
}

/// Makes `object` escape, so that the optimiser must really build it and read it again.
template <class T>
void keep(T& object) {
    asm volatile("" : : "r"(&object) : "memory");
}

/// Ends the program unless `holds`: a wrong result has no speed.
inline void check(bool holds, const char* failure = "wrong result") {
    if (holds) [[likely]] {
        return;
    }
    std::fprintf(stderr, "benchmark failed: %s\n", failure);
    std::abort();
}

/// Calls of operator new on all threads. Stays 0 in a program without counting_new.cpp.
inline std::atomic<std::int64_t> allocations{0};
/// The bytes that those calls hold now, and the most that they have held.
inline std::atomic<std::int64_t> live_bytes{0};
inline std::atomic<std::int64_t> peak_bytes{0};

/// The least time for an operation in any slice of about 20,000 operations. Other load on the host
/// comes and goes within a sample, and only ever adds time.
class fastest_slice {
public:
    explicit fastest_slice(std::int64_t ops) : rounds_(1 + 20'000 / ops), ops_(rounds_ * ops) {}

    void count_round() {
        if (++done_ % rounds_ != 0) return;
        const auto now = std::chrono::steady_clock::now();
        const std::chrono::duration<double, std::nano> slice = now - start_;
        least_ = std::min(least_, slice.count() / static_cast<double>(ops_));
        start_ = now;
    }

    [[nodiscard]] double nanoseconds() const { return done_ < rounds_ ? 0 : least_; }

private:
    std::int64_t rounds_;
    std::int64_t ops_;
    std::int64_t done_ = 0;
    double least_ = std::numeric_limits<double>::max();
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Warms `round` up, then times it and counts its allocations. A round does `ops` operations.
/// `tidy_up` runs after each round, off the clock, for a check too slow to be part of it.
template <std::invocable Round, class TidyUp = std::nullptr_t>
void measure(benchmark::State& state, std::int64_t ops, Round round, TidyUp tidy_up = nullptr) {
    const std::int64_t bytes_before = live_bytes;
    peak_bytes = bytes_before;
    round();
    if constexpr (std::invocable<TidyUp>) tidy_up();

    const std::int64_t allocations_before = allocations;
    fastest_slice fastest(ops);
    for ([[maybe_unused]] auto iteration : state) {
        round();
        fastest.count_round();
        if constexpr (std::invocable<TidyUp>) {
            state.PauseTiming();
            tidy_up();
            state.ResumeTiming();
        }
    }
    const std::int64_t allocated = allocations - allocations_before;

    const std::int64_t total_ops = state.iterations() * ops;
    state.SetItemsProcessed(total_ops);
    state.counters["allocations_per_op"] =
        static_cast<double>(allocated) / static_cast<double>(total_ops);
    state.counters["fastest_ns"] = fastest.nanoseconds();
    state.counters["peak_bytes"] = static_cast<double>(peak_bytes - bytes_before);
}

}  // namespace bench
