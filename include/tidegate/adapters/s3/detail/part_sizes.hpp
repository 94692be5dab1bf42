// How large to make the parts of an upload, within S3's limits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tidegate::detail::s3 {

inline constexpr std::uint64_t smallest_part = std::uint64_t{5} << 20U;
inline constexpr std::uint64_t largest_part = std::uint64_t{5} << 30U;  // or single PUT or copy
inline constexpr std::size_t most_parts = 10'000;

constexpr std::uint64_t parts_in(std::uint64_t size, std::uint64_t part_size) noexcept {
    return size / part_size + (size % part_size == 0 ? 0 : 1);
}

/// For an object whose size is known.
constexpr std::uint64_t part_size_for(std::uint64_t size, std::uint64_t preferred) noexcept {
    return std::clamp(std::max(preferred, parts_in(size, most_parts)), smallest_part, largest_part);
}

/// The most of a stream that is held in memory.
inline constexpr std::uint64_t stream_buffer_size = std::uint64_t{6} << 20U;

/// For a stream, whose end is unknown: the first half of the parts fit in memory, and then they
/// double every 500, which reaches about 5 TiB.
constexpr std::uint64_t stream_part_size(std::size_t index, std::uint64_t preferred) noexcept {
    const std::uint64_t first = std::clamp(preferred, smallest_part, stream_buffer_size);
    if (index < most_parts / 2) return first;
    return std::min(first << (1 + (index - most_parts / 2) / 500), largest_part);
}

}  // namespace tidegate::detail::s3
