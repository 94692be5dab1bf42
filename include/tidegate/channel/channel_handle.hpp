// To restore the data that was in flight on a subtask's channels, one must know where each
// channel's data was saved. A `channel_state` has a handle for each channel that had any.
//
//     const tidegate::channel_state state = std::move(saving).get();  // from a writer's start()
//     for (const tidegate::channel_handle& handle : state.inputs()) {
//         std::cout << handle.channel.index << " had " << handle.size << " bytes\n";
//     }
//     state.discard();  // once the checkpoint is no longer needed
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <tidegate/channel/detail/shared_file.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/state_handle.hpp>

namespace tidegate {

enum class channel_side : std::uint8_t { input, output };

/// Names a channel within one side of one subtask. The numbers are the user's own.
struct channel_id {
    std::uint32_t gate = 0;   ///< The input gate, or the output partition.
    std::uint32_t index = 0;  ///< The channel of that gate, or the subpartition.

    friend auto operator<=>(const channel_id&, const channel_id&) = default;
};

/// A run of one channel's frames in a file, with their headers.
struct channel_extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;

    friend bool operator==(const channel_extent&, const channel_extent&) = default;
};

/// One channel's saved data: a stream of bytes that does not remember where its buffers ended.
struct channel_handle {
    channel_id channel{};
    std::uint64_t size = 0;                 ///< Of this channel's data alone, and never 0.
    std::vector<std::byte> bytes{};         ///< The data, if it stayed inline.
    std::vector<channel_extent> extents{};  ///< Otherwise where it is in the file, ascending.
    std::uint32_t frame_kind = 0;           ///< What marks the frames there as this channel's.

    friend bool operator==(const channel_handle&, const channel_handle&) = default;
};

namespace detail {

struct channel_state_parts {
    checkpoint_id checkpoint = 0;
    std::vector<channel_handle> inputs{};
    std::vector<channel_handle> outputs{};
    std::shared_ptr<shared_file<>> file{};  // null if no handle has extents
    std::uint64_t member = 0;               // whose share of the file this is

    std::vector<channel_handle>& handles(channel_side side) noexcept {
        return side == channel_side::input ? inputs : outputs;
    }
};

}  // namespace detail

/// What one subtask saved in one checkpoint: a handle for each channel that had data.
///
/// Lifetime: destruction deletes nothing. The file, which other subtasks may share, is removed once
/// each of them has called `discard()`. Copies stand for the same share of it.
/// Thread safety: const calls from any thread.
class channel_state {
public:
    channel_state() = default;
    explicit channel_state(detail::channel_state_parts parts) noexcept : parts_(std::move(parts)) {}

    [[nodiscard]] checkpoint_id checkpoint() const noexcept { return parts_.checkpoint; }

    /// Sorted by channel.
    [[nodiscard]] const std::vector<channel_handle>& inputs() const noexcept {
        return parts_.inputs;
    }
    [[nodiscard]] const std::vector<channel_handle>& outputs() const noexcept {
        return parts_.outputs;
    }
    [[nodiscard]] const std::vector<channel_handle>& handles(channel_side side) const noexcept {
        return side == channel_side::input ? inputs() : outputs();
    }

    [[nodiscard]] bool empty() const noexcept { return inputs().empty() && outputs().empty(); }

    /// The bytes of this subtask's own data.
    [[nodiscard]] std::uint64_t size() const noexcept {
        std::uint64_t total = 0;
        for (const channel_handle& handle : inputs()) total += handle.size;
        for (const channel_handle& handle : outputs()) total += handle.size;
        return total;
    }

    /// The whole shared file. There is none if the state is empty or inline.
    template <class = detail::on_use>
    [[nodiscard]] std::optional<whole_file> file() const {
        if (!parts_.file) return std::nullopt;
        return parts_.file->where();
    }

    /// Gives up this subtask's share of the file. The last one blocks to remove it, and throws if
    /// that fails. It may be called again.
    template <class = detail::on_use>
    void discard() const {
        if (parts_.file) parts_.file->discard(parts_.member);
    }

    /// Not for users.
    [[nodiscard]] const detail::channel_state_parts& parts() const noexcept { return parts_; }

private:
    detail::channel_state_parts parts_;
};

}  // namespace tidegate
