// X1 and X2: a windowed count as a keyed_job, with checkpoints and output on the local disk.
#include <algorithm>
#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/executor.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/keyed_job.hpp>
#include <tidegate/future/sleep.hpp>

#include "order/workload.hpp"
#include "support/harness.hpp"
#include "support/temporary_folder.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t records_per_window = 1'000'000;
constexpr std::int64_t records_per_read = 2'000;
constexpr std::uint64_t job_keys = 100'000;

struct window_count {
    struct key {
        std::int64_t window = 0;
        std::uint64_t id = 0;

        auto operator<=>(const key&) const = default;
        static auto fields(auto& self) { return std::tie(self.window, self.id); }
    };
    using record = std::int64_t;
    using state = std::int64_t;
    using task = tidegate::job_task<key, state>;

    static tidegate::lazy<void> on_record(task& at, record amount) {
        const auto count = co_await at.read();
        if (!count) at.set_timer((at.key().window + 1) * records_per_window);
        co_await at.write(count.value_or(0) + amount);
    }

    static tidegate::lazy<void> on_timer(task& at, tidegate::event_time /*time*/) {
        const auto count = co_await at.read();
        at.emit(std::to_string(count.value()) + '\n');
        co_await at.erase();
    }
};

/// A slow back end would not fill the channels, since the job caches its state. So each record
/// itself waits for two round trips, as a read and a write of a distant store would.
struct distant_count : window_count {
    tidegate::lazy<void> on_record(task& at, record amount) const {
        co_await tidegate::sleep_for(at.get_executor(), 2 * latency);
        co_await window_count::on_record(at, amount);
    }

    tidegate::duration latency;
};

struct generated_records {
    bool read(tidegate::job_input<window_count::key, std::int64_t>& input,
              const std::stop_token& /*stop*/) {
        for (const std::int64_t end = std::min(next + records_per_read, total); next < end;
             ++next) {
            const auto number = static_cast<std::uint64_t>(next);
            const std::uint64_t id = splitmix64(number);
            input.add({next / records_per_window, id % job_keys}, 1);
        }
        input.add_watermark(next);
        return next < total;
    }

    [[nodiscard]] std::string position() const { return tidegate::encode(next); }
    void resume(std::string_view position) { next = tidegate::decode<std::int64_t>(position); }

    std::int64_t total = 0;
    std::int64_t next = 0;
};

/// The threads of a job, and a folder for it that starts empty.
struct job_site {
    tidegate::job_environment environment() const {
        return {home.get_executor(), workers.get_executor(), io.get_executor(),
                tidegate::local_file_system{}, checkpoints()};
    }

    [[nodiscard]] std::string checkpoints() const { return folder.path() + "/checkpoints"; }
    [[nodiscard]] std::string output() const { return folder.path() + "/output"; }

    temporary_folder folder;
    tidegate::mailbox home;
    tidegate::thread_pool workers{2};
    tidegate::thread_pool io{2};
};

// About 100,000 values and as many timers are live at each checkpoint.
void throughput(benchmark::State& state, tidegate::duration checkpoint_every) {
    constexpr std::int64_t records = 4 * records_per_window;
    job_site site;
    tidegate::job_summary done;
    const auto round = [&] {
        tidegate::keyed_job job{generated_records{records},
                                window_count{},
                                tidegate::output_file{site.output()},
                                site.environment(),
                                {.checkpoint_every = checkpoint_every}};
        done = site.home.run_until(job.run());
    };
    measure(state, records, round, [&] {
        std::ifstream output(site.output());
        std::int64_t counted = 0;
        for (std::int64_t count = 0; output >> count;) counted += count;
        check(done.finished && counted == records);
        check((done.checkpoint == 1) == (checkpoint_every == tidegate::duration::max()),
              "the wrong number of checkpoints");
        std::filesystem::remove_all(site.checkpoints());
        std::filesystem::remove(site.output());
    });
    state.counters["checkpoints"] = static_cast<double>(done.checkpoint);
}

// One job runs throughout, from a source that keeps its channels full. A round is one checkpoint,
// of which only the time from its start to its committed output counts.
void checkpoint_time(benchmark::State& state, tidegate::barrier_kind barriers,
                     tidegate::duration latency) {
    constexpr std::size_t in_flight = 500;
    job_site site;
    tidegate::promise<tidegate::checkpoint_report> next;
    tidegate::keyed_job job{
        generated_records{INT64_MAX},
        distant_count{{}, latency},
        tidegate::output_file{site.output()},
        site.environment(),
        {.checkpoint_every = 100ms,
         .barriers = barriers,
         .max_in_flight = in_flight,
         .channel_capacity = 20 * in_flight,
         .adaptive_channels = false,
         .on_checkpoint = [&](const auto& report) { std::exchange(next, {}).set_value(report); }}};
    auto ended = job.run();

    std::chrono::duration<double> total{};
    int rounds = -1;  // the first warms up
    measure(state, 1, [&] {
        const tidegate::checkpoint_report report = site.home.run_until(next.get_future());
        check((report.channel_bytes > 0) == (barriers == tidegate::barrier_kind::unaligned));
        if (++rounds > 0) total += report.elapsed;
    });
    state.counters["items_per_second"] = rounds / total.count();

    job.close();
    const tidegate::job_summary done = site.home.run_until(std::move(ended));
    check(std::cmp_equal(done.records, tidegate::decode<std::int64_t>(done.source_position)));
}

BENCHMARK_CAPTURE(throughput, , 200ms)->Name("X1/tidegate")->UseRealTime();
BENCHMARK_CAPTURE(throughput, , tidegate::duration::max())
    ->Name("X1/no checkpoints")
    ->UseRealTime();
BENCHMARK_CAPTURE(checkpoint_time, , tidegate::barrier_kind::unaligned, 5ms)
    ->Name("X2/tidegate")
    ->UseRealTime();
BENCHMARK_CAPTURE(checkpoint_time, , tidegate::barrier_kind::aligned, 5ms)
    ->Name("X2/aligned")
    ->UseRealTime();
BENCHMARK_CAPTURE(checkpoint_time, , tidegate::barrier_kind::unaligned, 20ms)
    ->Name("X2/20ms/tidegate")
    ->UseRealTime();
BENCHMARK_CAPTURE(checkpoint_time, , tidegate::barrier_kind::aligned, 20ms)
    ->Name("X2/20ms/aligned")
    ->UseRealTime();

}  // namespace
}  // namespace bench
