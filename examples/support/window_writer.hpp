// Prints finished windows as CSV, and the line that sums up a run.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace support {

struct row_counts {
    std::uint64_t rows = 0;  ///< all of them, the late and the untimed included
    std::uint64_t late = 0;
    std::uint64_t untimed = 0;
};

/// The header goes out with the first window, so a run that fails before then prints nothing.
/// Every call throws std::system_error if a write fails.
///
/// Thread safety: any thread, one call at a time.
class window_writer {
public:
    explicit window_writer(std::FILE* out = stdout, std::FILE* summary = stderr)
        : out_(out), summary_(summary) {}

    /// Buffers the line of one window.
    void write(std::int64_t start_ms, std::string_view key, std::uint64_t count, double sum,
               std::optional<double> last);

    /// Sends on what is buffered. With nothing buffered, it costs nothing.
    void flush();

    /// Prints the header if no window did, flushes, and prints `rows= late= untimed= windows=`.
    void finish(const row_counts& counts);

private:
    void put(std::string_view text);

    std::FILE* out_;
    std::FILE* summary_;
    std::uint64_t windows_ = 0;
    bool unflushed_ = false;
    // Windows come in runs with one start, which is formatted once.
    std::optional<std::int64_t> start_ms_;
    std::string start_text_;
};

}  // namespace support
