// Counts words with map and reduce tasks in worker processes, and survives the loss of a worker.
#include <cstddef>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "shuffle_job/coordinator.hpp"
#include "shuffle_job/worker.hpp"
#include "support/command_line.hpp"
#include "support/interrupt.hpp"
#include "support/run_main.hpp"

namespace {

constexpr std::size_t most_workers = 64;

struct arguments {
    std::string input;
    shuffle_job::job_options job;
};

arguments parse(int argc, const char* const* argv) {
    arguments given;
    support::command_line flags("Counts the words of a text, in worker processes.");
    flags.add_text({"--input", "TEXT", "A file, or - for stdin", true}, given.input);
    flags.add_text({"--shuffle", "local|DIR|s3://BUCKET/PREFIX",
                    "Where map outputs are held: by their workers, or in a store", true},
                   given.job.shuffle);
    flags.add_count({"--workers", "N", "Worker processes (default: 3)"}, given.job.workers);
    flags.add_switch({"--kill-worker", "", "Kill one with SIGKILL once the maps have finished"},
                     given.job.kill_worker);
    flags.parse(argc, argv);
    if (given.job.shuffle.empty()) throw std::invalid_argument("--shuffle cannot be empty");
    if (given.job.workers > most_workers) {
        throw std::invalid_argument("--workers: the most is " + std::to_string(most_workers));
    }
    return given;
}

/// Ctrl-C is a stop request only here, where there is shuffle data to remove.
shuffle_job::job_outcome run_job(const arguments& given, bool& was_interrupted) {
    const shuffle_job::text_file text(given.input);
    const shuffle_job::signal_mask_guard restore_signals;
    const support::interrupt_watch interrupt;
    try {
        return shuffle_job::coordinator(given.job, text, interrupt.token()).run();
    } catch (...) {
        was_interrupted = interrupt.token().stop_requested();
        throw;
    }
}

}  // namespace

int main(int argc, char** argv) {
    if (argc == 3 && argv[1] == std::string_view(shuffle_job::worker_flag)) {
        return support::run_main("shuffle_job worker", [&] { shuffle_job::serve(argv[2]); });
    }
    bool was_interrupted = false;
    const int status = support::run_main("shuffle_job", [&] {
        const shuffle_job::job_outcome outcome = run_job(parse(argc, argv), was_interrupted);
        shuffle_job::print_merged(outcome.sorted_runs);
        std::cerr << "maps_rerun=" << outcome.maps_rerun << '\n';
    });
    return status != 0 && was_interrupted ? 130 : status;
}
