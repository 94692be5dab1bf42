// Where one back end keeps its database, its downloads and the snapshots that it is uploading.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include <sys/stat.h>
#include <unistd.h>

#include <tidegate/files/detail/label.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/scratch_directory.hpp>

namespace tidegate::detail::rocks {

/// A `scratch_kind`. A database is large and on a local disk, so the next back end removes an
/// unlocked directory at once, even after a reboot. That is safe only if every owner has a lock.
struct database_scratch {
    static constexpr std::string_view prefix = "tidegate-rocksdb-";
    /// A user's directory that happens to have one of our names loses nothing.
    static constexpr std::string_view contents = "tidegate-scratch";

    static std::string new_name(const struct stat& /*parent*/) {
        return std::string(prefix) + unique_label();
    }
    static std::string name_without_lock() { return {}; }
    static bool is_name(std::string_view name) noexcept {
        return name.starts_with(prefix) && name.size() == prefix.size() + 16;
    }
    static bool free_lock_proves_death(std::string_view /*name*/, const struct stat& /*found*/,
                                       const struct stat& /*parent*/) noexcept {
        return true;
    }
    static bool should_search(const std::string& /*parent*/) noexcept { return true; }
};

class work_directory {
public:
    /// `given` is `rocksdb_options::directory`, which is made if it is missing.
    explicit work_directory(const std::string& given) : directory_(prepare_parent(given)) {}

    [[nodiscard]] const std::string& path() const noexcept { return directory_.path(); }

    /// A path in the directory that nothing has yet.
    std::string new_path() { return directory_.file(std::to_string(++paths_)); }

    /// /tmp is the last choice because it is often in memory.
    static std::string default_parent() {
        const char* named = std::getenv("TMPDIR");
        if (named != nullptr && *named != '\0') return named;
        return ::access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
    }

private:
    /// The result is absolute, so that the program may change its working directory.
    static std::string prepare_parent(const std::string& given) {
        if (!given.empty()) check_local_path("work in", given);
        const std::string chosen = given.empty() ? default_parent() : given;
        std::error_code problem;
        std::filesystem::path parent = chosen;
        std::filesystem::create_directories(parent, problem);
        if (!problem) parent = std::filesystem::canonical(parent, problem);
        if (problem) raise_errno(problem.value(), "work in", chosen);
        return parent;
    }

    scratch_directory<database_scratch> directory_;
    std::size_t paths_ = 0;
};

}  // namespace tidegate::detail::rocks
