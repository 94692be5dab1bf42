// The workloads F1 to F5 on tidegate, with the default policies.
#include <numeric>
#include <utility>
#include <vector>

#include <tidegate/future.hpp>

#include "future/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

void set_and_read(benchmark::State& state) {
    measure(state, pairs_per_round, [] {
        for (int i = 0; i < pairs_per_round; ++i) {
            tidegate::promise<int> promise;
            auto future = promise.get_future();
            keep(promise);
            keep(future);
            promise.set_value(opaque(1));
            check(std::move(future).get() == 1);
        }
    });
}

/// Builds a chain on a pending future, and completes its head.
tidegate::future<int> start_chain(tidegate::executor auto place) {
    tidegate::promise<int> promise;
    auto future = promise.get_future();
    for (int i = 0; i < chain_length; ++i) {
        future = std::move(future).then(place, [step = opaque(1)](int x) { return x + step; });
    }
    promise.set_value(0);
    return future;
}

void inline_chain(benchmark::State& state) {
    measure(state, chain_length,
            [] { check(start_chain(tidegate::inline_executor{}).get() == chain_length); });
}

void queued_chain(benchmark::State& state) {
    tidegate::mailbox loop;
    measure(state, chain_length, [&] {
        auto future = start_chain(loop.get_executor());
        loop.poll();
        check(std::move(future).get() == chain_length);
    });
}

struct round_of_trips {
    void launch() {
        if (!requests.start()) return;
        (void)tidegate::async(io, [] { return opaque(1); }).then(loop, [this](int answer) {
            if (requests.finish(answer)) all_done.set_value();
            launch();
        });
    }

    tidegate::mailbox_executor loop;
    tidegate::pool_executor io;
    closed_loop requests{};
    tidegate::promise<> all_done{};
};

template <int InFlight>
void round_trip(benchmark::State& state) {
    tidegate::mailbox loop;
    const tidegate::thread_pool io{1};
    measure(state, requests_per_round, [&] {
        round_of_trips round{loop.get_executor(), io.get_executor()};
        for (int i = 0; i < InFlight; ++i) round.launch();
        loop.run_until(round.all_done.get_future());
        check(round.requests.done());
    });
}

void gather(benchmark::State& state) {
    measure(state, fan_in, [] {
        std::vector<tidegate::promise<int>> promises(fan_in);
        std::vector<tidegate::future<int>> futures;
        futures.reserve(fan_in);
        for (auto& promise : promises) futures.push_back(promise.get_future());
        auto all = tidegate::when_all(std::move(futures));
        for (auto& promise : promises) promise.set_value(opaque(1));
        const std::vector<int> values = std::move(all).get();
        check(std::accumulate(values.begin(), values.end(), 0) == fan_in);
    });
}

BENCHMARK(set_and_read)->Name("F1/tidegate")->UseRealTime();
BENCHMARK(inline_chain)->Name("F2/tidegate")->UseRealTime();
BENCHMARK(queued_chain)->Name("F3/tidegate")->UseRealTime();
BENCHMARK(round_trip<1>)->Name("F4/1/tidegate")->UseRealTime();
BENCHMARK(round_trip<1000>)->Name("F4/1000/tidegate")->UseRealTime();
BENCHMARK(gather)->Name("F5/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
