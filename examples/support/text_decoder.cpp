// Reads the byte-order mark and converts, both with ICU.
#include "support/text_decoder.hpp"

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include <fmt/core.h>
#include <unicode/unistr.h>

namespace support {
namespace {

constexpr std::size_t longest_mark = 4;
constexpr char never_in_utf8 = '\xff';

}  // namespace

std::string text_decoder::decode(std::string_view bytes) {
    const bool at_end = bytes.empty();
    if (!started_) {
        start_ += bytes;
        if (start_.size() < longest_mark && !at_end) return {};
        started_ = true;
        bytes = read_mark(start_);
    }
    return converter_.isNull() != 0 ? std::string{bytes} : convert(bytes, at_end);
}

/// Chooses the converter, and returns what follows the mark.
std::string_view text_decoder::read_mark(std::string_view start) {
    UErrorCode status = U_ZERO_ERROR;
    std::int32_t mark_size = 0;
    const char* encoding = ucnv_detectUnicodeSignature(
        start.data(), static_cast<std::int32_t>(start.size()), &mark_size, &status);
    if (encoding != nullptr && std::string_view{encoding} != "UTF-8") {
        converter_.adoptInstead(ucnv_open(encoding, &status));
        ucnv_setToUCallBack(converter_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr,
                            nullptr, &status);
        if (status > U_ZERO_ERROR) {
            throw std::runtime_error(
                fmt::format("cannot decode {}: {}", encoding, u_errorName(status)));
        }
    }
    return start.substr(static_cast<std::size_t>(mark_size));
}

std::string text_decoder::convert(std::string_view bytes, bool at_end) {
    std::string text;
    // A byte gives at most a surrogate pair, and so does what the converter held back.
    std::u16string units(2 * (bytes.size() + 1), u'\0');
    const char* next = bytes.data();
    const char* const end = next + bytes.size();
    for (;;) {
        UErrorCode status = U_ZERO_ERROR;
        char16_t* filled = units.data();
        ucnv_toUnicode(converter_.getAlias(), &filled, units.data() + units.size(), &next, end,
                       nullptr, static_cast<UBool>(at_end), &status);
        icu::UnicodeString{units.data(), static_cast<std::int32_t>(filled - units.data())}
            .toUTF8String(text);
        if (status <= U_ZERO_ERROR) return text;
        text += never_in_utf8;
        if (next == end) return text;
    }
}

}  // namespace support
