// Paths as text: a local one, or one with a scheme such as s3://bucket/key.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <tidegate/core/error.hpp>

namespace tidegate {

/// False for a path that starts with a scheme and `://`. Write `./a://b` for a local file of that
/// name.
constexpr bool is_local_path(std::string_view path) noexcept {
    const std::size_t slash = path.find('/');
    return slash == std::string_view::npos || slash < 2 || path.substr(slash - 1, 3) != "://";
}

/// `directory/name`, for a `name` that came from a listing or from stored data. Throws
/// `errc::invalid_argument` if it could lead out of the directory, or land on another name's file.
inline std::string join_path(std::string_view directory, std::string_view name) {
    for (std::size_t from = 0; from <= name.size();) {
        const std::size_t to = std::min(name.find('/', from), name.size());
        const std::string_view part = name.substr(from, to - from);
        if (part.empty() || part == "." || part == ".." ||
            part.find('\0') != std::string_view::npos) {
            detail::raise(errc::invalid_argument,
                          std::string("'").append(name) + "' cannot name a file under '" +
                              std::string(directory) +
                              "': a part of it is empty, '.' or '..', or has a NUL");
        }
        from = to + 1;
    }
    std::string joined(directory);
    if (!joined.empty() && joined.back() != '/') joined += '/';
    return joined.append(name);
}

}  // namespace tidegate
