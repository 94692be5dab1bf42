// P1: lose a worker that holds 1,000 partitions, among 1,000,000 tracked and, as the peer, 10,000.
//
// Each task has one partition, and a worker's tasks are spread evenly among all. A round loses the
// next worker in turn and delivers the notices; its tasks then run again, off the clock.
#include <cstdint>
#include <numeric>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/shuffle.hpp>

#include "support/harness.hpp"

namespace bench {
namespace {

class cluster {
public:
    static constexpr std::uint32_t own_partitions = 1000;

    explicit cluster(std::uint32_t partitions) : workers_(partitions / own_partitions) {
        tidegate::task_connection to_reducer{std::vector<std::uint32_t>(partitions), {partitions}};
        std::iota(to_reducer.producers.begin(), to_reducer.producers.end(), 0);
        tracker_.add_job(job);
        tracker_.connect(job, to_reducer);
        for (const std::uint32_t task : to_reducer.producers) run(task);
    }

    cluster(const cluster&) = delete;
    cluster& operator=(const cluster&) = delete;
    ~cluster() { main_.run_until(tracker_.abort_job(job)); }

    void lose_next_worker() {
        victim_ = (victim_ + 37) % workers_;  // never a neighbour, whose memory would be warm
        cost_ = tracker_.lose_worker(victim_);
        main_.run_until(tracker_.drain(job));
    }

    void rerun() {
        check(cost_.lost.size() == own_partitions && cost_.rerun.size() == own_partitions);
        for (const tidegate::task_id& each : std::exchange(cost_, {}).rerun) {
            check(each.task % workers_ == victim_);
            run(each.task);
        }
        check(tracker_.status().finished == std::size_t{workers_} * own_partitions);
    }

private:
    static constexpr tidegate::job_id job = 1;

    static tidegate::future<void> acknowledge(tidegate::worker_id /*worker*/,
                                              const tidegate::worker_request& /*request*/,
                                              const std::stop_token& /*stop*/) {
        return tidegate::make_ready_future();
    }

    void run(std::uint32_t task) {
        tidegate::started_task started = tracker_.start({job, task}, task % workers_, {{}});
        main_.run_until(std::move(started.outputs));
        tracker_.finish(started.attempt);
    }

    std::uint32_t workers_;
    std::uint32_t victim_ = 0;
    tidegate::recovery cost_;
    tidegate::mailbox main_;
    tidegate::partition_tracker<> tracker_{main_, tidegate::local_shuffle(acknowledge)};
};

void lose_workers(benchmark::State& state, std::uint32_t partitions) {
    cluster all(partitions);
    measure(
        state, cluster::own_partitions, [&] { all.lose_next_worker(); }, [&] { all.rerun(); });
}

// A fixed number of rounds, since finding one would build the cluster again for each guess.
BENCHMARK_CAPTURE(lose_workers, large, 1'000'000)
    ->Name("P1/tidegate")
    ->Iterations(1000)
    ->UseRealTime();
BENCHMARK_CAPTURE(lose_workers, small, 10'000)->Name("P1/small")->Iterations(1000)->UseRealTime();

}  // namespace
}  // namespace bench
