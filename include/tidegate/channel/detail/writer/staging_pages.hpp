// Memory into which small buffers are copied until they are written.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/core/bytes.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// All channels of a file draw on the same pages, so memory does not grow with their number.
template <class Use = on_use>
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
    using page = deferred<std::array<std::byte, std::size_t{32} << 10U>, Use>;

    std::vector<std::unique_ptr<page>> pages_;
    std::size_t used_ = 0;
    std::span<std::byte> free_;
};

/// One channel's bytes that wait to be written: copies and views, in order.
template <class Use = on_use>
class staged_bytes {
public:
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// `bytes` is not empty. False if it does not fit the room that is left from an earlier copy.
    bool try_copy(const_bytes bytes) noexcept {
        if (bytes.size() > room_.size() - filled_) return false;
        std::byte* const place = room_.data() + std::exchange(filled_, filled_ + bytes.size());
        size_ += bytes.size();
        std::memcpy(place, bytes.data(), bytes.size());
        return true;
    }

    void copy(const_bytes bytes, staging_pages<Use>& pages) {
        while (!bytes.empty()) {
            if (filled_ == room_.size()) {
                end_piece();
                // Room doubles, so a busy channel has few pieces and a quiet one wastes little.
                room_ = pages.take(size_ + bytes.size());
            }
            const std::size_t count = std::min(bytes.size(), room_.size() - filled_);
            try_copy(std::exchange(bytes, bytes.subspan(count)).first(count));
        }
    }

    /// `bytes` must stay as they are until they have been written.
    void refer_to(const_bytes bytes) {
        end_piece();
        pieces_.push_back(bytes);
        size_ += bytes.size();
    }

    [[nodiscard]] std::span<const_bytes> pieces() {
        end_piece();
        return pieces_;
    }

    /// Needed before the pages are reset.
    void clear() noexcept {
        pieces_.clear();
        size_ = filled_ = 0;
        room_ = {};
    }

private:
    void end_piece() {
        if (filled_ > 0) pieces_.emplace_back(room_.first(filled_));
        room_ = room_.subspan(std::exchange(filled_, 0));
    }

    std::span<std::byte> room_;
    std::size_t filled_ = 0;  // of the room, and not yet among the pieces
    std::size_t size_ = 0;
    deferred<std::vector<const_bytes>, Use> pieces_;
};

}  // namespace tidegate::detail
