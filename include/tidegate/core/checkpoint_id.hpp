// The number that orders checkpoints.
#pragma once

#include <cstdint>

namespace tidegate {

/// A later checkpoint has a higher one.
using checkpoint_id = std::uint64_t;

}  // namespace tidegate
