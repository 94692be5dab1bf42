// The kind of scratch directory that may grow large, such as a database's.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/detail/local/scratch_directory.hpp>

namespace tidegate::detail {

/// With a `prefix`, `Kind` is a `scratch_kind`. The directory is large and on a local disk, so the
/// next owner removes an unlocked one at once, even after a reboot. That is safe only if every
/// owner has a lock.
template <class Kind>
struct work_scratch {
    /// A user's directory that happens to have one of our names loses nothing.
    static constexpr std::string_view contents = "tidegate-scratch";

    static std::string new_name(const struct stat& /*parent*/) {
        return std::string(Kind::prefix) + unique_label();
    }
    static std::string name_without_lock() { return {}; }
    static bool is_name(std::string_view name) noexcept {
        return name.starts_with(Kind::prefix) && name.size() == Kind::prefix.size() + 16;
    }
    static bool free_lock_proves_death(std::string_view /*name*/, const struct stat& /*found*/,
                                       const struct stat& /*parent*/) noexcept {
        return true;
    }
    static bool should_search(const std::string& /*parent*/) noexcept { return true; }
};

/// /tmp is the last choice because it is often in memory.
inline std::string default_work_parent() {
    const char* named = std::getenv("TMPDIR");
    if (named != nullptr && *named != '\0') return named;
    return ::access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
}

}  // namespace tidegate::detail
