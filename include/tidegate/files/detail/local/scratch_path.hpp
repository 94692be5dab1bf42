// A local path that is removed, with all that is under it, when it is no longer needed.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

namespace tidegate::detail {

/// Follows no symbolic link. What cannot be removed stays.
inline void remove_tree(const std::string& path) {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

/// Creates nothing, and leaves the path behind if the process is killed. A `scratch_directory`
/// also recovers from that.
struct scratch_path {
    explicit scratch_path(std::string given) : path(std::move(given)) {}
    scratch_path(const scratch_path&) = delete;
    scratch_path& operator=(const scratch_path&) = delete;
    ~scratch_path() { remove_tree(path); }

    const std::string path;
};

}  // namespace tidegate::detail
