// The workloads F6 and F7 on tidegate: a coroutine call, and a deadline that is met.
#include <utility>

#include <tidegate/future.hpp>

#include "future/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

[[gnu::noinline]] tidegate::lazy<int> child(int value) { co_return value; }

tidegate::lazy<int> parent() {
    int sum = 0;
    for (int i = 0; i < calls_per_round; ++i) sum += co_await child(opaque(1));
    co_return sum;
}

void call_child(benchmark::State& state) {
    tidegate::mailbox loop;
    measure(state, calls_per_round, [&] {
        check(loop.run_until(tidegate::spawn(loop.get_executor(), parent())) == calls_per_round);
    });
}

void finish_in_time(benchmark::State& state) {
    const tidegate::mailbox loop;
    measure(state, deadlines_per_round, [&] {
        for (int i = 0; i < deadlines_per_round; ++i) {
            tidegate::promise<int> promise;
            auto guarded =
                tidegate::abandon_after(loop.get_executor(), time_limit, promise.get_future());
            promise.set_value(opaque(1));
            check(std::move(guarded).get() == 1);
        }
        check(loop.pending_timers() == 0, "timers were left behind");
    });
}

BENCHMARK(call_child)->Name("F6/tidegate")->UseRealTime();
BENCHMARK(finish_in_time)->Name("F7/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
