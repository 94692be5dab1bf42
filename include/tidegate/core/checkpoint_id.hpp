// Barriers, saved state and manifests all name the checkpoint that they belong to by one number.
//
//     tidegate::checkpoint_id last = 41;
//     const tidegate::checkpoint_id next = last + 1;
#pragma once

#include <cstdint>

namespace tidegate {

/// A later checkpoint has a higher one.
using checkpoint_id = std::uint64_t;

}  // namespace tidegate
