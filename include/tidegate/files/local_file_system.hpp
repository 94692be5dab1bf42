// The files of this machine, as a `file_system`. A file appears whole or not at all, even if its
// writer is killed.
//
//     const tidegate::local_file_system disk;
//     tidegate::write_file(disk, "state/manifest", "v1", {.sync = true});
//     for (const tidegate::file_info& file : disk.list("state")) disk.remove(file.path);
#pragma once

#include <cerrno>
#include <stop_token>
#include <string>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/directories.hpp>
#include <tidegate/files/detail/local/listing.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/reader.hpp>
#include <tidegate/files/detail/local/temporary_file.hpp>
#include <tidegate/files/detail/local/writer.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate {

/// Paths are absolute, or relative to the working directory. `file_permissions` says who may use
/// a new file.
///
/// - `open` and `list` follow symbolic links, and a loop of directories is an error. `create` and
///   `remove` replace or remove a link, never the file that it leads to.
/// - Pipes, sockets, devices and broken links are listed with size 0 and refused by `open`, so a
///   copy of a tree neither hangs on one nor skips it in silence. Only a link is ever overwritten.
/// - A file that is written to in place while it is open fails with `errc::source_changed`.
/// - `remove` leaves directories, even empty ones.
/// - `list` removes the uncommitted files of writers that were killed.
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

    template <class = detail::on_use>
    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        return detail::local_listing<>::of(directory, stop);
    }

    void remove(const std::string& path) const {
        detail::check_local_path("remove", path);
        if (::unlink(path.c_str()) != 0 && !detail::is_absence(errno)) {
            detail::raise_errno(errno, "remove", path);
        }
    }

    void sync_directory(const std::string& directory) const {
        detail::check_local_path("sync", directory);
        if (::access(directory.c_str(), F_OK) != 0 && detail::is_absence(errno)) return;
        detail::sync_directories(directory, directory);
    }

    void remove_empty_directories(const std::string& directory,
                                  const name_filter& is_unwanted) const {
        detail::check_local_path("list", directory);
        const detail::directory_stream stream(directory);
        while (const dirent* entry = stream ? ::readdir(stream.get()) : nullptr) {
            if (is_unwanted(entry->d_name)) {
                ::unlinkat(::dirfd(stream.get()), entry->d_name, AT_REMOVEDIR);
            }
        }
    }

    static storage_kind storage_of(const std::string& path) noexcept {
        return is_local_path(path) ? storage_kind::local_disk : storage_kind::unknown;
    }
};

}  // namespace tidegate
