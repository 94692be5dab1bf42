// The hidden names of files in the making, and the removal of those that a killed process left.
//
// A writer locks its file, and the kernel drops the lock when the writer dies. But a network file
// system may keep its locks to one machine, or to one mount. So a locked file's name starts with a
// mark of the boot and the mount, and a free lock proves a death only where that mark is the same.
// Any other file must also have been left alone for a day.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <functional>
#include <string>
#include <string_view>

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/detail/local/fingerprint_cache.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail {

/// Each `#` stands for a hexadecimal digit. The destination's name is no part of it, because that
/// may be as long as a name can be.
inline constexpr std::string_view temporary_name_pattern = ".tidegate-################.tmp";

inline bool is_temporary_name(std::string_view name) noexcept {
    if (name.size() != temporary_name_pattern.size()) return false;
    for (std::size_t i = 0; i < name.size(); ++i) {
        const char given = name[i];
        const bool is_digit = (given >= '0' && given <= '9') || (given >= 'a' && given <= 'f');
        if (temporary_name_pattern[i] == '#' ? !is_digit : given != temporary_name_pattern[i])
            return false;
    }
    return true;
}

/// The digits start with `mark`, and the rest are random.
inline std::string make_temporary_name(std::string_view mark = {}) {
    std::string name(temporary_name_pattern);
    return name.replace(name.find('#'), 16, unique_label().replace(0, mark.size(), mark));
}

/// The same for all the processes that are sure to see each other's locks in this directory.
inline std::string lock_mark(const struct stat& directory) {
    static const std::uint64_t boot = [] {
        const std::string id = start_of_file("/proc/sys/kernel/random/boot_id");
        return id.empty() ? random_bits() : std::hash<std::string>()(id);
    }();
    return label_text(fingerprint(boot, directory.st_dev)).substr(0, 8);
}

/// Whether a temporary name was made by a process whose lock would be seen from here.
inline bool has_lock_mark(std::string_view name, const struct stat& directory) {
    return name.substr(temporary_name_pattern.find('#')).starts_with(lock_mark(directory));
}

inline bool is_a_day_old(const struct stat& status) noexcept {
    constexpr std::time_t day = std::time_t{24} * 60 * 60;
    return status.st_mtim.tv_sec + day < std::time(nullptr);
}

/// Says that the file's writer is alive, until its last descriptor is closed. Sets `errno`.
inline bool lock_as_writer(const descriptor& file) noexcept {
    return ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
}

/// For a temporary name in an open directory. A file that cannot be examined or removed stays.
inline void remove_if_abandoned(int directory, const char* name) {
    const descriptor file =
        open_descriptor(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, directory);
    struct stat status {};
    struct stat place {};
    if (!file || ::fstat(file.get(), &status) != 0 || ::fstat(directory, &place) != 0) return;
    if (!S_ISREG(status.st_mode)) return;

    const bool is_free = ::flock(file.get(), LOCK_SH | LOCK_NB) == 0;
    if (!is_free && errno == EWOULDBLOCK) return;
    if ((is_free && has_lock_mark(name, place)) || is_a_day_old(status)) {
        ::unlinkat(directory, name, 0);
    }
}

/// For a directory that nobody may ever list, such as a copy's destination. A process looks through
/// each only once, as what it finds is from earlier runs.
inline void remove_abandoned_once(const std::string& directory, const struct stat& status) {
    static constinit fingerprint_cache searched;
    // The name counts too, as a new directory often gets the number of one that was removed.
    const std::uint64_t visit =
        fingerprint(::getpid(), status.st_dev, status.st_ino, std::hash<std::string>()(directory));
    if (searched.contains(visit)) return;
    searched.insert(visit);
    const directory_stream stream(directory);
    while (const dirent* entry = stream ? ::readdir(stream.get()) : nullptr) {
        if (is_temporary_name(entry->d_name)) {
            remove_if_abandoned(::dirfd(stream.get()), entry->d_name);
        }
    }
}

}  // namespace tidegate::detail
