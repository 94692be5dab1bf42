// The names, help and bounds of the flags of a windowed aggregation.
#include "support/options.hpp"

#include <stdexcept>

namespace support {
namespace {

using namespace std::chrono_literals;

constexpr bool required = true;
constexpr std::chrono::milliseconds longest_span = 1'000'000'000LL * 24h;

bool is_parallel(const std::string& mode) {
    if (mode != "serial" && mode != "parallel") {
        throw std::invalid_argument("is neither serial nor parallel");
    }
    return mode == "parallel";
}

}  // namespace

void add_window_flags(command_line& flags, window_options& options) {
    flags.add_text({"--input", "FILE", "CSV file, or - for stdin", required}, options.input);
    flags.add_text({"--key", "COLUMN", "Column to group by", required}, options.columns.key);
    flags.add_text({"--time", "COLUMN", "Column of ISO 8601 or epoch times", required},
                   options.columns.time);
    flags.add_text({"--value", "COLUMN", "Column of numbers to add up", required},
                   options.columns.value);
    flags.add_duration(
        {"--window", "DURATION", "Length of a window, in ms, s, m, h or d", required},
        options.window, {1ms, longest_span});
    flags.add_duration({"--lateness", "DURATION", "How long a window outlives its end (0)"},
                       options.lateness, {0ms, longest_span});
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

}  // namespace support
