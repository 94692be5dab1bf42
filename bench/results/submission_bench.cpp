// R1: 1,000 submissions, each of which asks the store about its id, decides on the main thread and
// records a result. The file system takes 1 ms for each request that an object store would get.
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include <tidegate/results.hpp>

#include "support/harness.hpp"

namespace bench {
namespace {

using job_store = tidegate::result_store<std::uint64_t>;

constexpr std::size_t submissions = 1000;

void make_slow(const tidegate::memory_file_system& files) {
    files.set_fault([](tidegate::file_step step, const std::string& /*path*/) {
        if (step == tidegate::file_step::open || step == tidegate::file_step::commit) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    });
}

void check_and_empty(const tidegate::memory_file_system& files, std::size_t expected) {
    const std::vector<tidegate::file_info> stored = files.list("jobs");
    check(stored.size() == expected);
    for (const auto& each : stored) files.remove(each.path);
}

// The fewest requests that do the job: one to ask and one to write, where result_store makes four.
// Its cost for each submission is the same however many there are, so a round is kept short.
void blocking_submissions(benchmark::State& state) {
    constexpr std::size_t count = submissions / 10;
    const tidegate::memory_file_system files;
    make_slow(files);
    const auto round = [&] {
        for (std::uint64_t job = 0; job < count; ++job) {
            const std::string path = "jobs/" + std::to_string(job);
            if (tidegate::result<void>::of([&] { (void)files.open(path); })) continue;
            tidegate::write_file(files, path, tidegate::encode(job));
        }
    };
    measure(state, count, round, [&] { check_and_empty(files, count); });
}

void overlapped_submissions(benchmark::State& state) {
    const tidegate::memory_file_system files;
    make_slow(files);
    tidegate::mailbox main{tidegate::sleep_at_once{}};
    const tidegate::thread_pool io{128, tidegate::sleep_at_once{}};
    job_store store{main, io.get_executor(), files, "jobs"};
    const auto round = [&] {
        std::vector<tidegate::future<void>> recorded;
        for (std::uint64_t job = 0; job < submissions; ++job) {
            const std::string id = std::to_string(job);
            recorded.push_back(
                store.has_any(id).then(main.get_executor(), [&, id, job](bool ended) {
                    return ended ? tidegate::make_ready_future() : store.create_dirty(id, job);
                }));
        }
        main.run_until(tidegate::when_all(std::move(recorded)));
    };
    measure(state, submissions, round, [&] { check_and_empty(files, submissions); });
}

BENCHMARK(blocking_submissions)->Name("R1/blocking")->UseRealTime();
BENCHMARK(overlapped_submissions)->Name("R1/tidegate")->UseRealTime();

}  // namespace
}  // namespace bench
