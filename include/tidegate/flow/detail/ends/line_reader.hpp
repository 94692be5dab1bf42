// Cuts a growing file into lines, and says where it is in a way that recognises the file again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/checkpoint/recovery_point.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/files/checksum.hpp>
#include <tidegate/flow/detail/ends/growing_file.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class line_reader {
public:
    line_reader(std::string path, bool follows, std::size_t max_line_bytes,
                std::uint64_t checked_bytes)
        : file_(std::move(path)),
          max_line_bytes_(max_line_bytes),
          checked_bytes_(checked_bytes),
          follows_(follows) {
        XXH3_64bits_reset(&head_);
        refuse_wide_text(file_.bytes_at(0, 2));
    }

    /// A line that is refused ends the read before it, so that the job keeps the earlier lines.
    bool read(source_input<std::string>& input) {
        if (!buffer_a_line()) return read_at_end(input);
        const std::string_view text = file_.ahead();
        std::size_t used = 0;
        for (std::size_t left = input.room(); left > 0; --left) {
            const std::size_t end = text.find('\n', used);
            if (end == std::string_view::npos) break;
            const std::string_view line = trimmed(text.substr(used, end - used));
            if (line.size() > max_line_bytes_ && used > 0) break;
            give(line, input);
            used = end + 1;
        }
        take(used);
        return true;
    }

    /// docs/formats.md gives the layout.
    [[nodiscard]] std::string position() const {
        byte_writer out;
        out.put_number(version);
        out.put_number(file_.offset());
        out.put_number(lines_);
        out.put_number(has_ended_ ? 1 : 0);
        out.put_number(head_size_);
        out.put_word(XXH3_64bits_digest(&head_));
        out.put_word(hash_of_tail());
        return std::move(out).take();
    }

    void resume(std::string_view position) {
        byte_reader in(text_as_bytes(position), "the position of lines_of");
        if (in.get_number() > version) {
            raise_about(errc::newer_format, "go on with", file_.path(),
                        "its position was written by a later release");
        }
        const std::uint64_t offset = in.get_number();
        lines_ = in.get_number();
        has_ended_ = in.get_number(1) == 1;
        const std::uint64_t head_size = in.get_number(offset);
        const std::uint64_t head = in.get_word();
        const std::uint64_t tail = in.get_word();
        in.expect_end();

        const std::string read = "the job has read " + std::to_string(offset) + " bytes of it";
        if (const std::uint64_t size = file_.size(); size < offset) {
            refuse_to_resume(errc::source_changed,
                             read + ", and it has only " + std::to_string(size));
        }
        file_.go_to(offset);
        searched_ = 0;
        if (hash_of_tail() != tail || hash_head(head_size) != head) {
            refuse_to_resume(errc::source_changed, read + ", and it has others in their place");
        }
        if (has_ended_) refuse_more_lines();
    }

private:
    static constexpr std::uint64_t version = 1;

    /// False if the file has no further newline.
    bool buffer_a_line() {
        while (file_.ahead().find('\n', searched_) == std::string_view::npos) {
            searched_ = file_.ahead().size();
            // Up to two bytes may yet turn out to be the start of a byte order mark.
            if (searched_ > 2 && trimmed(file_.ahead()).size() > max_line_bytes_) {
                refuse_bare_returns(file_.ahead());
                refuse_long_line();
            }
            if (!file_.read_more()) return false;
            if (lines_ == 0) refuse_wide_text(file_.ahead());
        }
        return true;
    }

    bool read_at_end(source_input<std::string>& input) {
        if (follows_) {
            if (file_.has_its_name()) return true;
            if (file_.read_more()) return true;  // written between the last read and the rotation
            raise_about(errc::source_changed, "follow", file_.path(),
                        "it was moved, removed or replaced after line " + std::to_string(lines_) +
                            ". To finish the job, start it on that file under its new name, "
                            "without `follow`");
        }
        const std::string_view rest = file_.ahead();
        refuse_bare_returns(rest);
        if (!without_mark(rest).empty()) give(trimmed(rest), input);
        take(rest.size());
        has_ended_ = true;
        return false;
    }

    void give(std::string_view line, source_input<std::string>& input) {
        if (line.size() > max_line_bytes_) refuse_long_line();
        input.add_result_of([&] { return std::string(line); });
        ++lines_;
    }

    void take(std::size_t count) {
        if (head_size_ == file_.offset() && head_size_ < checked_bytes_) {
            add_to_head(file_.ahead().substr(
                0, std::min<std::uint64_t>(count, checked_bytes_ - head_size_)));
        }
        file_.take(count);
        searched_ = 0;
    }

    [[nodiscard]] std::string_view without_mark(std::string_view line) const {
        return lines_ == 0 && line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line;
    }

    [[nodiscard]] std::string_view trimmed(std::string_view line) const {
        if (line.ends_with('\r')) line.remove_suffix(1);
        return without_mark(line);
    }

    // Recognising the file.

    void add_to_head(std::string_view bytes) {
        XXH3_64bits_update(&head_, bytes.data(), bytes.size());
        head_size_ += bytes.size();
    }

    std::uint64_t hash_head(std::uint64_t size) {
        XXH3_64bits_reset(&head_);
        for (head_size_ = 0; head_size_ < size;) {
            const std::string_view bytes = file_.bytes_at(
                head_size_, std::min<std::uint64_t>(size - head_size_, file_.chunk_size));
            if (bytes.empty()) break;
            add_to_head(bytes);
        }
        return XXH3_64bits_digest(&head_);
    }

    [[nodiscard]] std::uint64_t hash_of_tail() const {
        return XXH3_64bits(file_.tail().data(), file_.tail().size());
    }

    // Refusals.

    /// Without a byte order mark, wide text shows by the zero in its first character.
    void refuse_wide_text(std::string_view text) const {
        const std::string_view start = text.substr(0, 2);
        if (start == "\xFF\xFE" || start == "\xFE\xFF" || start.find('\0') < start.size()) {
            raise_about(errc::invalid_argument, "read", file_.path(),
                        "it starts as text in UTF-16 or UTF-32 does; save it as UTF-8");
        }
    }

    /// For text with no newline, which would otherwise pass for one line.
    void refuse_bare_returns(std::string_view text) const {
        if (lines_ > 0 || trimmed(text).find('\r') == std::string_view::npos) return;
        raise_about(errc::invalid_argument, "read", file_.path(),
                    "its lines end in CR alone; save it with LF or CRLF");
    }

    [[noreturn]] void refuse_long_line() const {
        raise_about(errc::invalid_argument, "read", file_.path(),
                    "line " + std::to_string(lines_ + 1) + " has more than " +
                        std::to_string(max_line_bytes_) + " bytes; raise `max_line_bytes`");
    }

    /// The end of a source has closed every window, so the job cannot take more from it.
    void refuse_more_lines() const {
        const std::string ended = "the job reached its end at line " + std::to_string(lines_);
        if (const std::uint64_t size = file_.size(); size > file_.offset()) {
            refuse_to_resume(errc::source_changed,
                             ended + ", and cannot take the " +
                                 std::to_string(size - file_.offset()) +
                                 " bytes that were added since. A file that grows needs `follow` "
                                 "from the start");
        }
        if (follows_) refuse_to_resume(errc::incompatible, ended + ", and cannot follow it now");
    }

    [[noreturn]] void refuse_to_resume(errc code, const std::string& cause) const {
        raise_about(code, "go on with", file_.path(),
                    cause + "; " + std::string(how_to_start_over));
    }

    XXH3_state_t head_{};  // of the first `head_size_` bytes
    std::uint64_t head_size_ = 0;
    growing_file<Use> file_;
    std::size_t searched_ = 0;  // so many of the bytes ahead hold no newline
    std::uint64_t lines_ = 0;
    std::size_t max_line_bytes_;
    std::uint64_t checked_bytes_;
    bool follows_;
    bool has_ended_ = false;
};

}  // namespace tidegate::detail
