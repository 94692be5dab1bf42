// Small operations on UTF-8 text.
#pragma once

#include <string>
#include <string_view>

namespace support {

[[nodiscard]] bool is_utf8(std::string_view text);

[[nodiscard]] constexpr bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

/// The text without the spaces and tabs at its ends.
[[nodiscard]] constexpr std::string_view trim(std::string_view text) {
    while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    return text;
}

/// Whether two names differ only in letter case, padding or the way accents are stored.
[[nodiscard]] bool same_name(std::string_view left, std::string_view right);

/// The start of any bytes, quoted and escaped for a one-line message.
[[nodiscard]] std::string excerpt(std::string_view text);

}  // namespace support
