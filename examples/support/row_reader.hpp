// Reads keyed, timed values from a CSV file or stream, a chunk at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/core/field_names.hpp>

#include "support/cells.hpp"
#include "support/row.hpp"

namespace support {

/// A place between two rows: the size and the hash of the text before it, and what that text has
/// shown of the columns.
struct bookmark {
    std::uint64_t bytes = 0;
    std::uint64_t digest = 0;
    column_forms forms{};

    TIDEGATE_FIELDS(bytes, digest, forms);
    friend bool operator==(const bookmark&, const bookmark&) = default;
};

enum class bookmarks { off, on };

/// Takes files as people save them, and refuses what it could misread;
/// docs/5-examples/windowed-sum.md has the forms and the limits. Its memory does not grow with the
/// input.
///
/// Thread safety: any thread, one call at a time.
class row_reader {
public:
    /// Opens a path, or stdin for "-", and reads nothing yet. Throws std::system_error.
    row_reader(const std::string& path, column_names columns, bookmarks kept = bookmarks::off,
               cell_formats formats = {});
    row_reader(row_reader&&) noexcept;
    ~row_reader();

    /// Blocks until the columns are found, or throws. The other calls do this if it is not done.
    void read_header(const std::stop_token& stop = {});

    /// Blocks until there is a whole row, and returns those that have arrived, up to `most`.
    /// None means the end.
    ///
    /// Bad input throws std::runtime_error with the line, the column and the text, but only once
    /// every row before it has been returned. A stop request ends the wait for a quiet input with
    /// std::errc::operation_canceled. After a failure, every call throws it again.
    [[nodiscard]] std::vector<row> read_some(const std::stop_token& stop = {},
                                             std::size_t most = SIZE_MAX);

    /// While this is on, the end of the input is as `input_file::follows` says.
    void follow(bool on);

    /// With bookmarks on, the place after the last row that was returned.
    [[nodiscard]] bookmark position() const;

    /// Passes over the rows before `place` without parsing them. False if the input is not the one
    /// that the bookmark came from.
    [[nodiscard]] bool skip_to(const bookmark& place, const std::stop_token& stop = {});

private:
    class pipeline;
    std::unique_ptr<pipeline> pipeline_;
};

}  // namespace support
