// X4 to X7: a keyed_job that updates one state for each record. It is a program of its own, so that
// its peak memory and CPU time are the job's. docs/benchmarks.md describes the workloads.
//
//     state_job pause|uniform|hot|cached memory|rocksdb|redis://HOST:PORT SIZE SUBTASKS
//
// It prints the line of bench/nexmark/README.md, and for `pause` the longest pause in seconds too.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <exception>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <sys/resource.h>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>
#include <tidegate/checkpoint/output_file.hpp>
#include <tidegate/executor.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/keyed_job.hpp>

#include "state/workload.hpp"
#include "support/harness.hpp"
#include "support/temporary_folder.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using wall_clock = std::chrono::steady_clock;

/// Leads `pause` through its phases, by the checkpoints that end once every key has been read.
struct pause_watch {
    static constexpr int settling = 3;  // these may still have the keys' first writes to save
    static constexpr int measured = 5;

    [[nodiscard]] bool is_measuring() const { return checkpoints >= settling; }
    [[nodiscard]] bool is_over() const { return checkpoints >= settling + measured; }

    void note(wall_clock::duration gap) {
        for (auto known = longest.load(); known < gap;) {
            if (longest.compare_exchange_weak(known, gap)) return;
        }
    }

    std::atomic<bool> has_all_keys = false;
    std::atomic<int> checkpoints = 0;
    std::atomic<std::uint64_t> measured_records = 0;
    std::atomic<wall_clock::duration> longest{};
};

/// Each subtask has a copy, so `last_call` is that of one subtask.
struct update_state {
    using key = std::uint64_t;
    using record = bool;  // whether to measure the time since the call before
    using state = key_state;

    void on_record(tidegate::job_task<key, state>& at, record is_measured) {
        key_state& held = at.state();
        held.update(at.key(), words);
        if (gives_row(at.key(), held.count)) at.emit(std::to_string(held.row(at.key())) + '\n');
        if (!is_measured) return;
        const auto now = wall_clock::now();
        if (last_call != wall_clock::time_point{}) watch->note(now - last_call);
        last_call = now;
    }

    std::size_t words;
    pause_watch* watch;
    wall_clock::time_point last_call{};
};

struct numbered_records {
    bool read(tidegate::job_input<std::uint64_t, bool>& input, const std::stop_token& /*stop*/) {
        if (next < work.records) {
            const std::uint64_t end = std::min(next + input.room(), work.records);
            for (; next < end; ++next) input.add(work.key_of(next), false);
            return true;
        }
        if (work.kind != state_workload::pause) return false;

        // Well below what the job can take, so that a gap is a pause and not a turn of others.
        constexpr std::uint64_t each_millisecond = 250;
        std::this_thread::sleep_for(1ms);
        watch->has_all_keys = true;
        const bool is_measured = watch->is_measuring();
        for (const std::uint64_t end = next + each_millisecond; next < end; ++next) {
            input.add(work.key_of(next), is_measured);
        }
        if (is_measured) watch->measured_records += each_millisecond;
        return !watch->is_over();
    }

    [[nodiscard]] std::string position() const { return tidegate::encode(next); }
    void resume(std::string_view position) { next = tidegate::decode<std::uint64_t>(position); }

    state_workload work;
    pause_watch* watch;
    std::uint64_t next = 0;
};

struct outcome {
    std::uint64_t records = 0;
    std::size_t checkpoints = 0;
};

outcome run_job(const state_workload& work, const std::string& state, std::size_t subtasks,
                const std::string& folder, pause_watch& watch) {
    tidegate::mailbox home;
    const tidegate::thread_pool workers{2};
    const tidegate::thread_pool io{8, tidegate::sleep_at_once{}};
    tidegate::job_environment places{home.get_executor(), workers.get_executor(), io.get_executor(),
                                     tidegate::local_file_system{}, folder + "/checkpoints"};
    if (state == "rocksdb") {
        places.make_backend = [&] {
            return tidegate::rocksdb_backend(io.get_executor(), {.directory = folder});
        };
    } else if (state != "memory") {
        places.make_backend = [&] {
            return tidegate::redis_backend(io.get_executor(), {.address = state, .job = folder});
        };
    }
    outcome done;
    tidegate::keyed_job job{numbered_records{work, &watch},
                            update_state{work.words, &watch},
                            tidegate::output_file{folder + "/output"},
                            places,
                            {.subtasks = subtasks,
                             .checkpoint_every = work.checkpoint_every,
                             .on_checkpoint =
                                 [&](const tidegate::checkpoint_report& /*report*/) {
                                     ++done.checkpoints;
                                     if (watch.has_all_keys) ++watch.checkpoints;
                                 },
                             .memory_budget = work.memory_budget}};
    done.records = home.run_until(job.run()).records;
    return done;
}

void run(const std::vector<std::string>& arguments) {
    check(arguments.size() == 4, "give the workload, the back end, the size and the subtasks");
    const state_workload work(arguments[0], std::stoull(arguments[2]));
    const temporary_folder folder;
    pause_watch watch;

    const auto began = wall_clock::now();
    const outcome done =
        run_job(work, arguments[1], std::stoull(arguments[3]), folder.path(), watch);
    const std::chrono::duration<double> wall = wall_clock::now() - began;
    const double cpu = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);

    digest found;
    std::ifstream output(folder.path() + "/output");
    for (std::uint64_t row = 0; output >> row;) found.add(row);
    check(done.records >= work.records && found == work.digest_of(done.records));

    std::cout << arguments[0] << '\t' << done.records << '\t' << found.rows << '\t' << std::hex
              << std::setfill('0') << std::setw(16) << found.checksum << std::dec << std::fixed
              << std::setprecision(3) << '\t' << wall.count() << '\t' << cpu << '\t'
              << usage.ru_maxrss / 1024 << "\ttidegate\t" << done.checkpoints;
    if (work.kind == state_workload::pause) {
        check(watch.measured_records >= pause_watch::measured * work.keys / 100,
              "fewer than 1% of the keys changed for each checkpoint");
        std::cout << '\t' << std::setprecision(6)
                  << std::chrono::duration<double>(watch.longest.load()).count();
    }
    std::cout << '\n';
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    try {
        bench::run({argv + 1, argv + argc});
    } catch (...) {
        bench::check(false, tidegate::describe(std::current_exception()).c_str());
    }
}
