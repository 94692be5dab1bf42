// E1: complete the oldest of the records in flight and admit a new one, in parallel epochs.
#include <cstdint>
#include <span>
#include <vector>

#include <tidegate/order.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"

namespace bench {
namespace {

void turn_over_records(benchmark::State& state) {
    constexpr int epochs_per_round = 100;
    tidegate::epoch_manager<> epochs;
    std::vector<tidegate::epoch_manager<>::ticket> ring(e1::in_flight);
    for (auto& ticket : ring) ticket = epochs.on_record();
    std::int64_t closed = 0;
    std::int64_t actions_run = 0;
    measure(state, std::int64_t{epochs_per_round} * e1::records_per_epoch, [&] {
        auto& manager = epochs;  // locals, which stay in registers
        const std::span slots(ring);
        auto oldest = slots.begin();
        for (int epoch = 0; epoch < epochs_per_round; ++epoch, ++closed) {
            for (int i = 0; i < e1::records_per_epoch; ++i) {
                oldest->complete();
                *oldest = manager.on_record();
                if (++oldest == slots.end()) oldest = slots.begin();
            }
            epochs.on_non_record(tidegate::epoch_mode::parallel, [&] { ++actions_run; });
        }
    });
    for (auto& ticket : ring) ticket.complete();
    check(actions_run == closed, "actions were lost");
}

BENCHMARK(turn_over_records)->Name("E1/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
