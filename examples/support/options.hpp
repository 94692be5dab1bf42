// The flags of a windowed aggregation.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "support/command_line.hpp"
#include "support/row.hpp"
#include "support/run_main.hpp"

namespace support {

/// The durations are bounded, so that a time plus or minus all of them cannot overflow.
struct window_options {
    std::string input;  ///< a path, or "-" for stdin
    column_names columns;
    std::chrono::milliseconds window{};
    std::chrono::milliseconds lateness{};
    std::chrono::milliseconds state_latency{};
    bool parallel_epochs = false;
    std::size_t max_in_flight = 6000;
};

/// For a program that has flags of its own as well. `options` must outlive `flags.parse()`.
void add_window_flags(command_line& flags, window_options& options);

/// For a program that has only these flags. Throws as command_line::parse does.
[[nodiscard]] window_options parse_window_options(int argc, const char* const* argv);

}  // namespace support
