// Runs a query over the events of an auction site, and prints a digest of its rows and what the run
// cost. Killed and started again with the same --checkpoint-dir, it prints the same digest.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <sys/resource.h>

#include <tidegate/executor.hpp>
#include <tidegate/flow.hpp>

#include "nexmark/queries.hpp"
#include "support/command_line.hpp"
#include "support/job_display.hpp"
#include "support/run_main.hpp"
#include "support/state_flags.hpp"
#include "support/temporary_directory.hpp"

namespace {

using namespace std::chrono_literals;

struct arguments {
    arguments(int argc, const char* const* argv) {
        constexpr bool required = true;
        support::command_line flags{"Runs a Nexmark-style query, exactly once."};
        flags.add({"--query", "sum|q3|q4|q5|q7|q8|q11", "The query", required},
                  [this](const std::string& name) {
                      query = name;
                      if (!nexmark::queries_by_name().contains(name)) {
                          throw std::invalid_argument("is not sum, q3, q4, q5, q7, q8 or q11");
                      }
                  });
        flags.add_number({"--events", "N", "How many events to make", required}, events);
        flags.add_number({"--seed", "S", "Decides the events (1)"}, seed);
        flags.add_count({"--subtasks", "N", "Subtasks of each stage, at most 128 (2)"}, subtasks);
        flags.add_count({"--splits", "N", "Parts of the source that run in parallel (2)"}, splits);
        state.add_to(flags);
        flags.add_text({"--checkpoint-dir", "DIR", "Kept, to resume from (a temporary one)"},
                       directory);
        flags.add_duration({"--checkpoint-every", "DURATION", "Time between checkpoints (1s)"},
                           checkpoint_every, {1ms, 365 * 24h});
        support::add_metrics_flag(flags, metrics_file);
        flags.parse(argc, argv);
        if (!tidegate::is_local_path(directory)) {
            throw std::invalid_argument("--checkpoint-dir must be a local directory");
        }
        if (state.is_redis() && directory.empty()) {
            throw std::invalid_argument(
                "Redis needs a --checkpoint-dir, which names the job there");
        }
    }

    std::string query;
    std::uint64_t events = 0;
    std::uint64_t seed = 1;
    std::size_t subtasks = 2;
    std::size_t splits = 2;
    support::state_flags state;
    std::string directory;
    std::string metrics_file;
    std::chrono::milliseconds checkpoint_every = 1s;
};

/// Returns the number of checkpoints, or none if a signal has stopped the job.
std::optional<std::size_t> run_query(const arguments& given, const nexmark::digest_file& result,
                                     const std::string& directory) {
    std::vector<nexmark::event_split> splits;
    splits.reserve(given.splits);
    while (splits.size() < given.splits) {
        splits.push_back({given.seed, given.events, given.splits, splits.size()});
    }
    tidegate::dataflow flow;
    const nexmark::events all =
        flow.read("events", splits)
            .event_time(&nexmark::event::time, tidegate::source_watermarks, tidegate::drop_late);
    nexmark::queries_by_name().at(given.query)(all).write("digest", result);

    tidegate::mailbox home;
    const tidegate::thread_pool workers{std::max(1U, std::thread::hardware_concurrency())};
    const tidegate::thread_pool io{2, tidegate::sleep_at_once{}};
    tidegate::job_environment places{home.get_executor(), workers.get_executor(), io.get_executor(),
                                     tidegate::local_file_system{}, directory};
    // A new job may replace the state of an earlier one, since the events can be made again.
    places.make_backend = [&] {
        return given.state.backend(io.get_executor(), "nexmark " + support::job_name_of(directory),
                                   /*overwrite=*/true);
    };
    const tidegate::job_options options{.settings = {{"--query", given.query},
                                                     {"--events", std::to_string(given.events)},
                                                     {"--seed", std::to_string(given.seed)}},
                                        .subtasks = given.subtasks,
                                        .checkpoint_every = given.checkpoint_every,
                                        .max_pending_output = std::size_t{4} << 20U};
    const tidegate::job_summary done = home.run_until(
        flow.run(places, support::with_display(options, given.query, given.metrics_file)));
    if (given.directory.empty() && !done.finished) {
        throw std::runtime_error("stopped; with a --checkpoint-dir, it could have gone on later");
    }
    if (support::report_if_stopped(done)) return std::nullopt;
    return flow.status().checkpoints;
}

void run(const arguments& given) {
    std::optional<support::temporary_directory> temporary;
    const std::string directory =
        given.directory.empty() ? temporary.emplace("nexmark").path() : given.directory;
    const nexmark::digest_file result{directory + "/digest"};

    const auto began = std::chrono::steady_clock::now();
    const std::optional<std::size_t> checkpoints = run_query(given, result, directory);
    if (!checkpoints) return;
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - began;
    const double cpu = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);

    const nexmark::digest digest = result.read();
    std::cout << given.query << '\t' << given.events << '\t' << digest.rows << '\t' << std::hex
              << std::setfill('0') << std::setw(16) << digest.checksum << std::dec << std::fixed
              << std::setprecision(3) << '\t' << wall.count() << '\t' << cpu << '\t'
              << usage.ru_maxrss / 1024 << "\ttidegate\t" << *checkpoints << std::endl;
    if (!std::cout) throw std::runtime_error("cannot write to the standard output");
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("nexmark", [&] { run(arguments(argc, argv)); });
}
