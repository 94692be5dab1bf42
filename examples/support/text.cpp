// Small operations on UTF-8 text, from ICU and fmt.
#include "support/text.hpp"

#include <cstddef>
#include <cstdint>

#include <fmt/format.h>
#include <unicode/unistr.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>

namespace support {
namespace {

bool is_ascii(std::string_view text) {
    unsigned char bits = 0;  // no early exit, so that the loop is vectorised
    for (const char byte : text) bits |= static_cast<unsigned char>(byte);
    return bits < 0x80;
}

}  // namespace

bool is_utf8(std::string_view text) {
    if (is_ascii(text)) return true;
    UErrorCode status = U_ZERO_ERROR;
    u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<std::int32_t>(text.size()),
                  &status);
    return status != U_INVALID_CHAR_FOUND;
}

std::string_view trim(std::string_view text) {
    while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    return text;
}

bool same_name(std::string_view left, std::string_view right) {
    const auto first = icu::UnicodeString::fromUTF8(trim(left));
    const auto second = icu::UnicodeString::fromUTF8(trim(right));
    UErrorCode status = U_ZERO_ERROR;
    const auto order = unorm_compare(first.getBuffer(), first.length(), second.getBuffer(),
                                     second.length(), U_COMPARE_IGNORE_CASE, &status);
    return status <= U_ZERO_ERROR && order == 0;
}

std::string excerpt(std::string_view text) {
    constexpr std::size_t longest = 60;
    if (text.size() <= longest) return fmt::format("{:?}", text);
    std::size_t size = longest;
    while (size > longest - U8_MAX_LENGTH && U8_IS_TRAIL(text[size])) --size;
    return fmt::format("{:?}...", text.substr(0, size));
}

}  // namespace support
