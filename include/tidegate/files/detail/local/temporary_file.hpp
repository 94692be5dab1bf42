// A local file in the making, which appears under its name whole or not at all.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/directories.hpp>
#include <tidegate/files/detail/local/permissions.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/temporary_name.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail {

/// Throws if `path` is something that no file may replace, or cannot be a name at all.
inline void check_replaceable(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) return check_regular(status, "create", path);
    if (errno == ENAMETOOLONG) raise_errno(errno, "create", path);
}

/// Gives the open file at `from` a second name, and returns 0 or the error. NFS repeats a request
/// whose answer was lost, and then reports as an error the link that it has just made.
inline int add_name(const descriptor& file, const std::string& from,
                    const std::string& to) noexcept {
    if (::link(from.c_str(), to.c_str()) == 0) return 0;
    const int cause = errno;
    return is_name_of(to, file) ? 0 : cause;
}

/// A file beside its destination, which is gone again unless it is committed.
///
/// Where the file system allows, it has no name until then (`O_TMPFILE`): a killed process leaves
/// nothing, and threads hold their directory's lock only to link. Elsewhere, and while it is being
/// synced, it has a hidden name. What a killed process leaves under that name is removed by the
/// next that lists the directory or writes such a file there.
class temporary_file {
public:
    enum class naming { only_if_needed, always };

    /// Makes missing parents.
    temporary_file(std::string destination, const write_options& options,
                   naming named = naming::only_if_needed)
        : destination_(std::move(destination)),
          permissions_(options.permissions),
          overwrite_(options.overwrite),
          sync_(options.sync) {
        check_name();
        if (try_create(named)) return;
        if (errno != ENOENT) raise_errno(errno, "create", destination_);
        make_parents(destination_, permissions_.copy_of, destination_);
        if (!try_create(named)) raise_errno(errno, "create", destination_);
    }

    temporary_file(temporary_file&& other) noexcept { swap(other); }
    temporary_file& operator=(temporary_file other) noexcept {
        swap(other);
        return *this;
    }
    ~temporary_file() {
        file_ = {};  // first, as NFS keeps an open file that is removed under another name
        if (!hidden_path_.empty()) ::unlink(hidden_path_.c_str());
    }

    /// Open for reading and writing until `commit`.
    [[nodiscard]] int descriptor() const noexcept { return file_.get(); }
    [[nodiscard]] const std::string& destination() const noexcept { return destination_; }

    /// Allocates a range that many small writes will fill, which costs less than page by page, and
    /// extends the file to its end. If that fails, the writes do it or say why not.
    void reserve(std::uint64_t offset, std::uint64_t size) const noexcept {
        if (size < (std::uint64_t{1} << 20U)) return;  // not worth a system call
        (void)::fallocate(descriptor(), 0, static_cast<off_t>(offset), static_cast<off_t>(size));
    }

    /// Threads may write different ranges at once.
    template <class = on_use>
    void write_at(std::uint64_t offset, const_bytes bytes) const {
        write_fully(descriptor(), offset, {&bytes, 1}, destination_);
    }

    /// May be tried once. A symbolic link at the destination is replaced, not written through.
    void commit() {
        detail::descriptor file = std::move(file_);
        if (!file) raise_about(errc::no_state, "commit", destination_, "it is closed already");
        if (hidden_path_.empty()) {
            admit_group(file.get(), permissions_, destination_);
            link_into_place(file);
        } else {
            if (overwrite_ && has_old_file()) {
                inherit_permissions(file.get(), destination_, permissions_);
            } else {
                admit_group(file.get(), permissions_, destination_);
            }
            sync(file);
            flush(file);
            rename_into_place(file);
        }
        if (sync_) sync_directories(directory(), destination_);
    }

private:
    void swap(temporary_file& other) noexcept {
        std::swap(destination_, other.destination_);
        std::swap(hidden_path_, other.hidden_path_);
        std::swap(file_, other.file_);
        std::swap(permissions_, other.permissions_);
        std::swap(overwrite_, other.overwrite_);
        std::swap(sync_, other.sync_);
    }

    [[nodiscard]] std::size_t name_start() const noexcept { return destination_.rfind('/') + 1; }

    /// Ends in a slash.
    [[nodiscard]] std::string directory() const {
        return name_start() == 0 ? "./" : destination_.substr(0, name_start());
    }

    void check_name() const {
        check_local_path("create", destination_);
        const std::string_view name = std::string_view(destination_).substr(name_start());
        if (name.empty() || name == "." || name == "..")
            raise_errno(EISDIR, "create", destination_);
        if (is_temporary_name(name)) {
            raise_about(errc::invalid_argument, "create", destination_,
                        "names of that form are kept for files that are not committed");
        }
    }

    [[nodiscard]] bool has_old_file() const noexcept {
        return ::access(destination_.c_str(), F_OK) == 0;
    }

    /// On failure, `errno` says why.
    bool try_create(naming named) {
        static const bool can_link = ::access("/proc/self/fd", X_OK) == 0;
        const std::string place = directory();
        if (named == naming::only_if_needed && can_link) {
            file_ = open_descriptor(place.c_str(), O_TMPFILE | O_RDWR, AT_FDCWD,
                                    first_mode(permissions_));
            if (file_ || errno == ENOENT) return static_cast<bool>(file_);
        }
        struct stat status {};
        if (::stat(place.c_str(), &status) != 0) return false;
        remove_abandoned_once(place, status);
        if (try_create_hidden(lock_mark(status))) {
            // Until it is locked, the file looks abandoned, and a listing may have removed it.
            if (lock_as_writer(file_) && is_name_of(hidden_path_, file_)) return true;
            file_ = {};
            ::unlink(std::exchange(hidden_path_, {}).c_str());
        }
        // Without the mark it needs no lock, but takes one where it can.
        if (!try_create_hidden("")) return false;
        lock_as_writer(file_);
        return true;
    }

    bool try_create_hidden(std::string_view mark) {
        // The file that it replaces may be private, which `commit` looks into.
        const mode_t mode = first_mode(permissions_) &
                            (overwrite_ && has_old_file() ? mode_t{S_IRWXU} : mode_t{ACCESSPERMS});
        std::string path = directory() + make_temporary_name(mark);
        file_ = open_descriptor(path.c_str(), O_CREAT | O_EXCL | O_RDWR, AT_FDCWD, mode);
        if (file_) hidden_path_ = std::move(path);
        return static_cast<bool>(file_);
    }

    /// A network file system may report a failed write as late as at a close. Closing a duplicate
    /// reports that failure, and keeps the lock.
    void flush(const detail::descriptor& file) const {
        const int duplicate = ::fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
        if (duplicate < 0 || (::close(duplicate) != 0 && errno != EINTR)) {
            raise_errno(errno, "write", destination_);
        }
    }

    void sync(const detail::descriptor& file) const {
        if (sync_ && uninterrupted([&] { return ::fsync(file.get()); }) != 0) {
            raise_errno(errno, "sync", destination_);
        }
    }

    /// False if the name is taken.
    [[nodiscard]] bool link_as(const detail::descriptor& file, const std::string& path) const {
        if (::linkat(file.get(), "", AT_FDCWD, path.c_str(), AT_EMPTY_PATH) == 0) return true;
        if (errno == ENOENT) {  // before Linux 6.10, the direct way takes a privilege
            const std::string self = "/proc/self/fd/" + std::to_string(file.get());
            if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) {
                return true;
            }
        }
        if (errno != EEXIST) raise_errno(errno, "create", destination_);
        return false;
    }

    /// A file is synced once it has a link, and before that link is its name. Without a journal, a
    /// loss of power takes a file whose count of links is not durable, whoever syncs its directory.
    void link_into_place(detail::descriptor& file) {
        if (!sync_) {
            if (link_as(file, destination_)) return;
            if (!overwrite_) refuse(EEXIST);
        }
        if (overwrite_) inherit_permissions(file.get(), destination_, permissions_);
        // A link never replaces anything; only a rename does.
        struct stat status {};
        const bool is_locked = ::stat(directory().c_str(), &status) == 0 && lock_as_writer(file);
        if (is_locked && sync_) remove_abandoned_once(directory(), status);
        std::string path = directory() + make_temporary_name(is_locked ? lock_mark(status) : "");
        if (!link_as(file, path)) raise_errno(EEXIST, "create", path);
        hidden_path_ = std::move(path);
        sync(file);
        rename_into_place(file);
    }

    /// May close the file.
    void rename_into_place(detail::descriptor& file) {
        const char* from = hidden_path_.c_str();
        const char* to = destination_.c_str();
        if (overwrite_) {
            check_replaceable(destination_);
            if (::rename(from, to) != 0) refuse(errno);
        } else if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) != 0) {
            if (errno != EINVAL && errno != ENOSYS) refuse(errno);
            // NFS, for one, lacks that flag, but a link is just as exclusive.
            if (const int cause = add_name(file, hidden_path_, destination_)) refuse(cause);
            file = {};
            ::unlink(from);
        }
        hidden_path_.clear();
    }

    [[noreturn]] void refuse(int number) const {
        check_replaceable(destination_);  // "is a directory" says more than "exists"
        raise_errno(number, "create", destination_);
    }

    std::string destination_;
    std::string hidden_path_;  // empty while the file has no name, and once it is committed
    detail::descriptor file_;
    file_permissions permissions_;
    bool overwrite_ = false;
    bool sync_ = false;
};

}  // namespace tidegate::detail
