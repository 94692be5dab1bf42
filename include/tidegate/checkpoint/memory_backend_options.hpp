// A file costs a sync or a request, which a small snapshot is not worth. The options of the memory
// back end say what counts as small.
//
//     tidegate::memory_backend backend{io.get_executor(), {.inline_below = 4096}};
#pragma once

#include <cstdint>

#include <tidegate/files/state_handle.hpp>

namespace tidegate {

struct memory_backend_options {
    /// Changes go into the manifest, and make no file, until they have this many bytes.
    std::uint64_t inline_below = default_inline_below;
};

}  // namespace tidegate
