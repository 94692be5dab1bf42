// Who may use a new local file: those whom `cp` would allow, but nobody who cannot read its source.
//
// Whoever has opened a file keeps it open, whatever its mode becomes. So a file starts with no more
// permissions than it ends with, and a group is let in only once the file belongs to that group.
#pragma once

#include <cerrno>
#include <cstddef>
#include <string>
#include <string_view>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

/// Whether the group may read or enter where others may not.
constexpr bool favours_group(mode_t mode) noexcept {
    return (mode >> 3U & ~mode & (S_IROTH | S_IXOTH)) != 0;
}

/// Leaves the group only what others may do too.
constexpr mode_t without_group_favour(mode_t mode) noexcept {
    return mode & (~mode_t{S_IRWXG} | mode << 3U);
}

/// If so, the group's bits of its mode are a limit for the list's entries, and not the group's own.
inline bool has_access_list(const std::string& path) noexcept {
    return ::getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

/// What a copy of a file or a directory may allow. As with `cp`, it is never set-user-ID.
inline file_permissions permissions_of(const struct stat& status, const std::string& path) {
    const mode_t mode = status.st_mode & ACCESSPERMS;
    if (!favours_group(mode)) return {.mode = mode, .copy_of = path};
    if (has_access_list(path)) return {.mode = without_group_favour(mode), .copy_of = path};
    return {.mode = mode, .group = status.st_gid, .copy_of = path};
}

/// The mode to create with, before it is known which group the new file gets.
inline mode_t first_mode(const file_permissions& wanted) noexcept {
    const mode_t mode = wanted.mode & ACCESSPERMS;
    return wanted.group ? without_group_favour(mode) : mode;
}

/// The `umask` call would change it for every thread. Without /proc, this gives the strictest.
inline mode_t current_umask() {
    constexpr mode_t strictest = S_IRWXG | S_IRWXO;
    constexpr std::string_view label = "\nUmask:\t";
    const std::string status = start_of_file("/proc/self/status");
    const std::size_t at = status.find(label);
    if (at == std::string::npos) return strictest;
    return to_number<mode_t>(status.substr(at + label.size(), 4), 8).value_or(strictest);
}

inline void set_mode(int file, mode_t mode, const std::string& path) {
    // FAT and some network file systems have no modes to set.
    if (::fchmod(file, mode) != 0 && errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) {
        raise_errno(errno, "set the permissions of", path);
    }
}

/// False unless this process is a member of the group, or is privileged.
inline bool give_to_group(int file, gid_t group) noexcept {
    return ::fchown(file, static_cast<uid_t>(-1), group) == 0;
}

/// Adds what `first_mode` held back, if the new file or directory can be given to that group.
inline void admit_group(int file, const file_permissions& wanted, const std::string& path) {
    if (!wanted.group) return;
    const mode_t allowed = wanted.mode & S_IRWXG & ~current_umask();
    struct stat status {};
    if (allowed == 0 || !give_to_group(file, *wanted.group)) return;
    if (::fstat(file, &status) != 0) raise_errno(errno, "set the permissions of", path);
    set_mode(file, (status.st_mode & ALLPERMS) | allowed, path);
}

/// Gives `file` the mode, group and owner of the file at `replaced`, if there is one, as writing
/// into that would. A group, or others, whom `wanted` does not let read get nothing.
inline void inherit_permissions(int file, const std::string& replaced,
                                const file_permissions& wanted = {}) {
    struct stat old {};
    if (::stat(replaced.c_str(), &old) != 0 || !S_ISREG(old.st_mode)) return;
    mode_t mode = old.st_mode & ACCESSPERMS;
    if (!give_to_group(file, old.st_gid) || has_access_list(replaced)) {
        mode = without_group_favour(mode);
    }
    const mode_t readers = wanted.group == old.st_gid ? wanted.mode : first_mode(wanted);
    if ((readers & S_IRGRP) == 0) mode &= ~mode_t{S_IRWXG};
    if ((readers & S_IROTH) == 0) mode &= ~mode_t{S_IRWXO};
    set_mode(file, mode, replaced);
    // Only a privileged process can give a file away. Any other stays its owner.
    [[maybe_unused]] const int given = ::fchown(file, old.st_uid, static_cast<gid_t>(-1));
}

}  // namespace tidegate::detail
