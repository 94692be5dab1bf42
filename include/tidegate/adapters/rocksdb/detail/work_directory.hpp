// Where one back end keeps its database, its downloads and the snapshots that it is uploading.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include <tidegate/files/detail/local/posix_file.hpp>
#include <tidegate/files/detail/local/work_scratch.hpp>

namespace tidegate::detail::rocks {

struct database_scratch : work_scratch<database_scratch> {
    static constexpr std::string_view prefix = "tidegate-rocksdb-";
};

class work_directory {
public:
    /// `given` is `rocksdb_options::directory`, which is made if it is missing.
    explicit work_directory(const std::string& given) : directory_(prepare_parent(given)) {}

    [[nodiscard]] const std::string& path() const noexcept { return directory_.path(); }

    /// A path in the directory that nothing has yet.
    std::string new_path() { return directory_.file(std::to_string(++paths_)); }

private:
    /// The result is absolute, so that the program may change its working directory.
    static std::string prepare_parent(const std::string& given) {
        if (!given.empty()) check_local_path("work in", given);
        const std::string chosen = given.empty() ? default_work_parent() : given;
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
