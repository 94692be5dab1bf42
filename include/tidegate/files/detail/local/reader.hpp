// Reads one version of a regular file on a local disk.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>

#include <tidegate/files/detail/local/permissions.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

namespace tidegate::detail {

/// A file that is renamed over or removed stays readable. One that is changed in place is no longer
/// the version that was opened, which shows in its size or its time of modification.
class local_reader {
public:
    explicit local_reader(std::string path)
        : path_(std::move(path)), file_(open(path_)), opened_(status()) {
        check_regular(opened_, "open", path_);
        std::byte probe{};
        if (size() == 0 && read_fully(descriptor(), 0, {&probe, 1}, path_) != 0) {
            raise_changed("it has contents but gives its size as 0");  // as those in /proc do
        }
    }

    [[nodiscard]] int descriptor() const noexcept { return file_.get(); }
    [[nodiscard]] std::uint64_t size() const noexcept {
        return static_cast<std::uint64_t>(opened_.st_size);
    }
    [[nodiscard]] file_permissions permissions() const { return permissions_of(opened_, path_); }

    std::size_t read(std::uint64_t offset, std::span<std::byte> into) const {
        if (offset >= size()) return 0;
        into = into.first(std::min<std::uint64_t>(into.size(), size() - offset));
        if (read_fully(descriptor(), offset, into, path_) != into.size()) {
            raise_changed("it ended before its " + std::to_string(size()) + " bytes");
        }
        check_unchanged();
        return into.size();
    }

    void check_unchanged() const {
        const struct stat now = status();
        if (now.st_size != opened_.st_size || now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
            raise_changed("it has been written to since it was opened");
        }
    }

private:
    static detail::descriptor open(const std::string& path) {
        check_local_path("open", path);
        // Without O_NONBLOCK, opening a FIFO would wait for a writer.
        auto file = open_descriptor(path.c_str(), O_RDONLY | O_NOCTTY | O_NONBLOCK);
        // A file server holds a lease on it, and has now been asked to give that up.
        if (!file && errno == EWOULDBLOCK)
            file = open_descriptor(path.c_str(), O_RDONLY | O_NOCTTY);
        if (file) return file;
        if (errno == ENXIO) raise_not_regular("open", path);
        raise_errno(is_absence(errno) ? ENOENT : errno, "open", path);
    }

    [[nodiscard]] struct stat status() const {
        struct stat now {};
        if (::fstat(descriptor(), &now) != 0) raise_errno(errno, "read", path_);
        return now;
    }

    [[noreturn]] void raise_changed(const std::string& how) const {
        raise_about(errc::source_changed, "read", path_, how);
    }

    std::string path_;
    detail::descriptor file_;
    struct stat opened_;
};

}  // namespace tidegate::detail
