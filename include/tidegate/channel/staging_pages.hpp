// Memory into which small buffers are copied until they are written.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace tidegate::detail {

/// All channels of a file draw on the same pages, so memory does not grow with their number.
class staging_pages {
public:
    /// From 1 to `wanted` bytes, which stay where they are until `reset()`.
    std::span<std::byte> take(std::size_t wanted) {
        if (free_.empty()) {
            if (used_ == pages_.size()) pages_.push_back(std::make_unique_for_overwrite<page>());
            free_ = *pages_[used_++];
        }
        const std::size_t size = std::min(wanted, free_.size());
        return std::exchange(free_, free_.subspan(size)).first(size);
    }

    /// Keeps the pages.
    void reset() noexcept {
        used_ = 0;
        free_ = {};
    }

private:
    using page = std::array<std::byte, std::size_t{32} << 10U>;

    std::vector<std::unique_ptr<page>> pages_;
    std::size_t used_ = 0;
    std::span<std::byte> free_;
};

}  // namespace tidegate::detail
