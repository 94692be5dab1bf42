// Joins the stages of reading (bytes, text, lines, records), and turns records into rows.
#include "support/row_reader.hpp"

#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include <tidegate/files/checksum.hpp>

#include "support/csv_splitter.hpp"
#include "support/header_finder.hpp"
#include "support/input_file.hpp"
#include "support/line_cutter.hpp"
#include "support/text.hpp"
#include "support/text_decoder.hpp"

namespace support {

/// The rows below a header.
class table_body {
public:
    table_body(table_header header, cell_formats formats, bool value_is_label)
        : header_(std::move(header)),
          splitter_(header_.separator),
          cells_(std::move(formats), header_.separator),
          value_is_label_(value_is_label) {
        check_text(header_.names);
    }

    void push(line_piece piece, std::vector<row>& rows) { add(splitter_.push(piece), rows); }
    void finish(std::vector<row>& rows) { add(splitter_.finish(), rows); }

    void check_whole_columns() const {
        try {
            cells_.check_points();
        } catch (const std::invalid_argument& problem) {
            throw std::runtime_error(
                fmt::format("column {} {}", excerpt(header_.names[header_.value]), problem.what()));
        }
    }

    [[nodiscard]] column_forms& forms() { return cells_.forms; }

private:
    void add(const csv_record* record, std::vector<row>& rows) {
        if (record == nullptr) return;
        if (!record->fault().empty()) refuse(*record, record->size() - 1, record->fault());
        if (record->blank()) return;
        check_text(*record);
        check_width(*record);
        const auto time = parse_cell(*record, header_.time, &cell_reader::read_time);
        const auto value = value_is_label_
                               ? std::nullopt
                               : parse_cell(*record, header_.value, &cell_reader::read_number);
        row& added = rows.emplace_back();  // filled in place, so that the key is copied once
        added.key.append((*record)[header_.key]);
        added.time_ms = time;
        added.value = value;
        added.line = record->line();
        if (value_is_label_) added.label.append((*record)[header_.value]);
    }

    void check_text(const csv_record& record) const {
        if (is_utf8(record.text())) return;
        std::size_t column = 0;
        while (is_utf8(record[column])) ++column;
        refuse(record, column, "is not valid text; save the file as UTF-8");
    }

    // Even an empty extra cell is refused: an unquoted 1,5 may have pushed it there.
    void check_width(const csv_record& record) const {
        const std::size_t width = header_.names.size();
        if (record.size() < width) {
            refuse(record, record.size() - 1,
                   fmt::format("ends the row at column {}, but the header has {} columns",
                               record.size(), width));
        }
        if (record.size() > width) {
            refuse(record, width,
                   fmt::format("is beyond the header's {} columns; quote any cell that holds {}",
                               width, excerpt({&header_.separator, 1})));
        }
    }

    template <class T>
    T parse_cell(const csv_record& record, std::size_t column,
                 T (cell_reader::*read)(std::string_view)) {
        try {
            return (cells_.*read)(record[column]);
        } catch (const std::invalid_argument& problem) {
            refuse(record, column, problem.what());
        }
    }

    [[noreturn]] void refuse(const csv_record& record, std::size_t column,
                             std::string_view problem) const {
        const bool named = column < header_.names.size() && !header_.names[column].empty();
        throw std::runtime_error(
            fmt::format("line {}, column {}: {} {}", record.line(),
                        named ? excerpt(header_.names[column]) : std::to_string(column + 1),
                        excerpt(record[column]), problem));
    }

    table_header header_;
    csv_splitter splitter_;
    cell_reader cells_;
    bool value_is_label_;
};

class row_reader::pipeline {
public:
    pipeline(const std::string& path, column_names columns, bookmarks kept, cell_formats formats)
        : file_(path),
          value_is_label_(columns.value_is_label),
          finder_(std::move(columns)),
          formats_(std::move(formats)),
          marking_(kept == bookmarks::on) {
        XXH3_64bits_reset(&hash_);
    }

    std::vector<row> read_some(const std::stop_token& stop, std::size_t most) {
        std::vector<row> rows;
        rows.reserve(expected_rows_);
        try {
            if (!ended_) read_rows(stop, most, rows);
        } catch (...) {
            failure_ = std::current_exception();
            ended_ = true;
        }
        if (rows.empty() && failure_) std::rethrow_exception(failure_);
        expected_rows_ = rows.size() + rows.size() / 8;
        return rows;
    }

    void read_header(const std::stop_token& stop) {
        while (!body_) {
            const auto piece = wait_for_piece(stop);
            auto header = piece ? finder_.push(*piece) : finder_.finish();
            if (header) body_.emplace(std::move(*header), formats_, value_is_label_);
        }
    }

    bool skip_to(const bookmark& place, const std::stop_token& stop) {
        read_header(stop);
        body_->forms() = place.forms;
        if (place.bytes == 0) return true;
        while (bytes_ < place.bytes && wait_for_piece(stop)) {
        }
        mark();
        return mark_ == place;
    }

    void follow(bool on) { file_.follows = on; }

    [[nodiscard]] const bookmark& position() const { return mark_; }

private:
    void read_rows(const std::stop_token& stop, std::size_t most, std::vector<row>& rows) {
        read_header(stop);
        while (const auto piece = rows.empty() ? wait_for_piece(stop) : next_piece()) {
            const std::size_t before = rows.size();
            body_->push(*piece, rows);
            if (rows.size() == before) continue;
            mark();
            if (rows.size() >= most) return;
        }
        if (!rows.empty()) return;
        body_->finish(rows);
        mark();
        ended_ = true;
        body_->check_whole_columns();
    }

    /// None once the chunk is used up.
    std::optional<line_piece> next_piece() {
        const auto piece = lines_.next();
        if (piece && marking_) {
            XXH3_64bits_update(&hash_, piece->text.data(), piece->text.size());
            bytes_ += piece->text.size();
        }
        return piece;
    }

    /// None at the end of the input.
    std::optional<line_piece> wait_for_piece(const std::stop_token& stop) {
        while (true) {
            if (const auto piece = next_piece(); piece || drained_) return piece;
            const std::string_view bytes = file_.read(stop);
            lines_.load(decoder_.decode(bytes));
            drained_ = bytes.empty();
        }
    }

    void mark() {
        if (marking_) mark_ = {bytes_, XXH3_64bits_digest(&hash_), body_->forms()};
    }

    XXH3_state_t hash_{};  // of the first `bytes_` of the text
    std::uint64_t bytes_ = 0;
    bookmark mark_;
    input_file file_;
    text_decoder decoder_;
    line_cutter lines_;
    bool value_is_label_;
    header_finder finder_;
    cell_formats formats_;
    std::optional<table_body> body_;
    std::size_t expected_rows_ = 0;  // a guess at the next chunk, from the last one
    bool marking_;
    bool drained_ = false;  // the file has no more bytes
    bool ended_ = false;
    std::exception_ptr failure_;
};

row_reader::row_reader(const std::string& path, column_names columns, bookmarks kept,
                       cell_formats formats)
    : pipeline_(std::make_unique<pipeline>(path, std::move(columns), kept, std::move(formats))) {}

row_reader::row_reader(row_reader&&) noexcept = default;
row_reader::~row_reader() = default;

void row_reader::read_header(const std::stop_token& stop) { pipeline_->read_header(stop); }

std::vector<row> row_reader::read_some(const std::stop_token& stop, std::size_t most) {
    return pipeline_->read_some(stop, most);
}

void row_reader::follow(bool on) { pipeline_->follow(on); }

bookmark row_reader::position() const { return pipeline_->position(); }

bool row_reader::skip_to(const bookmark& place, const std::stop_token& stop) {
    return pipeline_->skip_to(place, stop);
}

}  // namespace support
