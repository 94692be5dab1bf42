// Paths are text: a local one, or one with a scheme such as s3://bucket/key. A name from a listing
// or from stored data may be hostile, so `join_path` keeps it inside its directory.
//
//     tidegate::is_local_path("s3://bucket/key");        // false
//     tidegate::join_path("restore", "db/000012.sst");   // "restore/db/000012.sst"
//     tidegate::join_path("restore", "../etc/passwd");   // throws errc::invalid_argument
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include <tidegate/core/error.hpp>

namespace tidegate {

namespace detail {

constexpr bool has_scheme(std::string_view path) noexcept {
    const std::size_t slash = path.find('/');
    return slash != std::string_view::npos && slash >= 2 && path.substr(slash - 1, 3) == "://";
}

/// Whether a path starts almost as one with a scheme does: `s3:/bucket`, `gs:\\bucket`. With S3's
/// own schemes, so do `s3:bucket`, `s3//bucket` and `s3;//bucket`.
constexpr bool has_mistyped_scheme(std::string_view path) noexcept {
    constexpr std::string_view letters_and_digits =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    if (path.starts_with('/') || has_scheme(path)) return false;
    const std::size_t end = std::min(path.find_first_not_of(letters_and_digits), path.size());
    const std::string_view word = path.substr(0, end);
    const std::string_view rest = path.substr(end);
    if (word == "s3" || word == "S3" || word == "s3a" || word == "s3n") {
        return rest.starts_with(':') || rest.starts_with(";/") || rest.starts_with("/:") ||
               (rest.starts_with("//") && rest.size() > 2);
    }
    return word.size() >= 2 && (rest.starts_with(":/") || rest.starts_with(":\\"));
}

inline void refuse_mistyped_scheme(const std::string& path) {
    if (!has_mistyped_scheme(path)) return;
    raise(errc::invalid_argument,
          "'" + path + "' looks like a mistyped address; write SCHEME://BUCKET/PREFIX, as in " +
              "s3://bucket/prefix, or './" + path + "' if it is a local path");
}

}  // namespace detail

/// False for a path that starts with a scheme and `://`, or with a slip for that such as `s3:/`,
/// which no file system takes. Write `./a://b` for a local file of such a name.
constexpr bool is_local_path(std::string_view path) noexcept {
    return !detail::has_scheme(path) && !detail::has_mistyped_scheme(path);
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
