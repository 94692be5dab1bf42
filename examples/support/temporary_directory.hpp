// A new directory under $TMPDIR that is removed, with all that is in it, at the end of its scope.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace support {

class temporary_directory {
public:
    explicit temporary_directory(const std::string& stem)
        : path_(std::filesystem::temp_directory_path() / (stem + "-XXXXXX")) {
        if (::mkdtemp(path_.data()) != nullptr) return;
        throw std::system_error(errno, std::generic_category(), "cannot make '" + path_ + "'");
    }

    temporary_directory(const temporary_directory&) = delete;
    temporary_directory& operator=(const temporary_directory&) = delete;

    ~temporary_directory() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    std::string path_;
};

}  // namespace support
