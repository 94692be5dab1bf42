// The workloads F6 and F7 on folly: coro::Task, and Future::within.
#include <utility>

#include <folly/coro/BlockingWait.h>
#include <folly/coro/Task.h>
#include <folly/futures/Future.h>
#include <folly/futures/HeapTimekeeper.h>

#include "future/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

[[gnu::noinline]] folly::coro::Task<int> child(int value) { co_return value; }

folly::coro::Task<int> parent() {
    int sum = 0;
    for (int i = 0; i < calls_per_round; ++i) sum += co_await child(opaque(1));
    co_return sum;
}

void call_child(benchmark::State& state) {
    measure(state, calls_per_round,
            [] { check(folly::coro::blockingWait(parent()) == calls_per_round); });
}

// HeapTimekeeper is the fastest here: the default wheel and an EventBase's take a third longer.
void finish_in_time(benchmark::State& state) {
    folly::HeapTimekeeper heap;
    folly::Timekeeper* const timekeeper = &heap;
    measure(state, deadlines_per_round, [&] {
        for (int i = 0; i < deadlines_per_round; ++i) {
            folly::Promise<int> promise;
            auto guarded = promise.getFuture().within(time_limit, timekeeper);
            promise.setValue(opaque(1));
            check(guarded.value() == 1);
        }
    });
}

BENCHMARK(call_child)->Name("F6/folly")->UseRealTime();
BENCHMARK(finish_in_time)->Name("F7/folly")->UseRealTime();

}  // namespace
}  // namespace bench
