// Splits lines into records of cells, with libcsv.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <csv.h>

#include "support/line_cutter.hpp"

namespace support {

/// The cells of one row, without their quotes or the padding outside the quotes.
class csv_record {
public:
    [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
    [[nodiscard]] std::string_view operator[](std::size_t index) const {
        return {&text_[starts_[index]], starts_[index + 1] - starts_[index] - 1};
    }
    [[nodiscard]] bool blank() const { return starts_.back() == size(); }
    /// Every cell, each followed by a separator.
    [[nodiscard]] std::string_view text() const { return {text_.data(), starts_.back()}; }
    /// The line on which the record starts.
    [[nodiscard]] std::size_t line() const { return line_; }
    /// What is wrong with the last cell, at which the record was given up; empty if nothing is.
    [[nodiscard]] std::string_view fault() const { return fault_; }

private:
    friend class csv_splitter;

    std::string text_;  // only grows; the last of `starts_` says how much is in use
    std::vector<std::size_t> starts_{0};
    std::size_t line_ = 0;
    std::string_view fault_;
};

class csv_splitter {
public:
    static constexpr std::size_t max_record_bytes = std::size_t{1024} * 1024;

    explicit csv_splitter(char separator);
    csv_splitter(const csv_splitter&) = delete;
    csv_splitter& operator=(const csv_splitter&) = delete;
    ~csv_splitter();

    [[nodiscard]] char separator() const { return static_cast<char>(parser_.delim_char); }

    /// Returns the record that this piece ends, if it ends one; it is valid until the next call.
    /// After a record with a fault, the next line starts a new one.
    [[nodiscard]] const csv_record* push(line_piece piece);

    /// Returns the record that the end of the input ends, if there is one.
    [[nodiscard]] const csv_record* finish();

private:
    const csv_record* add(line_piece piece);
    void start_record(std::size_t line);
    std::size_t parse(std::string_view text);
    void parse_literal_quote();
    const csv_record* give_up(std::string_view fault);

    static void on_cell(void* text, std::size_t size, void* self);
    static void on_record_end(int terminator, void* self);

    csv_parser parser_{};
    csv_record record_;
    std::size_t record_bytes_ = 0;
    bool in_record_ = false;
    bool skipping_ = false;  // the rest of a line with a fault
};

}  // namespace support
