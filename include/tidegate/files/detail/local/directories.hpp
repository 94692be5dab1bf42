// Makes the directories above a local file, and makes their entries durable.
#pragma once

#include <cerrno>
#include <cstdint>
#include <ctime>
#include <string>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/local/fingerprint_cache.hpp>
#include <tidegate/files/detail/local/permissions.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/path_parts.hpp>

namespace tidegate::detail {

/// The owner may always fill a new directory. If its original has gone, nobody else may look.
inline file_permissions directory_permissions(const std::string& original) {
    if (original.empty()) return {.mode = ACCESSPERMS};
    struct stat status {};
    if (::stat(original.c_str(), &status) != 0) return {.mode = S_IRWXU};
    status.st_mode |= S_IRWXU;
    return permissions_of(status, original);
}

/// Makes what is missing above `path`, which is a copy of `original` unless that is empty. A
/// directory is a copy of the one that holds the original under the same name. Errors name `file`.
inline void make_parents(const std::string& path, const std::string& original,
                         const std::string& file) {
    std::string directory = parent_of(path);
    while (last_part_of(directory) == ".") directory = parent_of(directory);
    if (directory.empty() || directory == "/" || is_directory(directory)) return;

    std::string model;
    if (last_part_of(original) == last_part_of(path)) {
        model = parent_of(original);
        if (model.empty()) model = ".";
    }
    make_parents(directory, model, file);

    const file_permissions wanted = directory_permissions(model);
    if (::mkdir(directory.c_str(), first_mode(wanted)) != 0) {
        const int cause = errno;
        if (is_directory(directory)) return;  // somebody was quicker
        raise_errno(cause, "make the directory for", file);
    }
    if (!wanted.group) return;
    const descriptor made = open_descriptor(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!made) raise_errno(errno, "make the directory for", file);
    admit_group(made.get(), wanted, directory);
}

/// The directories that have not changed since this process synced them.
class synced_directories {
public:
    [[nodiscard]] bool contains(const struct stat& directory) const noexcept {
        return versions_.contains(version_of(directory));
    }

    /// `directory` is its status at the time `seen`, and it has been synced since. One that had
    /// just changed is left out, as the next change could get the same coarse time stamp.
    void insert(const struct stat& directory, std::time_t seen) noexcept {
        constexpr std::time_t coarsest_stamp = 2;  // in seconds, on FAT
        if (directory.st_ctim.tv_sec + coarsest_stamp < seen) {
            versions_.insert(version_of(directory));
        }
    }

private:
    static std::uint64_t version_of(const struct stat& directory) noexcept {
        return fingerprint(directory.st_dev, directory.st_ino, directory.st_ctim.tv_sec,
                           directory.st_ctim.tv_nsec);
    }

    fingerprint_cache versions_;
};

/// Makes the entries of `directory` durable, and those of each directory above it on its device.
/// Any of them may be new, and whoever made it may not have synced it.
inline void sync_directories(const std::string& directory, const std::string& file) {
    static constinit synced_directories synced;
    const std::time_t now = std::time(nullptr);
    descriptor level = open_descriptor(directory.c_str(), O_PATH | O_DIRECTORY);
    struct stat below {};
    for (bool first = true;; first = false) {
        struct stat here {};
        if (!level && !first && errno == EACCES) return;
        if (!level || ::fstat(level.get(), &here) != 0) raise_errno(errno, "sync", file);
        if (!first && (here.st_dev != below.st_dev || here.st_ino == below.st_ino)) return;

        if (first || !synced.contains(here)) {
            // An ancestor may be closed to reading, and some file systems cannot sync a directory.
            const descriptor readable = open_descriptor(".", O_RDONLY, level.get());
            if (!readable && (first || errno != EACCES)) raise_errno(errno, "sync", file);
            if (readable && ::fsync(readable.get()) != 0 && errno != EINVAL) {
                raise_errno(errno, "sync", file);
            }
            synced.insert(here, now);
        }
        below = here;
        level = open_descriptor("..", O_PATH, level.get());
    }
}

}  // namespace tidegate::detail
