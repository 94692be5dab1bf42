// What a checkpoint store is told, and what it answers.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/files/checksum.hpp>

namespace tidegate {

/// Says whether to keep a checkpoint, given its id and how many newer ones are kept. The newest is
/// kept without asking.
using checkpoint_retention = std::function<bool(checkpoint_id id, std::size_t newer)>;

/// The default keeps two, so that there is one to fall back on.
struct keep_newest {
    std::size_t count = 2;

    bool operator()(checkpoint_id /*id*/, std::size_t newer) const { return newer < count; }
};

struct checkpoint_store_options {
    checkpoint_retention retention = keep_newest{};
    any_checksum checksum{};
};

struct checkpoint_store_status {
    std::size_t pending_calls = 0;  ///< Running, or waiting for the I/O executor.
    bool closed = false;
};

struct damaged_checkpoint {
    std::string path;   ///< Of its manifest.
    std::string cause;  ///< A sentence that names the damaged file.
};

struct recovery_point {
    /// The latest whole checkpoint. Absent only if none was ever published.
    std::optional<checkpoint_manifest> checkpoint{};
    /// Newer ones that cannot be used, the newest first. Tell the operator.
    std::vector<damaged_checkpoint> damaged{};
    /// After `take_over`, where to put this writer's state files, under names of their own.
    std::string state_directory{};
};

}  // namespace tidegate
