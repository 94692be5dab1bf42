// Joins a channel's small buffers on the thread that adds them.
//
// They have to be copied before they are written in any case. Done here, the copy runs beside the
// I/O and not in line with it, and hundreds of buffers cross to the dispatcher as one request.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

#include <tidegate/core/buffer.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/spin_lock.hpp>

namespace tidegate::detail {

/// A run is the bytes of consecutive small buffers. One thread at a time may call a packer. The
/// buffers that it makes may be released on any thread, and must not outlive the packer.
template <class = on_use>
class writer_packer {
public:
    static constexpr bool is_small(std::size_t size) noexcept { return size > 0 && size < 2048; }

    [[nodiscard]] bool fits(std::size_t size) const noexcept {
        return size <= static_cast<std::size_t>(end_ - next_);
    }

    /// For bytes that fit.
    void append(const_bytes bytes) noexcept {
        std::memcpy(std::exchange(next_, next_ + bytes.size()), bytes.data(), bytes.size());
    }

    [[nodiscard]] bool has_run() const noexcept { return next_ != run_; }

    /// What has been appended since the last call.
    buffer take_run() noexcept {
        current_->runs.fetch_add(1, std::memory_order_relaxed);
        return {const_bytes(std::exchange(run_, next_), next_), *current_};
    }

    /// For when there is no run. Returns false if every block is in use.
    bool take_free_block() {
        for (std::unique_ptr<block>& each : blocks_) {
            if (!each) each = std::make_unique_for_overwrite<block>();
            // Acquire pairs with release(): the dispatcher has finished reading the block.
            if (each->runs.load(std::memory_order_acquire) != 0) continue;
            current_ = each.get();
            run_ = next_ = each->bytes.data();
            end_ = run_ + each->bytes.size();
            return true;
        }
        return false;
    }

private:
    struct block {
        void release(const_bytes /*run*/) noexcept { runs.fetch_sub(1, std::memory_order_release); }

        alignas(cache_gap) std::array<std::byte, std::size_t{32} << 10U> bytes;
        std::atomic<unsigned> runs{0};  // that are out as buffers
    };

    std::byte* run_ = nullptr;
    std::byte* next_ = nullptr;
    std::byte* end_ = nullptr;
    block* current_ = nullptr;
    std::array<std::unique_ptr<block>, 8> blocks_;  // made when first needed
};

}  // namespace tidegate::detail
