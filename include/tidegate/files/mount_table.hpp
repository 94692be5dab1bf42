// A copy between two stores needs one file system that reaches both. A mount table chooses among
// several by how a path starts.
//
//     tidegate::mount_table both{tidegate::local_file_system()};
//     both.mount("mem://", tidegate::memory_file_system());
//     auto copying = tidegate::copy_files(io, both, {{"in/a", "mem://cache/a"}});
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate {

/// A `file_system` that hands each path, whole, to the one mounted at its longest prefix. Finish
/// mounting before it is shared.
class mount_table {
public:
    mount_table() = default;

    /// `local` gets the paths that have no scheme.
    explicit mount_table(any_file_system local) : local_(std::move(local)) {}

    /// `prefix` is a scheme, as in "s3://", or more, as in "s3://bucket/".
    template <class = detail::on_use>
    mount_table& mount(std::string prefix, any_file_system files) {
        mounts_.insert_or_assign(std::move(prefix), std::move(files));
        return *this;
    }

    [[nodiscard]] any_file_reader open(const std::string& path,
                                       const std::stop_token& stop = {}) const {
        return owner_of(path).open(path, stop);
    }
    [[nodiscard]] any_file_writer create(const std::string& path,
                                         const write_options& options = {}) const {
        return owner_of(path).create(path, options);
    }
    [[nodiscard]] std::vector<file_info> list(const std::string& directory,
                                              const std::stop_token& stop = {}) const {
        return owner_of_directory(directory).list(directory, stop);
    }
    void remove(const std::string& path) const { owner_of(path).remove(path); }
    void sync_directory(const std::string& directory) const {
        owner_of_directory(directory).sync_directory(directory);
    }
    void remove_empty_directories(const std::string& directory,
                                  const name_filter& is_unwanted) const {
        owner_of_directory(directory).remove_empty_directories(directory, is_unwanted);
    }

    [[nodiscard]] storage_kind storage_of(const std::string& path) const {
        const any_file_system* owner = find_owner(path);
        return owner != nullptr ? owner->storage_of(path) : storage_kind::unknown;
    }

private:
    [[nodiscard]] const any_file_system* find_owner(const std::string& path) const {
        for (const auto& [prefix, files] : mounts_) {
            if (path.starts_with(prefix)) return &files;
        }
        return local_ && is_local_path(path) ? &*local_ : nullptr;
    }

    [[nodiscard]] const any_file_system& owner_of_directory(const std::string& directory) const {
        return owner_of(directory.ends_with('/') ? directory : directory + '/');
    }

    [[nodiscard]] const any_file_system& owner_of(const std::string& path) const {
        if (const any_file_system* owner = find_owner(path)) return *owner;
        detail::refuse_mistyped_scheme(path);
        detail::raise(errc::invalid_argument, "no file system is mounted for '" + path + "'");
    }

    std::optional<any_file_system> local_;
    std::map<std::string, any_file_system, std::greater<>> mounts_;  // so the longest comes first
};

}  // namespace tidegate
