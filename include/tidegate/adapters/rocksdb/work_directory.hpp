// A directory that goes away with its owner, or with the next one if its owner was killed.
#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/label.hpp>
#include <tidegate/files/posix_file.hpp>

namespace tidegate::detail::rocks {

/// Its owner holds a lock on it, which the kernel drops at a kill. Another directory is removed
/// only if it is unlocked, is this user's, has a name of this form, and is empty or has the mark.
class work_directory {
public:
    explicit work_directory(const std::string& given) {
        if (!given.empty()) check_local_path("work in", given);
        std::error_code problem;
        std::filesystem::path parent = given;
        if (given.empty()) parent = std::filesystem::temp_directory_path(problem);
        if (!problem) std::filesystem::create_directories(parent, problem);
        if (!problem) parent = std::filesystem::canonical(parent, problem);
        if (problem) raise_errno(problem.value(), "work in", given.empty() ? "$TMPDIR" : given);

        for (const auto& entry : std::filesystem::directory_iterator(parent, problem)) {
            remove_if_abandoned(entry.path());
        }
        while (!try_create(parent / (std::string(prefix) + unique_label()))) {
        }
    }

    work_directory(const work_directory&) = delete;
    work_directory& operator=(const work_directory&) = delete;
    ~work_directory() { remove(path_); }

    [[nodiscard]] const std::string& path() const noexcept { return path_.native(); }

    /// A path in it that nothing has yet.
    std::string new_path() { return path_ / contents / std::to_string(++paths_); }

private:
    static constexpr std::string_view prefix = "tidegate-rocksdb-";
    /// The one entry, which holds everything else and is the mark.
    static constexpr const char* contents = "tidegate-scratch";

    static descriptor open(const std::filesystem::path& path) {
        return open_descriptor(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    }

    static void remove(const std::filesystem::path& path) {
        std::error_code ignored;
        std::filesystem::remove_all(path / contents, ignored);
        ::rmdir(path.c_str());
    }

    static void remove_if_abandoned(const std::filesystem::path& path) {
        const std::string name = path.filename();
        if (!name.starts_with(prefix) || name.size() != prefix.size() + 16) return;
        const descriptor directory = open(path);
        struct stat status {};
        if (directory && ::fstat(directory.get(), &status) == 0 && status.st_uid == ::geteuid() &&
            ::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) {
            remove(path);
        }
    }

    /// False if somebody took it for abandoned before it was locked.
    bool try_create(std::filesystem::path path) {
        path_ = std::move(path);
        if (::mkdir(path_.c_str(), S_IRWXU) != 0) raise_errno(errno, "create", path_.native());
        lock_ = open(path_);
        if (lock_ && uninterrupted([&] { return ::flock(lock_.get(), LOCK_EX); }) == 0 &&
            ::mkdirat(lock_.get(), contents, S_IRWXU) == 0) {
            return true;
        }
        if (errno != ENOENT) raise_errno(errno, "create", path_.native());
        return false;
    }

    std::filesystem::path path_;
    descriptor lock_;
    std::size_t paths_ = 0;
};

/// Removes a path in a `work_directory` when it is no longer needed.
struct scratch_path {
    explicit scratch_path(std::string given) : path(std::move(given)) {}
    scratch_path(const scratch_path&) = delete;
    scratch_path& operator=(const scratch_path&) = delete;
    ~scratch_path() {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
    }

    const std::string path;
};

}  // namespace tidegate::detail::rocks
