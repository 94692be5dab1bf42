// L1: records on 100,000 keys, each reading a store that takes 1 ms a call, whatever its size.
#include <chrono>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include <tidegate/order.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

using key = std::uint32_t;

constexpr key key_count = 100'000;

void wait_for_the_store() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }
std::uint64_t stored_value(key id) { return splitmix64(id); }

std::uint64_t sum_of_values(std::span<const key> keys) {
    return std::transform_reduce(keys.begin(), keys.end(), std::uint64_t{0}, std::plus{},
                                 stored_value);
}

// Its cost for each record is the same however many there are, so a round is kept short.
void one_call_at_a_time(benchmark::State& state) {
    const std::vector<key> keys = uniform_keys(100, key_count);
    const std::uint64_t expected = sum_of_values(keys);
    measure(state, std::ssize(keys), [&] {
        std::uint64_t sum = 0;
        for (const key each : keys) {
            wait_for_the_store();
            sum += stored_value(each);
        }
        check(sum == expected);
    });
}

// The store still serves one call at a time.
void batched_by_key(benchmark::State& state) {
    const std::vector<key> keys = uniform_keys(key_count, key_count);
    const std::uint64_t expected = sum_of_values(keys);

    tidegate::mailbox main;
    const tidegate::thread_pool store{1};
    tidegate::batcher<key, std::uint64_t> reads{
        main, [&](tidegate::batch<key, std::uint64_t> batch) {
            return tidegate::async(store.get_executor(), [batch] {
                wait_for_the_store();
                for (auto& call : batch) call.reply(stored_value(call.request));
            });
        }};
    tidegate::keyed_runner<key> runner{main};

    measure(state, std::ssize(keys), [&] {
        std::uint64_t sum = 0;
        for (const key each : keys) {
            runner.submit(each, [&, each] {
                return reads.submit(each).then(main.get_executor(),
                                               [&](std::uint64_t value) { sum += value; });
            });
        }
        main.run_until(runner.drain());
        check(sum == expected);
    });
}

BENCHMARK(one_call_at_a_time)->Name("L1/blocking")->UseRealTime();
BENCHMARK(batched_by_key)->Name("L1/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
