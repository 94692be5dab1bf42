// A real directory for one test, which is gone again afterwards.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>

namespace test {

class local_directory {
public:
    local_directory() : path_(std::filesystem::temp_directory_path() / "tidegate-XXXXXX") {
        if (!::mkdtemp(path_.data())) throw std::system_error(errno, std::generic_category());
    }
    local_directory(const local_directory&) = delete;
    local_directory& operator=(const local_directory&) = delete;
    ~local_directory() { std::filesystem::remove_all(path_); }

    const std::string& path() const { return path_; }
    std::string operator/(const std::string& name) const { return path_ + '/' + name; }

    /// Everything directly in it, hidden or not.
    std::set<std::string> entries() const {
        std::set<std::string> names;
        for (const auto& each : std::filesystem::directory_iterator(path_)) {
            names.insert(each.path().filename());
        }
        return names;
    }

private:
    std::string path_;
};

}  // namespace test
