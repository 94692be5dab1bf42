// Prints finished windows as CSV, and the line that sums up a run.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "support/window.hpp"

namespace support {

inline constexpr std::string_view window_header = "window_start,key,count,sum,last\n";

/// Whether a key that a spreadsheet would run as a formula gets an apostrophe before it.
enum class key_style : std::uint8_t { guarded, raw };

[[nodiscard]] std::string format_key(std::string_view key, key_style style);

/// Makes the line of a window. Windows come in runs with one start, which it formats once.
class window_lines {
public:
    /// Valid until the next call.
    std::string_view operator()(std::int64_t start_ms, std::string_view key, std::uint64_t count,
                                double sum, std::optional<double> last, key_style keys);

private:
    std::optional<std::int64_t> start_ms_;
    std::string start_text_;
    std::string line_;
};

/// Prints `rows= late= untimed= windows=`. Throws std::system_error if that fails.
void print_summary(const row_counts& counts, std::uint64_t windows, std::FILE* to = stderr);

/// The header goes out with the first window, so a run that fails before then prints nothing.
/// Every call throws std::system_error if a write fails.
///
/// Thread safety: any thread, one call at a time.
class window_writer {
public:
    explicit window_writer(std::FILE* out = stdout, std::FILE* summary = stderr,
                           key_style keys = key_style::guarded)
        : out_(out), summary_(summary), keys_(keys) {}

    /// Buffers the line of one window.
    void write(std::int64_t start_ms, std::string_view key, std::uint64_t count, double sum,
               std::optional<double> last);

    /// Sends on what is buffered. With nothing buffered, it costs nothing.
    void flush();

    /// Prints the header if no window did, flushes, and prints the summary.
    void finish(const row_counts& counts);

private:
    void put(std::string_view text);

    std::FILE* out_;
    std::FILE* summary_;
    key_style keys_;
    std::uint64_t windows_ = 0;
    bool unflushed_ = false;
    window_lines line_of_;
};

}  // namespace support
