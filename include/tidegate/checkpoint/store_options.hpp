// Old checkpoints take space, and are also what a job falls back on after damage. A checkpoint
// store's options say which of them to keep.
//
//     tidegate::checkpoint_store store{
//         io.get_executor(), files, "orders", {.retention = tidegate::keep_newest{5}}};
#pragma once

#include <cstddef>
#include <functional>

#include <tidegate/core/checkpoint_id.hpp>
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

}  // namespace tidegate
