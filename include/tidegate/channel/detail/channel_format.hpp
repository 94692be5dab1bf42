// The two stored formats of channel state. docs/formats.md gives their layouts.
#pragma once

#include <cstddef>
#include <cstdint>

#include <tidegate/files/detail/frames/layout.hpp>

namespace tidegate::detail {

inline constexpr file_format channel_file_format{"TGCHANNL", 1, "a channel-state file"};
inline constexpr file_format channel_handles_format{"TGCHHNDL", 1, "a stored channel_state"};

/// The first frame holds the file's label. Every later kind stands for one channel.
inline constexpr std::uint32_t label_frame = 1;
inline constexpr std::uint32_t first_channel_frame = 2;

inline constexpr std::size_t label_size = sizeof(std::uint64_t);
inline constexpr std::uint64_t channel_data_start = 2 * frame_header_size + label_size;

/// A reader holds a whole frame, so longer runs are cut.
inline constexpr std::size_t max_channel_frame = std::size_t{1} << 20U;

}  // namespace tidegate::detail
