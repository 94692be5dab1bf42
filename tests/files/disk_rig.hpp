// Copies in a real directory, under the umask 022.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <sys/stat.h>

#include <tidegate/files.hpp>

#include "files/local_directory.hpp"

namespace test {

class disk_rig {
public:
    disk_rig() = default;
    disk_rig(const disk_rig&) = delete;
    disk_rig& operator=(const disk_rig&) = delete;
    ~disk_rig() { ::umask(old_umask_); }

    std::string at(const std::string& name) const { return directory / name; }

    void put(const std::string& name, const std::string& contents, mode_t mode = 0644) const {
        write_file(tidegate::local_file_system{}, at(name), contents);
        set_mode(name, mode);
    }
    std::string get(const std::string& name) const {
        return read_file(tidegate::local_file_system{}, at(name));
    }
    void link(const std::string& target, const std::string& name) const {
        std::filesystem::create_symlink(at(target), at(name));
    }

    void set_mode(const std::string& name, mode_t mode) const {
        std::filesystem::permissions(at(name), static_cast<std::filesystem::perms>(mode));
    }
    mode_t mode_of(const std::string& name) const {
        return static_cast<mode_t>(std::filesystem::status(at(name)).permissions());
    }
    static mode_t mode_of(int descriptor) {
        struct stat status {};
        return ::fstat(descriptor, &status) == 0 ? status.st_mode & ALLPERMS : ~mode_t{};
    }

    /// Without it, files are streamed.
    void use_local_copier(bool wanted) {
        if (wanted) options.copiers = {tidegate::local_copier{}};
    }

    tidegate::copy_report copy(std::vector<tidegate::copy_request> requests) const {
        return copy_files(tidegate::inline_executor{}, files, std::move(requests), options).get();
    }
    tidegate::tree_report copy_all(const std::string& from, const std::string& to) const {
        return copy_tree(tidegate::inline_executor{}, files, from, to, options).get();
    }

    local_directory directory;
    tidegate::mount_table files{tidegate::local_file_system{}};
    tidegate::copy_options options{.overwrite = true};

private:
    mode_t old_umask_ = ::umask(022);
};

}  // namespace test
