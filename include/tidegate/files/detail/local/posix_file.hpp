// File descriptors, and the system calls on them with their retries and errors taken care of.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <tidegate/core/error.hpp>
#include <tidegate/files/file_system.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

/// Owns a file descriptor. A negative number stands for none.
class descriptor {
public:
    descriptor() = default;
    explicit descriptor(int number) noexcept : number_(number) {}
    descriptor(descriptor&& other) noexcept : number_(other.release()) {}
    descriptor& operator=(descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~descriptor() {
        if (number_ >= 0) ::close(number_);
    }

    explicit operator bool() const noexcept { return number_ >= 0; }
    [[nodiscard]] int get() const noexcept { return number_; }
    [[nodiscard]] int release() noexcept { return std::exchange(number_, -1); }

private:
    int number_ = -1;
};

/// Owns a directory that is open for listing.
class directory_stream {
public:
    /// Holds none on failure, and `errno` says why.
    explicit directory_stream(const std::string& path) noexcept
        : stream_(::opendir(path.c_str())) {}
    directory_stream(const directory_stream&) = delete;
    directory_stream& operator=(const directory_stream&) = delete;
    ~directory_stream() {
        if (stream_ != nullptr) ::closedir(stream_);
    }

    explicit operator bool() const noexcept { return stream_ != nullptr; }
    [[nodiscard]] DIR* get() const noexcept { return stream_; }

private:
    DIR* stream_;
};

constexpr errc code_for_errno(int number) noexcept {
    switch (number) {
        case ENOENT:
            return errc::not_found;
        case EEXIST:
            return errc::already_exists;
        case EACCES:
        case EPERM:
        case EROFS:
            return errc::permission_denied;
        case EISDIR:
        case ENOTDIR:
        case ENAMETOOLONG:
        case ELOOP:
            return errc::invalid_argument;
        default:
            return errc::io_error;
    }
}

/// Throws "cannot ACTION 'PATH': CAUSE".
[[noreturn]] inline void raise_about(errc code, std::string_view action, std::string_view path,
                                     std::string_view cause) {
    raise(code,
          std::string("cannot ").append(action).append(" '").append(path).append("': ").append(
              cause));
}

/// `action` is a verb, such as "open".
[[noreturn]] inline void raise_errno(int number, std::string_view action, std::string_view path) {
    raise_about(code_for_errno(number), action, path, std::generic_category().message(number));
}

/// Whether a call failed because nothing has that name.
constexpr bool is_absence(int number) noexcept { return number == ENOENT || number == ENOTDIR; }

/// Refuses a path that the kernel would take for another one.
inline void check_local_path(std::string_view action, const std::string& path) {
    if (const std::size_t nul = path.find('\0'); nul != std::string::npos) {
        raise_about(errc::invalid_argument, action, path.substr(0, nul) + "\\0...",
                    "a local path cannot hold a NUL");
    }
    if (path.empty()) raise_about(errc::invalid_argument, action, path, "the path is empty");
    if (!is_local_path(path)) {
        refuse_mistyped_scheme(path);
        raise_about(errc::invalid_argument, action, path, "it is not a local path");
    }
}

[[noreturn]] inline void raise_not_regular(std::string_view action, std::string_view path) {
    raise_about(errc::invalid_argument, action, path,
                "it is a pipe, a socket or a device, not a regular file");
}

inline void check_regular(const struct stat& status, std::string_view action,
                          const std::string& path) {
    if (S_ISDIR(status.st_mode)) raise_errno(EISDIR, action, path);
    if (!S_ISREG(status.st_mode)) raise_not_regular(action, path);
}

/// The result of a system call, made again for as long as a signal interrupts it.
template <std::invocable Call>
auto uninterrupted(Call call) {
    for (;;) {
        const auto outcome = call();
        if (outcome >= 0 || errno != EINTR) return outcome;
    }
}

/// Holds no descriptor on failure, and `errno` says why. A new file gets `mode` less the umask.
inline descriptor open_descriptor(const char* path, int flags, int directory = AT_FDCWD,
                                  mode_t mode = 0666) {
    return descriptor(
        uninterrupted([&] { return ::openat(directory, path, flags | O_CLOEXEC, mode); }));
}

/// The first bytes of a file in /proc, or none if it cannot be read.
inline std::string start_of_file(const char* path) {
    std::string text(256, '\0');
    const descriptor file = open_descriptor(path, O_RDONLY);
    const ssize_t count = file ? ::read(file.get(), text.data(), text.size()) : 0;
    return text.substr(0, count < 0 ? 0 : static_cast<std::size_t>(count));
}

/// Follows symbolic links. False for a path that cannot be examined.
inline bool is_directory(const std::string& path) noexcept {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// What a symbolic link holds. Empty if `path` is not a link.
inline std::string link_target(const std::string& path) {
    std::string target(PATH_MAX, '\0');
    const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
    return target.substr(0, size < 0 ? 0 : static_cast<std::size_t>(size));
}

inline std::string working_directory() {
    std::string path(PATH_MAX, '\0');
    while (::getcwd(path.data(), path.size()) == nullptr) {
        if (errno != ERANGE) raise_errno(errno, "find the working directory", ".");
        path.resize(path.size() * 2);
    }
    return path.substr(0, path.find('\0'));
}

inline std::string absolute_form_of(const std::string& path) {
    if (path.starts_with('/')) return path;
    const std::string directory = working_directory();
    return directory + (directory.ends_with('/') ? "" : "/") + path;
}

inline struct stat status_of(const descriptor& file, const std::string& path) {
    struct stat status {};
    if (::fstat(file.get(), &status) != 0) raise_errno(errno, "examine", path);
    return status;
}

/// Whether `path` is a name of the open file.
inline bool is_name_of(const std::string& path, const descriptor& file) noexcept {
    struct stat named {};
    struct stat opened {};
    return ::lstat(path.c_str(), &named) == 0 && ::fstat(file.get(), &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/// Fills `into`, or less of it if the file ends, and returns how many bytes that was.
inline std::size_t read_fully(int file, std::uint64_t offset, std::span<std::byte> into,
                              const std::string& path) {
    std::size_t done = 0;
    while (done < into.size()) {
        const ssize_t count = uninterrupted([&] {
            return ::pread(file, &into[done], into.size() - done,
                           static_cast<off_t>(offset + done));
        });
        if (count < 0) raise_errno(errno, "read", path);
        if (count == 0) break;
        done += static_cast<std::size_t>(count);
    }
    return done;
}

/// Writes all the pieces one after another from `offset`, and returns the offset after them.
template <std::invocable<int, const iovec*, int, off_t> Write = decltype(&::pwritev)>
std::uint64_t write_fully(int file, std::uint64_t offset, std::span<const const_bytes> pieces,
                          const std::string& path, Write write = &::pwritev) {
    std::array<iovec, 256> window;  // the kernel takes at most 1,024
    std::size_t written = 0;        // from the start of `pieces`
    for (;;) {
        for (; !pieces.empty() && written >= pieces.front().size(); pieces = pieces.subspan(1)) {
            written -= pieces.front().size();
        }
        if (pieces.empty()) return offset;

        const std::size_t used = std::min(pieces.size(), window.size());
        for (std::size_t i = 0; i < used; ++i) {
            const const_bytes rest = pieces[i].subspan(i == 0 ? written : 0);
            window[i] = {const_cast<std::byte*>(rest.data()), rest.size()};
        }
        const ssize_t count = uninterrupted([&] {
            return write(file, window.data(), static_cast<int>(used), static_cast<off_t>(offset));
        });
        if (count <= 0) raise_errno(count < 0 ? errno : EIO, "write", path);
        written += static_cast<std::size_t>(count);
        offset += static_cast<std::uint64_t>(count);
    }
}

}  // namespace tidegate::detail
