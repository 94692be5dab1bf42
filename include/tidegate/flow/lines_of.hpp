// A file of lines may grow while a job reads it, and may be another file when the job restarts.
// `lines_of` gives each line once, and refuses a file that is not the one that it was reading.
//
//     flow.read("clicks", tidegate::lines_of("clicks.jsonl")).map(parse_click);
//     flow.read("log", tidegate::lines_of("server.log", {.follow = true}));  // never ends
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/flow/detail/ends/line_reader.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate {

/// Each may differ when the job is resumed, but a job that has ended cannot begin to follow.
struct lines_options {
    /// Waits for more lines at the end of the file. A line then counts once it has its newline.
    bool follow = false;
    /// A longer line ends the job with `errc::invalid_argument`. Its ending does not count.
    std::size_t max_line_bytes = std::size_t{1} << 20U;
    /// A restart checks this much of the start of what was read, and its last 4 KiB.
    std::uint64_t checked_bytes = std::uint64_t{16} << 20U;
};

/// The `flow_source` that `lines_of` gives.
///
/// A line has its bytes as they are, without its LF or CRLF, and without a UTF-8 byte order mark at
/// the start of the file. `read` and `resume` throw `errc::source_changed` if the file has been
/// cut, changed or rotated, or has grown after the job reached its end.
///
/// Blocking: for the disk, and never for a line that has not been written yet.
class line_source {
public:
    using record = std::string;

    template <class = detail::on_use>
    line_source(std::string path, const lines_options& options)
        : follows_(options.follow),
          reader_(new detail::line_reader<>(std::move(path), options.follow, options.max_line_bytes,
                                            options.checked_bytes)) {}

    template <class = detail::on_use>
    bool read(source_input<record>& input, const std::stop_token& /*stop*/) {
        return reader_->read(input);
    }

    template <class = detail::on_use>
    [[nodiscard]] std::string position() const {
        return reader_->position();
    }

    template <class = detail::on_use>
    void resume(std::string_view position) {
        reader_->resume(position);
    }

    [[nodiscard]] bool endless() const noexcept { return follows_; }

private:
    bool follows_;
    std::unique_ptr<detail::line_reader<>> reader_;
};

/// Opens a local file now, so that a mistake harms no job that is running. Throws `errc::not_found`
/// if it is missing, and `errc::invalid_argument` for a directory, a pipe or a file in UTF-16.
template <class = detail::on_use>
line_source lines_of(std::string path, const lines_options& options = {}) {
    return {std::move(path), options};
}

}  // namespace tidegate
