// The flags of a windowed aggregation.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "support/cells.hpp"
#include "support/command_line.hpp"
#include "support/row.hpp"
#include "support/run_main.hpp"
#include "support/window_assigner.hpp"
#include "support/window_writer.hpp"

namespace support {

struct window_options : window_rules {
    std::string input;  ///< a path, or "-" for stdin
    column_names columns;
    cell_formats formats;
    bool raw_keys = false;
    std::chrono::milliseconds state_latency{};
    bool parallel_epochs = false;
    std::size_t max_in_flight = 6000;

    [[nodiscard]] key_style keys() const { return raw_keys ? key_style::raw : key_style::guarded; }
};

/// Only --max-jump, --time-format and --raw-keys.
void add_reading_flags(command_line& flags, window_options& options);

/// For a program that has flags of its own as well. `options` must outlive `flags.parse()`.
void add_window_flags(command_line& flags, window_options& options);

/// For a program that has only these flags. Throws as command_line::parse does.
[[nodiscard]] window_options parse_window_options(int argc, const char* const* argv);

[[nodiscard]] bool is_same_file(const std::string& one, const std::string& other);

/// Throws std::invalid_argument unless `path`, which `flag` gave, is a file other than the input.
void check_output(const std::string& flag, const std::string& path, const std::string& input);

}  // namespace support
