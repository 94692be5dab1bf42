// Small operations on UTF-8 text, from ICU and fmt.
#include "support/text.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <fmt/format.h>
#include <unicode/unistr.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>

namespace support {
namespace {

std::uint64_t word_at(std::string_view text, std::size_t place) {
    std::uint64_t word = 0;
    std::memcpy(&word, &text[place], sizeof word);
    return word;
}

/// Takes eight bytes at a time. The last eight may overlap those before them.
bool is_ascii(std::string_view text) {
    constexpr std::uint64_t top_bits = 0x8080'8080'8080'8080;
    if (text.size() < 8) {
        return std::ranges::all_of(text, [](char byte) { return U8_IS_SINGLE(byte); });
    }
    const std::size_t last = text.size() - 8;
    for (std::size_t place = 0; place < last; place += 8) {
        if ((word_at(text, place) & top_bits) != 0) return false;
    }
    return (word_at(text, last) & top_bits) == 0;
}

}  // namespace

bool is_utf8(std::string_view text) {
    if (is_ascii(text)) return true;
    UErrorCode status = U_ZERO_ERROR;
    u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<std::int32_t>(text.size()),
                  &status);
    return status != U_INVALID_CHAR_FOUND;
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
