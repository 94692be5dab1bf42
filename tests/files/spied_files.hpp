// A user's own file system, which notes what it is asked to sync.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/files/memory_file_system.hpp>

namespace test {

/// For one thread at a time.
struct spied_files {
    auto open(const std::string& path, const std::stop_token& stop) const {
        return memory.open(path, stop);
    }
    auto create(const std::string& path, tidegate::write_options options) const {
        if (options.sync) synced->push_back(path);
        options.overwrite = options.overwrite || always_overwrites;
        return memory.create(path, options);
    }
    auto list(const std::string& directory, const std::stop_token& stop) const {
        return memory.list(directory, stop);
    }
    void remove(const std::string& path) const { memory.remove(path); }
    void sync_directory(const std::string& directory) const { synced->push_back(directory); }

    /// As an object store does that ignores If-None-Match.
    bool always_overwrites = false;
    tidegate::memory_file_system memory{};
    std::shared_ptr<std::vector<std::string>> synced = std::make_shared<std::vector<std::string>>();
};

}  // namespace test
