#include "sessions/arguments.hpp"

#include <stdexcept>

#include "support/duration.hpp"
#include "support/job_display.hpp"

namespace sessions {
namespace {

using namespace std::chrono_literals;

constexpr bool required = true;

}  // namespace

arguments::arguments(int argc, const char* const* argv) {
    using support::longest_span;
    support::command_line flags{
        "Finds the sessions of each key and group, and counts them by group in tumbling windows."};
    flags.add_text({"--input", "FILE", "CSV file, or - for stdin", required}, input);
    flags.add_text({"--key", "COLUMN", "Column that says whose row it is", required}, columns.key);
    flags.add_text({"--time", "COLUMN", "Column of dates or epoch times", required}, columns.time);
    flags.add_text({"--group", "COLUMN", "Column to count by", required}, columns.value);
    flags.add_duration({"--gap", "DURATION", "Longest pause within a session", required}, gap,
                       {0ms, longest_span});
    flags.add_duration(
        {"--window", "DURATION", "Length of a window, in ms, s, m, h or d", required}, window,
        {1ms, longest_span});
    flags.add_duration({"--lateness", "DURATION", "How far a row may be behind the newest (0)"},
                       lateness, {0ms, longest_span});
    flags.add_text({"--output", "FILE", "Where the windows go, each exactly once", required},
                   output);
    flags.add({"--late", "FILE", "Where the late rows go"},
              [this](const std::string& path) { late = path; });
    flags.add_text({"--checkpoint-dir", "DIR", "A local directory", required}, checkpoint_dir);
    flags.add_duration({"--checkpoint-every", "DURATION", "Time between checkpoints (200ms)"},
                       checkpoint_every, {1ms, 365 * 24h});
    flags.add_count({"--subtasks", "N", "Subtasks that share the keys, at most 128 (4)"}, subtasks);
    flags.add_switch({"--overwrite", "", "Let a new job empty --output and --late"}, overwrite);
    support::add_metrics_flag(flags, metrics_file);
    support::add_reading_flags(flags, *this);
    flags.parse(argc, argv);
    columns.value_is_label = true;

    support::check_output("--output", output, input);
    if (!late) return;
    support::check_output("--late", *late, input);
    if (support::is_same_file(*late, output))
        throw std::invalid_argument("--late and --output are one file");
}

std::vector<tidegate::job_setting> arguments::settings() const {
    using support::format_duration;
    return {{"--key", columns.key},
            {"--time", columns.time},
            {"--group", columns.value},
            {"--gap", format_duration(gap)},
            {"--window", format_duration(window)},
            {"--lateness", format_duration(lateness)},
            {"--max-jump", format_duration(max_jump)},
            {"--time-format", formats.times.name()},
            {"--raw-keys", raw_keys ? "given" : "not given"},
            {"--late", late ? "given" : "not given"}};
}

tidegate::output_file arguments::open(const std::string& path) const {
    return tidegate::output_file(path, {.overwrite = overwrite});
}

}  // namespace sessions
