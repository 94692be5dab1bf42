// The files of a RocksDB snapshot, on their way between the local disk and the store.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/files/state_transfer.hpp>

namespace tidegate::detail::rocks {

struct saved_file {
    std::uint64_t digest = 0;
    state_handle handle{};
};

/// By their names in the database's directory.
using saved_files = std::map<std::string, saved_file>;

/// A snapshot's details have one of these for each handle.
struct file_label {
    std::string name;
    std::uint64_t digest = 0;

    static auto fields(auto& self) { return std::tie(self.name, self.digest); }
};

/// Whether a file keeps its contents for as long as it has its name.
inline bool is_immutable(const std::string& name) {
    return name.ends_with(".sst") || name.ends_with(".blob");
}

/// The write-ahead log is empty, and the options come from the program.
inline bool is_needed(const std::string& name) {
    return is_immutable(name) || name == "CURRENT" || name.starts_with("MANIFEST-");
}

/// RocksDB's own checksums find damage only when a block is read, and never a swapped file.
inline std::uint64_t digest_of(const std::string& path, const std::stop_token& stop) {
    auto file = local_file_system().open(path, stop);
    std::vector<std::byte> block(std::min<std::uint64_t>(file.size(), 1U << 20U));
    std::uint64_t digest = 0;
    for (std::uint64_t offset = 0; offset < file.size(); offset += block.size()) {
        throw_if_stopped(stop);
        digest = add_to_digest(digest, std::span(block).first(file.read(offset, block)));
    }
    return digest;
}

inline saved_state describe_files(snapshot_part part, const saved_files& files) {
    std::vector<file_label> labels;
    for (const auto& [name, file] : files) {
        labels.push_back({name, file.digest});
        part.handles.push_back(file.handle);
    }
    part.details = encode(labels);
    return std::move(part).save();
}

inline saved_files files_of(const snapshot_part& part) {
    const auto labels = part.read_details<std::vector<file_label>>();
    if (labels.size() != part.handles.size()) {
        raise(errc::damaged, part.name() + " is damaged: it should have " +
                                 std::to_string(labels.size()) + " files, and has " +
                                 std::to_string(part.handles.size()));
    }
    saved_files files;
    for (std::size_t i = 0; i < labels.size(); ++i) {
        const auto& [name, digest] = labels[i];
        const bool is_plain = name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
        if (!is_plain || !is_needed(name) || files.contains(name)) {
            raise(errc::damaged, part.name() + " is damaged: its file " + std::to_string(i + 1) +
                                     " has the name of another, or none that RocksDB gives");
        }
        files[name] = {digest, part.handles[i]};
    }
    return files;
}

/// After a download of `part` into `directory`.
inline void verify(const snapshot_part& part, const std::string& directory,
                   const std::stop_token& stop) {
    for (const auto& [name, file] : files_of(part)) {
        if (digest_of(join_path(directory, name), stop) == file.digest) continue;
        const auto* stored = std::get_if<whole_file>(&file.handle);
        raise(errc::damaged, "'" + (stored != nullptr ? stored->path : name) +
                                 "' is damaged: it is not what was saved in " + part.name());
    }
}

}  // namespace tidegate::detail::rocks
