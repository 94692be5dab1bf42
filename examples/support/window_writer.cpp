// Lays out the lines of the output, and checks every write.
#include "support/window_writer.hpp"

#include <cerrno>
#include <system_error>

#include <fmt/compile.h>

#include "support/format.hpp"

namespace support {
namespace {

[[noreturn]] void fail_to_write() {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

}  // namespace

std::string format_key(std::string_view key, key_style style) {
    const bool guard = style == key_style::guarded && is_formula(key);
    return guard ? format_text(std::string("'").append(key)) : format_text(key);
}

std::string_view window_lines::operator()(std::int64_t start_ms, std::string_view key,
                                          std::uint64_t count, double sum,
                                          std::optional<double> last, key_style keys) {
    if (start_ms_ != start_ms) {
        start_text_ = format_time(start_ms);
        start_ms_ = start_ms;
    }
    const std::string cell = format_key(key, keys);
    fmt::memory_buffer line;
    fmt::format_to(fmt::appender{line}, FMT_COMPILE("{},{},{},{},{}\n"), start_text_, cell, count,
                   format_number(sum), last ? format_number(*last) : "");
    return line_.assign(line.data(), line.size());
}

void print_summary(const row_counts& counts, std::uint64_t windows, std::FILE* to) {
    fmt::print(to, "rows={} late={} untimed={} windows={}\n", counts.rows, counts.late,
               counts.untimed, windows);
    if (std::fflush(to) != 0) fail_to_write();
}

void window_writer::write(std::int64_t start_ms, std::string_view key, std::uint64_t count,
                          double sum, std::optional<double> last) {
    const std::string_view line = line_of_(start_ms, key, count, sum, last, keys_);
    if (windows_++ == 0) put(window_header);
    put(line);
}

void window_writer::flush() {
    if (unflushed_ && std::fflush(out_) != 0) fail_to_write();
    unflushed_ = false;
}

void window_writer::finish(const row_counts& counts) {
    if (windows_ == 0) put(window_header);
    flush();
    print_summary(counts, windows_, summary_);
}

void window_writer::put(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), out_) != text.size()) fail_to_write();
    unflushed_ = true;
}

}  // namespace support
