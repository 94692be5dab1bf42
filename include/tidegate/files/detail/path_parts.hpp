// Takes paths apart as text, with the results of <filesystem>, which is slow to compile.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tidegate::detail {

/// What follows the last slash, as `path::filename` gives it.
inline std::string last_part_of(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

/// What comes before the last part, with its last slash.
constexpr std::string_view folder_of(std::string_view path) noexcept {
    return path.substr(0, path.rfind('/') + 1);
}

/// The path without its last part, as `path::parent_path` gives it: empty for a bare name, and the
/// root for the root.
inline std::string parent_of(const std::string& path) {
    const std::size_t slash = path.rfind('/');
    if (slash == std::string::npos) return "";
    const std::size_t last_kept = path.find_last_not_of('/', slash);
    return last_kept == std::string::npos ? "/" : path.substr(0, last_kept + 1);
}

/// An absolute path without `.`, `..` and repeated slashes, as `path::lexically_normal` gives it.
/// The result ends in a slash if the path can only name a directory.
inline std::string normal_form_of(std::string_view absolute) {
    std::string normal = "/";
    for (;;) {
        const std::size_t slash = absolute.find('/');
        const std::string_view part = absolute.substr(0, slash);
        if (part == "..") {
            if (normal.size() > 1) normal.resize(normal.rfind('/', normal.size() - 2) + 1);
        } else if (!part.empty() && part != ".") {
            normal.append(part);
            if (slash != std::string_view::npos) normal += '/';
        }
        if (slash == std::string_view::npos) return normal;
        absolute.remove_prefix(slash + 1);
    }
}

}  // namespace tidegate::detail
