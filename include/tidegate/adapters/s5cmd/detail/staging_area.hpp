// Where downloads wait until they are checked. Left to itself, s5cmd overwrites in silence, puts a
// file inside a directory of its name, fails on long names and leaves files behind when killed.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/adapters/s5cmd/detail/private_directory.hpp>
#include <tidegate/files/detail/local/directories.hpp>
#include <tidegate/files/detail/local/permissions.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/temporary_file.hpp>
#include <tidegate/files/detail/local/temporary_name.hpp>
#include <tidegate/files/file_system.hpp>

namespace tidegate::detail::s5cmd {

/// Has a private directory beside each destination, and so on its file system.
class staging_area {
public:
    explicit staging_area(const write_options& options) : options_(options) {}

    /// A short path to download to. Makes missing parents, and refuses now what `publish` would.
    std::string reserve(const std::string& destination) {
        check_replaceable(destination);
        const temporary_file specimen(destination, options_);
        struct stat status {};
        if (!options_.overwrite && ::lstat(destination.c_str(), &status) == 0) {
            raise_errno(EEXIST, "create", destination);
        }
        if (::fstat(specimen.descriptor(), &status) != 0) raise_errno(errno, "create", destination);
        const std::string parent = directory_of(destination);
        const auto place = places_.try_emplace(parent, parent, status.st_mode & ACCESSPERMS).first;
        return place->second.directory.file(make_temporary_name());
    }

    /// Gives a download its name, provided that it has `size` bytes.
    void publish(const std::string& staged, const std::string& destination,
                 std::uint64_t size) const {
        const descriptor file = open_descriptor(staged.c_str(), O_RDONLY);
        struct stat status {};
        if (!file && errno != ENOENT) raise_errno(errno, "create", destination);
        if (!file || ::fstat(file.get(), &status) != 0 ||
            static_cast<std::uint64_t>(status.st_size) != size) {
            raise_about(errc::io_error, "create", destination,
                        "s5cmd did not write the " + std::to_string(size) + " bytes it reported");
        }
        const std::string parent = directory_of(destination);
        ::fchmod(file.get(), places_.at(parent).mode);  // fails where files have no modes
        if (options_.overwrite) inherit_permissions(file.get(), destination, options_.permissions);
        if (options_.sync && uninterrupted([&] { return ::fsync(file.get()); }) != 0) {
            raise_errno(errno, "sync", destination);
        }
        check_replaceable(destination);
        if (!move(staged.c_str(), destination.c_str())) raise_errno(errno, "create", destination);
        if (options_.sync) sync_directories(parent, destination);
    }

private:
    struct staging_place {
        staging_place(const std::string& parent, mode_t usual) : directory(parent), mode(usual) {}

        private_directory directory;
        mode_t mode;  // of any new file there; s5cmd sets 0644 whatever the umask
    };

    static std::string directory_of(const std::string& path) {
        return path.substr(0, path.rfind('/') + 1) + '.';
    }

    bool move(const char* from, const char* to) const noexcept {
        if (options_.overwrite) return ::rename(from, to) == 0;
        if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return true;
        // NFS, for one, lacks that flag, but a link is just as exclusive.
        return (errno == EINVAL || errno == ENOSYS) && ::link(from, to) == 0;
    }

    const write_options& options_;
    std::map<std::string, staging_place> places_;  // by the destinations' directory
};

}  // namespace tidegate::detail::s5cmd
