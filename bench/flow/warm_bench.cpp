// N/warm: a record of a windowed count, in a flow that is already running and takes no checkpoint.
// It is here for its count of allocations, which should be 0.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include <tidegate/flow.hpp>

#include "support/harness.hpp"
#include "support/temporary_folder.hpp"

namespace bench {
namespace {

constexpr std::int64_t pages = 10'000;
constexpr std::int64_t views_per_window = 10;  // of each page

/// Record n has the time n, and the pages take turns. Only a wrong count reaches `wrong`.
void count_views(tidegate::dataflow& flow, std::atomic<std::int64_t>& windows,
                 const tidegate::memory_sink<std::int64_t>& wrong) {
    const auto numbered = [](std::uint64_t n) { return static_cast<std::int64_t>(n); };
    flow.read("views", tidegate::generate(INT64_MAX, numbered))
        .event_time([](std::int64_t n) { return n; }, 0, tidegate::drop_late)
        .key_by([](std::int64_t n) { return n % pages; })
        .window("counts", tidegate::tumbling{pages * views_per_window}, std::int64_t{0},
                [](std::int64_t& views, std::int64_t /*n*/) { ++views; })
        .map([&windows](const auto& page) {
            ++windows;
            return page.value;
        })
        .filter([](std::int64_t views) { return views != views_per_window; })
        .write("wrong", wrong);
}

// One job runs throughout. A round lasts until the windows of so many more records have closed.
void warm_record(benchmark::State& state) {
    constexpr std::int64_t records = 2'000'000;
    const temporary_folder folder;
    std::atomic<std::int64_t> windows{0};
    const tidegate::memory_sink<std::int64_t> wrong;
    tidegate::dataflow flow;
    count_views(flow, windows, wrong);
    std::thread home([&] {
        tidegate::run(flow, folder.path(),
                      {.subtasks = 2, .checkpoint_every = tidegate::duration::max()});
    });

    std::int64_t goal = 0;
    measure(state, records, [&] {
        goal += records / views_per_window;
        while (windows < goal) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    flow.close();
    home.join();
    check(wrong.committed_rows() == 0);
}

BENCHMARK(warm_record)->Name("N/warm/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
