// Matches rows against the wanted column names, and explains a search that failed.
#include "support/header_finder.hpp"

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "support/text.hpp"

namespace support {
namespace {

using indices = std::vector<std::size_t>;

/// The columns with exactly this name or, failing that, with another spelling of it.
indices columns_named(const csv_record& names, std::string_view name) {
    indices exact;
    indices alike;
    for (std::size_t index = 0; index < names.size(); ++index) {
        if (names[index] == name) exact.push_back(index);
        if (same_name(names[index], name)) alike.push_back(index);
    }
    return exact.empty() ? alike : exact;
}

std::size_t only_column_named(const csv_record& names, std::string_view name) {
    const indices found = columns_named(names, name);
    if (found.size() > 1) {
        throw std::runtime_error(
            fmt::format("line {}: columns {} and {} are both named {}; rename one", names.line(),
                        found[0] + 1, found[1] + 1, excerpt(name)));
    }
    return found.at(0);
}

std::string list_of(const csv_record& names) {
    constexpr std::size_t most = 40;
    std::string list = excerpt(names[0]);
    for (std::size_t index = 1; index < std::min(names.size(), most); ++index) {
        list += ", " + excerpt(names[index]);
    }
    return names.size() > most ? list + ", ..." : list;
}

}  // namespace

std::optional<table_header> header_finder::push(line_piece piece) {
    bytes_ += piece.text.size();
    if (bytes_ > csv_splitter::max_record_bytes || piece.line > max_lines) fail();
    for (csv_splitter& splitter : splitters_) {
        if (auto header = consider(splitter.push(piece), splitter.separator())) return header;
    }
    return std::nullopt;
}

table_header header_finder::finish() {
    for (csv_splitter& splitter : splitters_) {
        if (auto header = consider(splitter.finish(), splitter.separator())) return *header;
    }
    fail();
}

std::optional<table_header> header_finder::consider(const csv_record* record, char separator) {
    if (record == nullptr || (record->blank() && record->fault().empty())) return std::nullopt;
    near_miss miss{.names = *record, .matches = 0, .missing = {}};
    for (const std::string& name : {wanted_.key, wanted_.time, wanted_.value}) {
        if (columns_named(*record, name).empty()) {
            miss.missing += (miss.missing.empty() ? "" : " or ") + excerpt(name);
        } else {
            ++miss.matches;
        }
    }
    if (miss.missing.empty() && record->fault().empty()) {
        return table_header{.names = *record,
                            .separator = separator,
                            .key = only_column_named(*record, wanted_.key),
                            .time = only_column_named(*record, wanted_.time),
                            .value = only_column_named(*record, wanted_.value)};
    }
    const auto likeness = [](const near_miss& row) {
        return std::pair{row.matches, row.names.size()};
    };
    if (!nearest_ || likeness(miss) > likeness(*nearest_)) nearest_ = std::move(miss);
    return std::nullopt;
}

void header_finder::fail() const {
    if (bytes_ == 0) throw std::runtime_error("the input is empty; it needs a header");
    const auto no_header =
        fmt::format("no header with the wanted columns in the first {} lines or 1 MiB", max_lines);
    if (!nearest_) throw std::runtime_error(no_header);
    const csv_record& names = nearest_->names;
    if (!names.fault().empty()) {
        throw std::runtime_error(fmt::format("line {}, column {}: {} {}", names.line(),
                                             names.size(), excerpt(names[names.size() - 1]),
                                             names.fault()));
    }
    const bool is_text = is_utf8(names.text()) && names.text().find('\0') == std::string::npos;
    throw std::runtime_error(fmt::format(
        "line {}: no column is named {}; the line has {}{} ({})", names.line(), nearest_->missing,
        list_of(names), is_text ? "" : "; save the file as CSV in UTF-8", no_header));
}

}  // namespace support
