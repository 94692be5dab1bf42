// Small operations on UTF-8 text.
#pragma once

#include <string>
#include <string_view>

namespace support {

[[nodiscard]] bool is_utf8(std::string_view text);

/// The text without the spaces and tabs at its ends.
[[nodiscard]] std::string_view trim(std::string_view text);

/// Whether two names differ only in letter case, padding or the way accents are stored.
[[nodiscard]] bool same_name(std::string_view left, std::string_view right);

/// The start of any bytes, quoted and escaped for a one-line message.
[[nodiscard]] std::string excerpt(std::string_view text);

}  // namespace support
