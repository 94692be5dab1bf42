// A new folder, which is gone again afterwards.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/harness.hpp"

namespace bench {

class temporary_folder {
public:
    explicit temporary_folder(
        const std::filesystem::path& parent = std::filesystem::temp_directory_path())
        : path_(parent / "tidegate-XXXXXX") {
        const std::string failure = "cannot make a folder in " + parent.string();
        check(::mkdtemp(path_.data()) != nullptr, failure.c_str());
    }
    temporary_folder(const temporary_folder&) = delete;
    temporary_folder& operator=(const temporary_folder&) = delete;
    ~temporary_folder() { std::filesystem::remove_all(path_); }

    [[nodiscard]] const std::string& path() const noexcept { return path_; }

private:
    std::string path_;
};

}  // namespace bench
