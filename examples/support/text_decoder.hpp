// Turns a stream of bytes into UTF-8, in the encoding that its byte-order mark names.
#pragma once

#include <string>
#include <string_view>

#include <unicode/ucnv.h>

namespace support {

/// Without a mark, the bytes are UTF-8 already. Invalid input comes out as invalid UTF-8, for the
/// caller to refuse once it knows the line and the column.
class text_decoder {
public:
    /// Takes the next bytes, or none at the end, and returns the text that they complete.
    [[nodiscard]] std::string decode(std::string_view bytes);

private:
    std::string_view read_mark(std::string_view start);
    std::string convert(std::string_view bytes, bool at_end);

    bool started_ = false;
    std::string start_;                      // held until it is long enough to show a mark
    icu::LocalUConverterPointer converter_;  // null for UTF-8
};

}  // namespace support
