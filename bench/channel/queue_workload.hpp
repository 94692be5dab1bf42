// The workload Q1/P: P threads send 32-byte messages, flat out, to one consumer that checks each
// thread's order and blocks when it has nothing to do.
#pragma once

#include <array>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "support/harness.hpp"

namespace bench {

inline constexpr std::int64_t messages_per_round = 1'000'000;
inline constexpr std::size_t queue_capacity = 65536;  // of each ring, where a queue has a bound

struct message {
    std::int64_t producer, serial, value, negated;
};

struct alignas(128) message_sink {
    void operator()(const message& got) {
        check(got.serial == next[static_cast<std::size_t>(got.producer)]++ &&
              got.value + got.negated == 0);
        ++count;
    }

    std::int64_t count = 0;
    std::array<std::int64_t, 8> next{};
};

/// `Queue` is made from the number of producers. It has `push(producer, message)`, and
/// `take(sink)`, which waits for messages and passes on one or more.
template <class Queue>
void send_messages(benchmark::State& state, std::size_t producers) {
    Queue queue(producers);
    const std::int64_t each = messages_per_round / static_cast<std::int64_t>(producers);
    std::barrier start(static_cast<std::ptrdiff_t>(producers) + 1);
    std::atomic<bool> is_over{false};

    std::vector<std::jthread> threads;
    threads.reserve(producers);
    for (std::size_t producer = 0; producer < producers; ++producer) {
        threads.emplace_back([&queue, &start, &is_over, producer, each] {
            for (start.arrive_and_wait(); !is_over; start.arrive_and_wait()) {
                for (std::int64_t i = 0; i < each; ++i) {
                    queue.push(producer, message{static_cast<std::int64_t>(producer), i, i, -i});
                }
            }
        });
    }
    measure(state, messages_per_round, [&] {
        start.arrive_and_wait();
        message_sink sink;
        while (sink.count < messages_per_round) queue.take(sink);
        for (std::size_t i = 0; i < producers; ++i) check(sink.next[i] == each);
    });
    is_over = true;
    start.arrive_and_wait();
}

/// Registers Q1/1, Q1/2 and Q1/5, each followed by `suffix`.
template <class Queue>
bool register_queue(const std::string& suffix) {
    for (const std::size_t producers : {1U, 2U, 5U}) {
        const std::string name = "Q1/" + std::to_string(producers) + suffix;
        benchmark::RegisterBenchmark(name.c_str(), send_messages<Queue>, producers)->UseRealTime();
    }
    return true;
}

}  // namespace bench
