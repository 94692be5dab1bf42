// Cuts chunks of text at their line ends (LF, CRLF or CR), and numbers the lines.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace support {

/// A line, or a part of one. Only its last character can be a CR or an LF.
struct line_piece {
    std::string_view text;
    std::size_t line = 0;
};

class line_cutter {
public:
    /// Replaces the chunk, and with it the text of every piece given out.
    void load(std::string chunk) {
        chunk_ = std::move(chunk);
        position_ = 0;
    }

    /// The next piece of the chunk. A CR does not wait to see whether an LF follows.
    [[nodiscard]] std::optional<line_piece> next() {
        if (position_ == chunk_.size()) return std::nullopt;
        const char* start = &chunk_[position_];
        const auto size = std::min(std::strcspn(start, "\r\n") + 1, chunk_.size() - position_);
        const std::string_view text{start, size};
        if (last_ == '\n' || (last_ == '\r' && text != "\n")) ++line_;
        last_ = text.back();
        position_ += size;
        return line_piece{text, line_};
    }

private:
    std::string chunk_;
    std::size_t position_ = 0;
    std::size_t line_ = 1;
    char last_ = '\0';
};

}  // namespace support
