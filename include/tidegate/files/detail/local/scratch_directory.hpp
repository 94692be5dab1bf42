// A local directory that only its user can enter, and that is removed with all it holds: by its
// owner, or by a later process if the owner was killed.
//
// The owner holds a lock on the directory, and the kernel drops the lock when the owner dies.
#pragma once

#include <cerrno>
#include <concepts>
#include <string>
#include <string_view>

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/scratch_path.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// What differs between the users of `scratch_directory`. `parent` and `found` are the status of
/// the directory above and of the scratch directory.
///
/// - `new_name(parent)` is a random name for a directory that will be locked.
/// - `name_without_lock()` is one for a file system that has no locks, or empty to fail there.
/// - `is_name(name)` says whether either of them could have given `name`.
/// - `free_lock_proves_death(name, found, parent)` is false if the owner may be on a machine whose
///   locks cannot be seen from here.
/// - `should_search(path)` says whether to look for abandoned directories in this parent now.
/// - `contents` is empty, or names a subdirectory that holds everything. Then nothing but that is
///   ever removed from a directory.
template <class K>
concept scratch_kind =
    requires(const std::string& path, std::string_view name, const struct stat& status) {
        { K::new_name(status) } -> std::same_as<std::string>;
        { K::name_without_lock() } -> std::same_as<std::string>;
        { K::is_name(name) } -> std::same_as<bool>;
        { K::free_lock_proves_death(name, status, status) } -> std::same_as<bool>;
        { K::should_search(path) } -> std::same_as<bool>;
        { K::contents } -> std::convertible_to<std::string_view>;
    };

template <scratch_kind Kind>
class scratch_directory {
public:
    /// `parent` must exist.
    explicit scratch_directory(const std::string& parent) {
        if (Kind::should_search(parent)) remove_abandoned(parent);
        struct stat status {};
        if (::stat(parent.c_str(), &status) != 0)
            raise_errno(errno, "create a directory in", parent);
        int cause = 0;
        do {
            make(join_path(parent, Kind::new_name(status)));
            cause = lock();
        } while (cause == ENOENT);  // until it was locked, it looked abandoned to other processes
        if (cause != 0) replace_with_unlocked(parent, cause);
        make_contents();
    }

    scratch_directory(const scratch_directory&) = delete;
    scratch_directory& operator=(const scratch_directory&) = delete;
    ~scratch_directory() { remove(path_); }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

    /// The path for a file or a directory of this name.
    [[nodiscard]] std::string file(const std::string& name) const {
        return contents_of(path_) + '/' + name;
    }

    /// Removes this user's directories of this kind whose owners have died. What cannot be examined
    /// or removed stays.
    static void remove_abandoned(const std::string& parent) {
        const directory_stream stream(parent);
        struct stat above {};
        if (!stream || ::fstat(::dirfd(stream.get()), &above) != 0) return;
        while (const dirent* entry = ::readdir(stream.get())) {
            if (!Kind::is_name(entry->d_name)) continue;
            const std::string path = join_path(parent, entry->d_name);
            const descriptor found = open(path);
            struct stat status {};
            if (found && ::fstat(found.get(), &status) == 0 && status.st_uid == ::geteuid() &&
                Kind::free_lock_proves_death(entry->d_name, status, above) &&
                ::flock(found.get(), LOCK_EX | LOCK_NB) == 0) {
                remove(path);
            }
        }
    }

private:
    static descriptor open(const std::string& path) {
        return open_descriptor(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    }

    static std::string contents_of(const std::string& path) {
        return Kind::contents.empty() ? path : join_path(path, Kind::contents);
    }

    static void remove(const std::string& path) {
        remove_tree(contents_of(path));
        if (!Kind::contents.empty()) ::rmdir(path.c_str());
    }

    void make(const std::string& path) {
        path_ = path;
        if (::mkdir(path_.c_str(), S_IRWXU) != 0) raise_errno(errno, "create", path_);
    }

    /// Returns 0 or the error, which is `ENOENT` if another process has removed the directory.
    int lock() {
        lock_ = open(path_);
        struct stat status {};
        const bool is_held = lock_ &&
                             uninterrupted([&] { return ::flock(lock_.get(), LOCK_EX); }) == 0 &&
                             ::lstat(path_.c_str(), &status) == 0;
        return is_held ? 0 : errno;
    }

    void replace_with_unlocked(const std::string& parent, int cause) {
        lock_ = {};
        ::rmdir(path_.c_str());
        const std::string name = Kind::name_without_lock();
        if (name.empty()) raise_errno(cause, "create", path_);
        make(join_path(parent, name));
    }

    void make_contents() const {
        if (Kind::contents.empty() || ::mkdir(contents_of(path_).c_str(), S_IRWXU) == 0) return;
        const int cause = errno;
        ::rmdir(path_.c_str());
        raise_errno(cause, "create", path_);
    }

    std::string path_;
    descriptor lock_;
};

}  // namespace tidegate::detail
