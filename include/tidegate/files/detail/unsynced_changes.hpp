// What a loss of power may take back from a `memory_file_system`.
//
// As on Linux, a file's bytes and its name become durable apart: the bytes when the file is synced,
// and the name when its directory is. Changes that are not durable survive in any combination.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/random.hpp>
#include <tidegate/files/detail/path_parts.hpp>

namespace tidegate::detail {

/// The lists are in the order of the changes and not of the paths, so that a seed makes the same
/// choices for files that have random names.
template <class Use = on_use>
class unsynced_changes {
    using byte_vector = deferred<std::vector<std::byte>, Use>;

public:
    using contents = std::shared_ptr<const byte_vector>;
    using file_map = std::map<std::string, contents>;

    /// `before` is null if there was no such file.
    void note_name(const std::string& path, contents before) {
        names_.push_back({path, std::string(folder_of(path)), std::move(before)});
    }

    void note_bytes(const std::string& path, const contents& written) {
        bytes_.push_back({path, written});
    }

    void sync(const std::string& directory) {
        std::erase_if(names_, [&](const name& each) { return each.settled_by == directory; });
        std::erase_if(bytes_, [](const unsynced_bytes& each) { return each.written.expired(); });
    }

    /// Once a directory is removed, a sync of its parent settles all that was in it.
    void note_removed_directories(const std::string& parent, const auto& is_removed) {
        for (name& each : names_) {
            if (!each.path.starts_with(parent)) continue;
            const std::size_t end = each.path.find('/', parent.size());
            if (end != std::string::npos && is_removed(each.path.substr(0, end))) {
                each.settled_by = parent;
            }
        }
    }

    /// With no seed, nothing survives.
    void take_back(file_map& files, std::optional<std::uint64_t> seed) {
        split_mix random(seed.value_or(0));
        deferred<std::set<std::string_view>, Use> survivors;
        for (auto each = names_.rbegin(); each != names_.rend(); ++each) {
            if (seed && random.next() % 2 == 0) survivors.insert(each->path);
            if (survivors.contains(each->path)) continue;
            files.erase(each->path);
            if (each->before) files.emplace(each->path, each->before);
        }
        for (const unsynced_bytes& each : bytes_) {
            const auto found = files.find(each.path);
            if (found == files.end() || found->second != each.written.lock()) continue;
            found->second = std::make_shared<const byte_vector>(seed ? torn(*found->second, random)
                                                                     : byte_vector());
        }
        names_.clear();
        bytes_.clear();
    }

private:
    struct name {
        std::string path;
        std::string settled_by;  // the directory whose sync makes the change durable
        contents before;
    };

    struct unsynced_bytes {
        std::string path;
        std::weak_ptr<const byte_vector> written;
    };

    /// Whole, cut short, or with zeros in place of its end.
    static byte_vector torn(byte_vector bytes, split_mix& random) {
        const std::size_t size = bytes.size();
        const std::uint64_t fate = random.next() % 3;
        if (fate != 0) bytes.resize(random.next() % (size + 1));
        if (fate == 2) bytes.resize(size);
        return bytes;
    }

    std::vector<name> names_;
    std::vector<unsynced_bytes> bytes_;
};

}  // namespace tidegate::detail
