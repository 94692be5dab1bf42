// A local file in the making, which appears under its name whole or not at all.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/file_system.hpp>
#include <tidegate/files/label.hpp>
#include <tidegate/files/posix_file.hpp>

namespace tidegate::detail {

/// Each `#` stands for a hexadecimal digit. The destination's name is no part of it, because that
/// may be as long as a name can be.
inline constexpr std::string_view temporary_name_pattern = ".tidegate-################.tmp";

inline bool is_temporary_name(std::string_view name) noexcept {
    return std::ranges::equal(name, temporary_name_pattern, [](char given, char wanted) {
        if (wanted != '#') return given == wanted;
        return (given >= '0' && given <= '9') || (given >= 'a' && given <= 'f');
    });
}

inline std::string make_temporary_name() {
    std::string name(temporary_name_pattern);
    return name.replace(name.find('#'), 16, unique_label());
}

/// Makes the entries of `directory` durable, and those of each directory above it on its device.
/// Any of them may be new, and whoever made it may not have synced it.
inline void sync_directories(const std::string& directory, const std::string& file) {
    descriptor level = open_descriptor(directory.c_str(), O_PATH | O_DIRECTORY);
    struct stat below {};
    for (bool first = true;; first = false) {
        struct stat here {};
        if (!level && !first && errno == EACCES) return;
        if (!level || ::fstat(level.get(), &here) != 0) raise_errno(errno, "sync", file);
        if (!first && (here.st_dev != below.st_dev || here.st_ino == below.st_ino)) return;

        // An ancestor may be closed to reading, and some file systems cannot sync a directory.
        const descriptor readable = open_descriptor(".", O_RDONLY, level.get());
        if (!readable && (first || errno != EACCES)) raise_errno(errno, "sync", file);
        if (readable && ::fsync(readable.get()) != 0 && errno != EINVAL) {
            raise_errno(errno, "sync", file);
        }
        below = here;
        level = open_descriptor("..", O_PATH, level.get());
    }
}

/// Throws if `path` is something that no file may replace, or cannot be a name at all.
inline void check_replaceable(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) return check_regular(status, "create", path);
    if (errno == ENAMETOOLONG) raise_errno(errno, "create", path);
}

/// A file beside its destination, which is gone again unless it is committed.
///
/// Where the file system allows, it has no name until then (`O_TMPFILE`): a killed process leaves
/// nothing, and threads hold their directory's lock only to link. Elsewhere it has a hidden one.
class temporary_file {
public:
    enum class naming { only_if_needed, always };

    /// Makes missing parents.
    temporary_file(std::string destination, const write_options& options,
                   naming named = naming::only_if_needed)
        : destination_(std::move(destination)), overwrite_(options.overwrite), sync_(options.sync) {
        check_name();
        if (try_create(named)) return;
        if (errno != ENOENT) raise_errno(errno, "create", destination_);
        std::error_code failure;
        std::filesystem::create_directories(directory(), failure);
        if (failure) raise_errno(failure.value(), "make the directory for", destination_);
        if (!try_create(named)) raise_errno(errno, "create", destination_);
    }

    temporary_file(temporary_file&& other) noexcept { swap(other); }
    temporary_file& operator=(temporary_file other) noexcept {
        swap(other);
        return *this;
    }
    ~temporary_file() {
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
    void write_at(std::uint64_t offset, const_bytes bytes) const {
        write_fully(descriptor(), offset, std::span(&bytes, 1), destination_);
    }

    /// May be tried once. A symbolic link at the destination is replaced, not written through.
    void commit() {
        detail::descriptor file = std::move(file_);
        if (!file) raise_about(errc::no_state, "commit", destination_, "it is closed already");
        sync(file);
        if (hidden_path_.empty()) {
            link_into_place(file);
            sync(file);  // its count of links has changed
        } else {
            // A network file system may report a failed write as late as this.
            if (::close(file.release()) != 0 && errno != EINTR) {
                raise_errno(errno, "write", destination_);
            }
            rename_into_place();
        }
        if (sync_) sync_directories(directory(), destination_);
    }

private:
    void swap(temporary_file& other) noexcept {
        std::swap(destination_, other.destination_);
        std::swap(hidden_path_, other.hidden_path_);
        std::swap(file_, other.file_);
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

    /// On failure, `errno` says why.
    bool try_create(naming named) {
        static const bool can_link = ::access("/proc/self/fd", X_OK) == 0;
        std::string path = directory();
        if (named == naming::only_if_needed && can_link) {
            file_ = open_descriptor(path.c_str(), O_TMPFILE | O_RDWR);
            if (file_ || errno == ENOENT) return static_cast<bool>(file_);
        }
        path += make_temporary_name();
        file_ = open_descriptor(path.c_str(), O_CREAT | O_EXCL | O_RDWR);
        if (file_) hidden_path_ = std::move(path);
        return static_cast<bool>(file_);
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

    void link_into_place(const detail::descriptor& file) {
        if (link_as(file, destination_)) return;
        if (!overwrite_) refuse(EEXIST);
        // A link never replaces anything; only a rename does.
        std::string path = directory() + make_temporary_name();
        if (!link_as(file, path)) raise_errno(EEXIST, "create", path);
        hidden_path_ = std::move(path);
        rename_into_place();
    }

    void rename_into_place() {
        const char* from = hidden_path_.c_str();
        const char* to = destination_.c_str();
        if (overwrite_) {
            check_replaceable(destination_);
            if (::rename(from, to) != 0) refuse(errno);
        } else if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) != 0) {
            // NFS, for one, lacks that flag, but a link is just as exclusive.
            if ((errno != EINVAL && errno != ENOSYS) || ::link(from, to) != 0) refuse(errno);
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
    bool overwrite_ = false;
    bool sync_ = false;
};

}  // namespace tidegate::detail
