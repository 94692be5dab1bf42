// A job that starts must learn where to resume, and whether newer checkpoints were lost to damage.
// A recovery point is a checkpoint store's answer.
//
//     const tidegate::recovery_point from = store.take_over().get();
//     for (const auto& damaged : from.damaged) std::puts(damaged.cause.c_str());
//     const tidegate::checkpoint_id last = from.checkpoint ? from.checkpoint->id : 0;
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>

namespace tidegate {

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
    /// Random, and the same for the life of the directory. Empty until a writer has taken over.
    std::string store_id{};
};

namespace detail {

inline constexpr std::string_view how_to_start_over =
    "to start over, use a new checkpoint directory and a new output";

}  // namespace detail

}  // namespace tidegate
