// Walks a local directory for the files under it.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/temporary_name.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail {

struct failed_path {
    std::string path;
    std::exception_ptr failure;
};

/// Has one directory open at a time. What vanishes during the walk is left out.
template <class Use = on_use>
class local_listing {
public:
    using failures = deferred<std::vector<failed_path>, Use>;

    /// With `unlisted`, a subdirectory that cannot be listed is put there, and the walk goes on.
    static std::vector<file_info> of(const std::string& directory, const std::stop_token& stop,
                                     failures* unlisted = nullptr) {
        check_local_path("list", directory);
        local_listing listing(stop, unlisted);
        listing.walk(directory);
        std::ranges::sort(listing.files_, {}, &file_info::path);
        return std::move(listing.files_);
    }

private:
    local_listing(std::stop_token stop, failures* unlisted)
        : stop_(std::move(stop)), unlisted_(unlisted) {}

    void walk(const std::string& directory) {
        throw_if_stopped(stop_);
        for (const std::string& each : visit(directory)) descend(each);
    }

    /// Takes the directory's own files, and returns its subdirectories.
    std::vector<std::string> visit(const std::string& directory) {
        const directory_stream stream(directory);
        if (!stream && is_absence(errno)) return {};
        if (!stream) raise_errno(errno, "list", directory);
        enter(stream.get(), directory);
        return take_files(stream.get(), directory);
    }

    void descend(const std::string& subdirectory) {
        const std::size_t depth = ancestors_.size();
        try {
            walk(subdirectory);
        } catch (const error& failure) {
            if (unlisted_ == nullptr || failure.code() == errc::cancelled) throw;
            unlisted_->push_back({subdirectory, std::current_exception()});
        }
        ancestors_.resize(depth);
    }

    void enter(DIR* stream, const std::string& directory) {
        struct stat status {};
        if (::fstat(::dirfd(stream), &status) != 0) raise_errno(errno, "list", directory);
        const std::pair identity(status.st_dev, status.st_ino);
        if (std::ranges::find(ancestors_, identity) != ancestors_.end()) {
            raise_about(errc::invalid_argument, "list", directory,
                        "a symbolic link leads back to a directory that holds it");
        }
        ancestors_.push_back(identity);
    }

    /// Returns the subdirectories.
    std::vector<std::string> take_files(DIR* stream, const std::string& directory) {
        std::vector<std::string> subdirectories;
        while (const char* name = next_name(stream, directory)) {
            throw_if_stopped(stop_);
            if (is_temporary_name(name)) {
                remove_if_abandoned(::dirfd(stream), name);
                continue;
            }
            std::string path = join_path(directory, name);
            struct stat status {};
            // A link that leads nowhere stands for itself.
            if (::fstatat(::dirfd(stream), name, &status, 0) != 0 &&
                ::fstatat(::dirfd(stream), name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
                if (errno != ENOENT) raise_errno(errno, "list", path);
            } else if (S_ISDIR(status.st_mode)) {
                subdirectories.push_back(std::move(path));
            } else {
                const off_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
                files_.push_back({std::move(path), static_cast<std::uint64_t>(size)});
            }
        }
        return subdirectories;
    }

    /// Null after the last.
    static const char* next_name(DIR* stream, const std::string& directory) {
        for (;;) {
            errno = 0;
            const dirent* entry = ::readdir(stream);
            if (!entry && errno != 0) raise_errno(errno, "list", directory);
            if (!entry) return nullptr;
            const std::string_view name = entry->d_name;
            if (name != "." && name != "..") return entry->d_name;
        }
    }

    std::stop_token stop_;
    failures* unlisted_;
    deferred<std::vector<file_info>, Use> files_;
    deferred<std::vector<std::pair<dev_t, ino_t>>, Use> ancestors_;
};

}  // namespace tidegate::detail
