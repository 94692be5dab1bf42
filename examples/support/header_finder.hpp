// Finds a table's header, and so its separator: the first row that names the wanted columns.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "support/csv_splitter.hpp"
#include "support/row.hpp"

namespace support {

struct table_header {
    csv_record names;
    char separator = ',';
    // The indices of the wanted columns.
    std::size_t key = 0;
    std::size_t time = 0;
    std::size_t value = 0;
};

/// Both calls throw std::runtime_error for an ambiguous header, or when none can come any more.
class header_finder {
public:
    /// The header must end within this many lines, and within the size of one record.
    static constexpr std::size_t max_lines = 100;

    explicit header_finder(column_names wanted) : wanted_(std::move(wanted)) {}

    /// Returns the header if this piece ends it.
    [[nodiscard]] std::optional<table_header> push(line_piece piece);

    /// For the end of the input: returns the header if it was the last line.
    [[nodiscard]] table_header finish();

private:
    /// The row most like a header so far, which explains a failure.
    struct near_miss {
        csv_record names;
        std::size_t matches = 0;
        std::string missing;
    };

    std::optional<table_header> consider(const csv_record* record, char separator);
    [[noreturn]] void fail() const;

    column_names wanted_;
    std::array<csv_splitter, 3> splitters_{csv_splitter{','}, csv_splitter{';'},
                                           csv_splitter{'\t'}};
    std::size_t bytes_ = 0;
    std::optional<near_miss> nearest_;
};

}  // namespace support
