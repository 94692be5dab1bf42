// A real directory that can lose power, for the code that calls the system itself.
//
// This header replaces the program's fsync and fdatasync, so one file of a program includes it.
// Each sync notes what Linux promises for it and no more: for a file its bytes and whether it has a
// name, and for a directory its entries. A loss of power builds the directory anew from the notes.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <tidegate/files/local_file_system.hpp>

#include "files/local_directory.hpp"
#include "support/power_cuts.hpp"

namespace power {

/// One at a time, for one thread. Its only steps are the syncs.
class real_disk {
public:
    /// A trial here is slow, so the later cuts after a fault are a sample in every build.
    static constexpr std::size_t most_faults = 4000;

    explicit real_disk(supply& from) : from_(from) { active = this; }
    real_disk(const real_disk&) = delete;
    real_disk& operator=(const real_disk&) = delete;
    ~real_disk() { active = nullptr; }

    [[nodiscard]] site place() const { return {tidegate::local_file_system(), root_}; }

    void lose_power(std::optional<std::uint64_t> seed) {
        random_.reset();
        if (seed) random_.emplace(*seed);
        image left;
        add_survivors(node_at(root_), root_, left);

        nodes_.clear();
        for (const auto& each : std::filesystem::directory_iterator(root_)) remove_all(each.path());
        for (const auto& [path, bytes] : left) {
            if (!bytes) std::filesystem::create_directory(path);
            if (bytes) std::ofstream(path, std::ios::binary) << *bytes;
        }
        for (const auto& each : left) settle(node_at(each.first));
        settle(node_at(root_));
    }

    int sync(const std::string& call, int file) {
        const std::string path = std::filesystem::read_symlink(path_of(file)).string() + '/';
        if (!path.starts_with(root_)) return 0;
        if (!from_.takes_step()) {
            errno = EIO;
            return -1;
        }
        node& synced = node_at(path_of(file));
        const struct stat status = status_of(synced);
        const std::string what =
            S_ISDIR(status.st_mode) ? pattern_of(path.substr(root_.size() - 1)) : "a file";
        if (from_.makes_sync(call + " of " + what)) settle(synced);
        return 0;
    }

    static inline std::atomic<real_disk*> active = nullptr;

private:
    struct node;
    using entry_map = std::map<std::string, node*>;
    /// By path. A directory has no bytes.
    using image = std::map<std::string, std::optional<std::string>>;

    /// A file or a directory, and what is durable of it.
    struct node {
        tidegate::detail::descriptor held;  // keeps it readable, and its number from being reused
        std::string bytes{};
        bool has_name = false;
        entry_map entries{};
        /// Whether its names are as they are now after the loss. So a rename is never torn.
        std::optional<bool> keeps_names{};
    };

    static std::string path_of(int file) { return "/proc/self/fd/" + std::to_string(file); }

    static struct stat status_of(const node& of) {
        struct stat status {};
        insist(::fstat(of.held.get(), &status) == 0, "a file can be examined");
        return status;
    }

    static std::string bytes_of(const node& file) {
        std::ostringstream bytes;
        bytes << std::ifstream(path_of(file.held.get()), std::ios::binary).rdbuf();
        return bytes.str();
    }

    node& node_at(const std::string& path) {
        node found{tidegate::detail::open_descriptor(path.c_str(), O_PATH)};
        const ino_t number = status_of(found).st_ino;
        return nodes_.try_emplace(number, std::move(found)).first->second;
    }

    entry_map entries_of(const node& directory) {
        entry_map entries;
        std::error_code removed;
        for (const auto& each :
             std::filesystem::directory_iterator(path_of(directory.held.get()), removed)) {
            entries[each.path().filename()] = &node_at(each.path());
        }
        return entries;
    }

    void settle(node& synced) {
        const struct stat status = status_of(synced);
        synced.has_name = status.st_nlink > 0;
        if (S_ISDIR(status.st_mode)) {
            synced.entries = entries_of(synced);
        } else {
            synced.bytes = bytes_of(synced);
        }
    }

    bool is_lucky() { return random_ && random_->chance(0.5); }

    void add_survivors(const node& directory, const std::string& path, image& left) {
        std::map<std::string, std::pair<node*, node*>> versions;
        for (const auto& [name, each] : directory.entries) versions[name].first = each;
        for (const auto& [name, each] : entries_of(directory)) versions[name].second = each;
        for (const auto& [name, both] : versions) {
            const auto [durable, now] = both;
            std::optional<bool>& keeps = (now != nullptr ? now : durable)->keeps_names;
            if (!keeps.has_value()) keeps = is_lucky();
            const node* const found = *keeps ? now : durable;
            if (found == nullptr) continue;
            if (S_ISDIR(status_of(*found).st_mode)) {
                left[path + name] = std::nullopt;
                add_survivors(*found, path + name + '/', left);
            } else if (found->has_name || is_lucky()) {
                left[path + name] = surviving_bytes(*found);
            }
        }
    }

    /// The durable bytes, or today's with any part of the new ones missing or zero.
    std::string surviving_bytes(const node& file) {
        if (!is_lucky()) return file.bytes;
        std::string bytes = bytes_of(file);
        const std::size_t size = bytes.size();
        if (size <= file.bytes.size()) return bytes;
        bytes.resize(size - random_->below(size - file.bytes.size() + 1));
        if (is_lucky()) bytes.resize(size);
        return bytes;
    }

    supply& from_;
    test::local_directory directory_;
    const std::string root_ = std::filesystem::canonical(directory_.path()).string() + '/';
    std::map<ino_t, node> nodes_;
    std::optional<tidegate::seeded_random> random_;
};

}  // namespace power

// NOLINTBEGIN(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name)
extern "C" int fsync(int file) {
    power::real_disk* const disk = power::real_disk::active;
    return disk != nullptr ? disk->sync("fsync", file)
                           : static_cast<int>(::syscall(SYS_fsync, file));
}

extern "C" int fdatasync(int file) {
    power::real_disk* const disk = power::real_disk::active;
    return disk != nullptr ? disk->sync("fdatasync", file)
                           : static_cast<int>(::syscall(SYS_fdatasync, file));
}
// NOLINTEND(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name)
