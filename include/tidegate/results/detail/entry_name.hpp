// An id as the stem of a file name that means the same on every disk and object store.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail {

/// Leaves room for a suffix within the 255 bytes that disks allow.
inline constexpr std::size_t max_entry_stem = 240;

/// Capitals are escaped too, for disks that ignore case, and a first dot, which would hide a file.
inline std::string escape_id(std::string_view id) {
    std::string stem;
    for (const char each : id) {
        if ((each >= 'a' && each <= 'z') || (each >= '0' && each <= '9') || each == '-' ||
            each == '_' || (each == '.' && !stem.empty())) {
            stem += each;
        } else {
            constexpr std::string_view digits = "0123456789abcdef";
            const auto byte = static_cast<unsigned char>(each);
            stem += {'%', digits[byte / 16], digits[byte % 16]};
        }
    }
    return stem;
}

/// Throws `errc::invalid_argument` for an id that can have no file.
inline std::string entry_stem(std::string_view id) {
    if (id.empty()) raise(errc::invalid_argument, "a result's id cannot be empty");
    std::string stem = escape_id(id.substr(0, max_entry_stem + 1));
    if (stem.size() <= max_entry_stem) return stem;
    raise(errc::invalid_argument,
          "the id that starts '" + stem.substr(0, 30) + "' is too long: the limit is " +
              std::to_string(max_entry_stem) +
              " bytes, where any but a-z, 0-9, '-', '_' and '.' counts as three");
}

/// Nothing unless `entry_stem` gives exactly this stem for some id.
template <class = on_use>
std::optional<std::string> id_of_stem(std::string_view stem) {
    if (stem.empty() || stem.size() > max_entry_stem) return std::nullopt;
    std::string id;
    for (std::size_t at = 0; at < stem.size(); ++at) {
        if (stem[at] != '%') {
            id += stem[at];
            continue;
        }
        const auto byte = to_number<unsigned char>(stem.substr(at + 1, 2), 16);
        if (!byte) return std::nullopt;
        id += static_cast<char>(*byte);
        at += 2;
    }
    if (escape_id(id) != stem) return std::nullopt;
    return id;
}

}  // namespace tidegate::detail
