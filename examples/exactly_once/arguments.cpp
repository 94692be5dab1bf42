#include "exactly_once/arguments.hpp"

#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "exactly_once/slow_backend.hpp"
#include "support/job_display.hpp"

namespace exactly_once {
namespace {

using namespace std::chrono_literals;

constexpr bool required = true;

}  // namespace

arguments::arguments(int argc, const char* const* argv) {
    support::command_line flags{
        "Counts and sums a column by key, in tumbling windows, and goes on after any crash."};
    support::add_window_flags(flags, *this);
    flags.add_text({"--output", "FILE", "Where the windows go, each exactly once", required},
                   output);
    flags.add_text({"--checkpoint-dir", "DIR", "A directory or s3://BUCKET/PREFIX", required},
                   checkpoint_dir);
    flags.add_duration({"--checkpoint-every", "DURATION", "Time between checkpoints (200ms)"},
                       checkpoint_every, {1ms, 365 * 24h});
    flags.add_count({"--subtasks", "N", "Subtasks that share the keys, at most 128 (4)"}, subtasks);
    flags.add({"--barriers", "aligned|unaligned", "Whether barriers wait for rows (aligned)"},
              [this](const std::string& kind) {
                  unaligned = kind == "unaligned";
                  if (!unaligned && kind != "aligned") {
                      throw std::invalid_argument("is neither aligned nor unaligned");
                  }
              });
    state.add_to(flags);
    flags.add_switch({"--overwrite", "", "Let a new job empty --output, and its keys on Redis"},
                     overwrite);
    flags.add_text({"--savepoint", "DIR", "Make a savepoint there when the job stops"}, savepoint);
    flags.add_text({"--from", "DIR", "Start a new --checkpoint-dir from a savepoint or checkpoint"},
                   from);
    flags.add_number({"--from-checkpoint", "ID", "Which checkpoint of --from (the newest)"},
                     from_checkpoint);
    flags.add_switch({"--follow", "", "Wait at the end of the input, and leave windows open"},
                     follow);
    support::add_metrics_flag(flags, metrics_file);
    flags.parse(argc, argv);
    support::check_output("--output", output, input);
}

std::vector<tidegate::job_setting> arguments::settings() const {
    return {{"--input", tidegate::retired_setting},
            {"--key", columns.key},
            {"--time", columns.time},
            {"--value", columns.value},
            {"--window", std::to_string(window.count()) + "ms"},
            {"--lateness", std::to_string(lateness.count()) + "ms"}};
}

tidegate::output_file arguments::open_output() const {
    return tidegate::output_file(output, {.overwrite = overwrite});
}

tidegate::any_state_backend arguments::backend(const tidegate::any_executor& io,
                                               tidegate::mailbox_executor timers) const {
    auto chosen = state.backend(io, support::job_name_of(checkpoint_dir), overwrite);
    if (state_latency == 0ms) return chosen;
    return slow_backend<tidegate::mailbox_executor>{std::move(chosen), timers, state_latency};
}

}  // namespace exactly_once
