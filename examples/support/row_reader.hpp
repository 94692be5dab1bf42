// Reads keyed, timed values from a CSV file or stream, a chunk at a time.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "support/row.hpp"

namespace support {

/// Takes files as people save them, and refuses what it could misread; docs/windowed-sum.md has
/// the forms and the limits. Its memory does not grow with the input.
///
/// Thread safety: any thread, one call at a time.
class row_reader {
public:
    /// Opens a path, or stdin for "-", and reads nothing yet. Throws std::system_error.
    row_reader(const std::string& path, column_names columns);
    row_reader(const row_reader&) = delete;
    row_reader& operator=(const row_reader&) = delete;
    ~row_reader();

    /// Blocks until there is a whole row, and returns all that have arrived; none means the end.
    ///
    /// Bad input throws std::runtime_error with the line, the column and the text, but only once
    /// every row before it has been returned. A stop request ends the wait for a quiet input with
    /// std::errc::operation_canceled. After a failure, every call throws it again.
    [[nodiscard]] std::vector<row> read_some(const std::stop_token& stop = {});

private:
    class pipeline;
    std::unique_ptr<pipeline> pipeline_;
};

}  // namespace support
