// Drives libcsv one line at a time, so that every record knows its line.
#include "support/csv_splitter.hpp"

#include <algorithm>
#include <new>

namespace support {
namespace {

// Without the strict checks, a stray quote would join the rows below it to its cell.
constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;
constexpr unsigned char lenient = CSV_REPALL_NL;

}  // namespace

csv_splitter::csv_splitter(char separator) {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, static_cast<unsigned char>(separator));
    csv_set_blk_size(&parser_, max_record_bytes / 16);
}

csv_splitter::~csv_splitter() { csv_free(&parser_); }

const csv_record* csv_splitter::push(line_piece piece) {
    const bool ends_line = piece.text.ends_with('\n') || piece.text.ends_with('\r');
    const csv_record* record = skipping_ ? nullptr : add(piece);
    skipping_ = !ends_line && (skipping_ || (record != nullptr && !record->fault().empty()));
    return record;
}

const csv_record* csv_splitter::add(line_piece piece) {
    if (!in_record_) start_record(piece.line);
    std::string_view rest = piece.text;
    for (rest.remove_prefix(parse(rest)); !rest.empty(); rest.remove_prefix(parse(rest))) {
        if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc{};
        if (parser_.quoted != 0) {
            return give_up(
                "goes on after its closing quote; a quote inside quotes is written \"\"");
        }
        parse_literal_quote();
        rest.remove_prefix(1);
    }
    record_bytes_ += piece.text.size();
    if (record_bytes_ > max_record_bytes) {
        return give_up("is in a row longer than 1 MiB; is a closing quote missing?");
    }
    return in_record_ ? nullptr : &record_;
}

const csv_record* csv_splitter::finish() {
    if (!in_record_) return nullptr;
    if (csv_fini(&parser_, on_cell, on_record_end, this) != 0) {
        return give_up("has no closing quote");
    }
    in_record_ = false;
    return &record_;
}

void csv_splitter::start_record(std::size_t line) {
    record_.starts_.resize(1);
    record_.line_ = line;
    record_.fault_ = {};
    record_bytes_ = 0;
    in_record_ = true;
}

/// Returns how much of the text libcsv accepted.
std::size_t csv_splitter::parse(std::string_view text) {
    return csv_parse(&parser_, text.data(), text.size(), on_cell, on_record_end, this);
}

/// Strict libcsv also stops at the quote in an unquoted cell such as 5" pipe, which is only text.
void csv_splitter::parse_literal_quote() {
    csv_set_opts(&parser_, lenient);
    parse("\"");
    csv_set_opts(&parser_, strict);
}

/// Ends the record with as much of its current cell as has been read.
const csv_record* csv_splitter::give_up(std::string_view fault) {
    csv_set_opts(&parser_, lenient);
    csv_fini(&parser_, on_cell, nullptr, this);
    csv_set_opts(&parser_, strict);
    if (record_.size() == 0) on_cell(nullptr, 0, this);
    record_.fault_ = fault;
    in_record_ = false;
    return &record_;
}

void csv_splitter::on_cell(void* text, std::size_t size, void* self) {
    auto& splitter = *static_cast<csv_splitter*>(self);
    csv_record& record = splitter.record_;
    const std::size_t start = record.starts_.back();
    const std::size_t end = start + size + 1;
    if (end > record.text_.size()) record.text_.resize(end);
    record.starts_.push_back(end);
    record.text_[end - 1] = splitter.separator();
    std::copy_n(static_cast<const char*>(text), size, &record.text_[start]);
}

void csv_splitter::on_record_end(int /*terminator*/, void* self) {
    static_cast<csv_splitter*>(self)->in_record_ = false;
}

}  // namespace support
