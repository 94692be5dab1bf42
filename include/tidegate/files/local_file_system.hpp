// The files of this machine, as a `file_system`.
#pragma once

#include <cerrno>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_system.hpp>
#include <tidegate/files/local_listing.hpp>
#include <tidegate/files/local_reader.hpp>
#include <tidegate/files/posix_file.hpp>
#include <tidegate/files/temporary_file.hpp>

namespace tidegate {
namespace detail {

class local_writer {
public:
    local_writer(const std::string& path, const write_options& options)
        : file_(path, options), stop_(options.stop) {}

    void write(std::span<const const_bytes> pieces) {
        check_usable("write");
        usable_ = false;  // a write that fails may have written a part
        size_ = write_fully(file_.descriptor(), size_, pieces, file_.destination());
        usable_ = true;
    }

    void commit() {
        check_usable("commit");
        usable_ = false;
        file_.commit();
    }

private:
    void check_usable(const char* action) const {
        throw_if_stopped(stop_);
        if (usable_) return;
        raise_about(errc::no_state, action, file_.destination(),
                    "its writer has failed or committed already");
    }

    temporary_file file_;
    std::stop_token stop_;
    std::uint64_t size_ = 0;
    bool usable_ = true;
};

}  // namespace detail

/// Paths are absolute, or relative to the working directory. New files get the permissions that the
/// umask allows.
///
/// - `open` and `list` follow symbolic links, and a loop of directories is an error. `create` and
///   `remove` replace or remove a link, never the file that it leads to.
/// - Pipes, sockets, devices and broken links are listed with size 0 and refused by `open`, so a
///   copy of a tree neither hangs on one nor skips it in silence. Only a link is ever overwritten.
/// - A file that is written to in place while it is open fails with `errc::source_changed`.
/// - `remove` leaves directories, even empty ones.
class local_file_system {
public:
    [[nodiscard]] detail::local_reader open(const std::string& path,
                                            const std::stop_token& stop = {}) const {
        detail::throw_if_stopped(stop);
        return detail::local_reader(path);
    }

    [[nodiscard]] detail::local_writer create(const std::string& path,
                                              const write_options& options = {}) const {
        detail::throw_if_stopped(options.stop);
        detail::local_writer writer(path, options);
        detail::check_replaceable(path);  // now, before anybody writes gigabytes for nothing
        return writer;
    }

    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        return detail::local_listing::of(directory, stop);
    }

    void remove(const std::string& path) const {
        detail::check_local_path("remove", path);
        if (::unlink(path.c_str()) != 0 && !detail::is_absence(errno)) {
            detail::raise_errno(errno, "remove", path);
        }
    }
};

}  // namespace tidegate
