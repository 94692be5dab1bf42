// The names, help and bounds of the flags of a windowed aggregation.
#include "support/options.hpp"

#include <filesystem>
#include <stdexcept>
#include <system_error>

namespace support {
namespace {

using namespace std::chrono_literals;

constexpr bool required = true;

bool is_parallel(const std::string& mode) {
    if (mode != "serial" && mode != "parallel") {
        throw std::invalid_argument("is neither serial nor parallel");
    }
    return mode == "parallel";
}

decimal_mark mark_named(const std::string& name) {
    if (name == "auto") return decimal_mark::automatic;
    if (name == "point") return decimal_mark::point;
    if (name == "comma") return decimal_mark::comma;
    throw std::invalid_argument("is not auto, point or comma");
}

}  // namespace

void add_reading_flags(command_line& flags, window_options& options) {
    flags.add_duration(
        {"--max-jump", "DURATION", "A time further ahead needs the next row to agree (30d)"},
        options.max_jump, {0ms, longest_span});
    flags.add({"--time-format", "FORMAT",
               "auto, epoch-s, epoch-ms, epoch-us, epoch-ns, serial, or a pattern such as %d/%m/%Y "
               "(auto)"},
              [&options](const std::string& name) { options.formats.times = time_format{name}; });
    flags.add_switch(
        {"--raw-keys", "", "Put no apostrophe before a key that starts as a formula does"},
        options.raw_keys);
}

void add_window_flags(command_line& flags, window_options& options) {
    flags.add_text({"--input", "FILE", "CSV file, or - for stdin", required}, options.input);
    flags.add_text({"--key", "COLUMN", "Column to group by", required}, options.columns.key);
    flags.add_text({"--time", "COLUMN", "Column of dates or epoch times", required},
                   options.columns.time);
    flags.add_text({"--value", "COLUMN", "Column of numbers to add up", required},
                   options.columns.value);
    flags.add_duration(
        {"--window", "DURATION", "Length of a window, in ms, s, m, h or d", required},
        options.window, {1ms, longest_span});
    flags.add_duration({"--lateness", "DURATION", "How long a window outlives its end (0)"},
                       options.lateness, {0ms, longest_span});
    add_reading_flags(flags, options);
    flags.add(
        {"--decimal-mark", "auto|point|comma", "The other mark then separates thousands (auto)"},
        [&options](const std::string& name) { options.formats.decimals = mark_named(name); });
    flags.add({"--epochs", "serial|parallel", "Whether rows wait for earlier watermarks (serial)"},
              [&options](const std::string& mode) { options.parallel_epochs = is_parallel(mode); });
    flags.add_count({"--max-in-flight", "N", "Most rows in progress at once (6000)"},
                    options.max_in_flight);
    flags.add_duration({"--state-latency", "DURATION", "Delay of each batch in the store (0)"},
                       options.state_latency, {0ms, 24h});
}

window_options parse_window_options(int argc, const char* const* argv) {
    window_options options;
    command_line flags{"Counts and sums a column by key, in tumbling windows of event time."};
    add_window_flags(flags, options);
    flags.parse(argc, argv);
    return options;
}

bool is_same_file(const std::string& one, const std::string& other) {
    std::error_code missing;
    return std::filesystem::equivalent(one, other, missing) ||
           std::filesystem::absolute(one).lexically_normal() ==
               std::filesystem::absolute(other).lexically_normal();
}

void check_output(const std::string& flag, const std::string& path, const std::string& input) {
    if (path.empty() || path == "-") {
        throw std::invalid_argument(flag + " must be a file, which a restart can read");
    }
    if (!input.empty() && is_same_file(input == "-" ? "/dev/stdin" : input, path)) {
        throw std::invalid_argument(flag + " is the input, which it would replace");
    }
}

}  // namespace support
