// A hidden directory that only its owner can enter, and that goes away with all it holds.
#pragma once

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include <sys/stat.h>

#include <tidegate/files/posix_file.hpp>
#include <tidegate/files/temporary_file.hpp>

namespace tidegate::detail::s5cmd {

class private_directory {
public:
    explicit private_directory(const std::filesystem::path& parent)
        : path_(parent / make_temporary_name()) {
        if (::mkdir(path_.c_str(), S_IRWXU) != 0) raise_errno(errno, "create", path_.native());
    }
    private_directory(const private_directory&) = delete;
    private_directory& operator=(const private_directory&) = delete;
    ~private_directory() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] std::string file(const std::string& name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

}  // namespace tidegate::detail::s5cmd
