// A local file that one job at a time changes in place, and syncs after each change.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/directories.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail {

inline bool is_file_with_bytes(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
}

template <class = on_use>
class locked_file {
public:
    explicit locked_file(std::string path) : path_(std::move(path)) {
        check_local_path("open", path_);
        constexpr int flags = O_RDWR | O_CREAT | O_NONBLOCK;
        file_ = open_descriptor(path_.c_str(), flags | O_EXCL);
        new_and_unused_ = static_cast<bool>(file_);
        if (!file_) file_ = open_descriptor(path_.c_str(), flags);
        if (!file_) raise_errno(errno, "open", path_);
        check_regular(status(), "open", path_);
        if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
            if (errno != EWOULDBLOCK) raise_errno(errno, "lock", path_);
            raise_about(errc::fenced, "write", path_, "another job is writing it");
        }
        sync_directory();
    }

    locked_file(locked_file&&) noexcept = default;

    /// A start that was refused leaves no empty file under a mistyped name.
    ~locked_file() {
        struct stat ours {};
        if (file_ && new_and_unused_ && ::fstat(file_.get(), &ours) == 0 && ours.st_size == 0 &&
            is_name_of(path_, file_)) {
            ::unlink(path_.c_str());
        }
    }

    void mark_as_used() noexcept { new_and_unused_ = false; }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }
    [[nodiscard]] std::string name() const { return "'" + path_ + "'"; }

    /// Throws if the file has lost its name, as nobody could then read what is written to it.
    [[nodiscard]] std::uint64_t size() const {
        const struct stat now = status();
        if (now.st_nlink == 0) {
            raise_about(errc::incompatible, "go on with", path_,
                        "it has been removed or replaced; put it back, and start the job again");
        }
        return static_cast<std::uint64_t>(now.st_size);
    }

    void read(std::uint64_t offset, std::span<std::byte> into) const {
        if (read_fully(file_.get(), offset, into, path_) < into.size()) {
            raise_about(errc::source_changed, "read", path_, "it has been cut");
        }
    }

    void write(std::uint64_t offset, const_bytes bytes) const {
        write_fully(file_.get(), offset, std::span(&bytes, 1), path_);
        sync(file_, path_);
    }

    void cut(std::uint64_t size) const {
        if (::ftruncate(file_.get(), static_cast<off_t>(size)) != 0) {
            raise_errno(errno, "write", path_);
        }
        sync(file_, path_);
    }

    /// Copies the bytes from `offset` on to a new file `PATH.kept-N`, which is no more readable
    /// than this one, and gives its path.
    [[nodiscard]] std::string copy_beside(std::uint64_t offset) const {
        std::string path;
        descriptor copy;
        for (int number = 1; !copy; ++number) {
            path = path_ + ".kept-" + std::to_string(number);
            copy = descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                     status().st_mode & DEFFILEMODE));
            if (!copy && errno != EEXIST) raise_errno(errno, "create", path);
        }
        std::vector<std::byte> block(std::size_t{1} << 18U);
        for (std::uint64_t done = 0;;) {
            const const_bytes piece(block.data(),
                                    read_fully(file_.get(), offset + done, block, path_));
            if (piece.empty()) break;
            done = write_fully(copy.get(), done, std::span(&piece, 1), path);
        }
        sync(copy, path);
        sync_directory();
        return path;
    }

private:
    static void sync(const descriptor& file, const std::string& path) {
        if (uninterrupted([&] { return ::fdatasync(file.get()); }) != 0) {
            raise_errno(errno, "write", path);
        }
    }

    void sync_directory() const {
        sync_directories(path_.substr(0, path_.rfind('/') + 1) + ".", path_);
    }

    [[nodiscard]] struct stat status() const { return status_of(file_, path_); }

    std::string path_;
    descriptor file_;
    bool new_and_unused_ = false;
};

}  // namespace tidegate::detail
