// Decides where each file of a tree goes, and which files cannot go there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include <sys/stat.h>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/copy/aliases.hpp>
#include <tidegate/files/detail/local/listing.hpp>
#include <tidegate/files/file_copier.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class tree_plan {
    using listing = deferred<std::vector<file_info>, Use>;
    using modes = deferred<std::map<std::string, mode_t, std::greater<>>, Use>;  // children first

public:
    /// Lists the source, and writes nothing. Blocks.
    tree_plan(const any_file_system& files, const std::string& from, const std::string& to,
              const std::stop_token& stop)
        : from_(as_prefix(from)),
          to_(as_prefix(to)),
          from_disk_(files.storage_of(from_) == storage_kind::local_disk),
          to_disk_(files.storage_of(to_) == storage_kind::local_disk) {
        for (const std::string& each : {from, to}) refuse_mistyped_scheme(each);
        const listing listed =
            from_disk_ ? local_listing<Use>::of(from_, stop, &refused) : files.list(from_, stop);
        if (listed.empty() && !(from_disk_ && is_directory(from_))) {
            raise(errc::not_found,
                  "'" + from + "' is not a directory or a prefix with files under it");
        }
        // A key is only text: `..` leads nowhere, and `a` does not stand in the way of `a/b`.
        to_.starts_with("s3://") ? plan_keys(listed) : plan_files(listed);
        if (from_disk_ && to_disk_ && !refused.empty()) spare_refused_sources();
    }

    /// Lets the owner write in each directory that is read-only as its source is, so that a copy
    /// can be repeated or resumed. Blocks.
    void open_directories() const {
        for (const auto& [path, mode] : read_only_) ::chmod(path.c_str(), mode | S_IWUSR);
    }

    /// Takes from the owner of each new or opened directory what the owner of its source lacks.
    /// That had to wait until the directory was full. Blocks.
    void protect_directories() const {
        for (const auto& [path, lacking] : protected_) {
            struct stat status {};
            if (::lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) continue;
            ::chmod(path.c_str(), status.st_mode & ALLPERMS & ~lacking);
        }
    }

    std::vector<copy_request> requests;
    deferred<std::vector<failed_path>, Use> refused;

private:
    static std::string as_prefix(const std::string& directory) {
        if (directory.empty()) raise(errc::invalid_argument, "copy_tree: a directory has no name");
        return directory.ends_with('/') ? directory : directory + '/';
    }

    /// `files` is sorted.
    static bool has_files_under(const listing& files, const std::string& path) {
        const std::string inside = path + '/';
        const auto next = std::ranges::lower_bound(files, inside, {}, &file_info::path);
        return next != files.end() && next->path.starts_with(inside);
    }

    [[nodiscard]] std::string name_of(const file_info& file) const {
        return file.path.substr(from_.size());
    }

    void accept(const file_info& file) {
        requests.push_back({file.path, to_ + name_of(file), file.size});
    }

    void plan_keys(const listing& listed) {
        for (const file_info& file : listed) accept(file);
    }

    void plan_files(const listing& listed) {
        listing fitting;
        for (const file_info& file : listed) {
            if (file.size == 0 && has_files_under(listed, file.path)) continue;  // a folder marker
            try {
                const std::string name = name_of(file);
                (void)join_path(to_, name);
                if (to_disk_) check_directories_of(name);
                fitting.push_back(file);
            } catch (const error&) {
                refused.push_back({file.path, std::current_exception()});
            }
        }
        for (const file_info& file : fitting) {
            if (has_files_under(fitting, file.path)) {
                refuse_for_directory(file);
            } else {
                accept(file);
            }
        }
    }

    void refuse_for_directory(const file_info& file) {
        const std::string why =
            "'" + to_ + name_of(file) + "' cannot be a file, as it is the directory of other files";
        refused.push_back({file.path, make_failure(errc::invalid_argument, why)});
    }

    /// `copy_files` keeps its own sources from being overwritten, but is not given the refused
    /// ones.
    void spare_refused_sources() const {
        deferred<std::map<std::string, const std::string*>, Use> sources;
        struct stat status {};
        for (const failed_path& each : refused) {
            if (::stat(each.path.c_str(), &status) == 0) sources[identity_of(status)] = &each.path;
        }
        for (const copy_request& each : requests) {
            if (::stat(each.destination.c_str(), &status) != 0) continue;
            const auto source = sources.find(identity_of(status));
            if (source == sources.end()) continue;
            rethrow(alias_failure(each.destination, "source", *source->second));
        }
    }

    /// A link in the destination could lead out of it, so `cp` does not write through one either.
    void check_directories_of(const std::string& name) {
        for (std::size_t end = 0; end != std::string::npos; end = name.find('/', end + 1)) {
            const auto [directory, is_new] = is_link_.try_emplace(name.substr(0, end));
            if (is_new) directory->second = examine(directory->first);
            if (!directory->second) continue;
            raise(errc::invalid_argument, "'" + to_ + directory->first +
                                              "' is a symbolic link, which could lead out of the "
                                              "destination; copy to its target, or remove it");
        }
    }

    /// Whether a link has the directory's name. The root may be one, which its last slash follows.
    bool examine(const std::string& directory) {
        const std::string path = to_ + directory;
        struct stat status {};
        const bool exists = ::lstat(path.c_str(), &status) == 0;
        if (exists && !S_ISDIR(status.st_mode)) return S_ISLNK(status.st_mode);
        struct stat source {};
        if (!from_disk_ || ::stat((from_ + directory).c_str(), &source) != 0) return false;
        mode_t lacking = ~source.st_mode & S_IRWXU;
        if (exists) lacking &= ~status.st_mode & S_IWUSR;
        if (lacking == 0) return false;
        protected_.emplace(path, lacking);
        if (exists) read_only_.emplace(path, status.st_mode & ALLPERMS);
        return false;
    }

    std::string from_;  // both end in a slash
    std::string to_;
    bool from_disk_;
    bool to_disk_;
    deferred<std::map<std::string, bool>, Use> is_link_;  // by the name under the root
    modes protected_;  // what the owner of each directory is to lose
    modes read_only_;  // the protected directories that exist, with their present modes
};

}  // namespace tidegate::detail
