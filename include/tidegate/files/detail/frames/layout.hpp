// The framing that every stored format shares: a header, frames, and an empty frame at the end.
// docs/formats.md gives the layout.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include <tidegate/core/bytes.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/checksum.hpp>

namespace tidegate::detail {

struct file_format {
    std::string_view magic;  // eight bytes
    std::uint16_t version;   // the newest, which is the one written
    std::string_view name;   // for messages: "a channel-state file"
};

/// The file's header and each frame's are the same size.
inline constexpr std::size_t frame_header_size = 16;
using frame_header = std::array<std::byte, frame_header_size>;

inline constexpr std::uint64_t max_frame_size = UINT32_MAX;

/// Each format gives its own meaning to the other kinds.
inline constexpr std::uint32_t end_frame = 0;

/// The kind of the frame in a file that has only one.
inline constexpr std::uint32_t only_frame = 1;

/// The header's own check is always XXH3, as it guards the field that names the checksum.
inline frame_header make_file_header(std::string_view magic, std::uint16_t version,
                                     std::uint16_t checksum) {
    frame_header header{};
    std::memcpy(header.data(), magic.data(), 8);
    store_little_endian(&header[8], version);
    store_little_endian(&header[10], checksum);
    store_little_endian(&header[12], static_cast<std::uint32_t>(XXH3_64bits(header.data(), 12)));
    return header;
}

inline frame_header make_file_header(const file_format& format, const any_checksum& checksum) {
    return make_file_header(format.magic, format.version, checksum.number());
}

/// The format's version, from a file whose header is whole.
inline std::uint16_t version_in(const_bytes file) noexcept {
    return load_little_endian<std::uint16_t>(&file[8]);
}

/// For a frame that starts at `offset`. That is in its checksum, so frames cannot change places.
inline frame_header make_frame_header(std::uint64_t offset, std::uint32_t kind,
                                      std::span<const const_bytes> payload,
                                      const any_checksum& checksum) {
    std::uint64_t size = 0;
    for (const const_bytes piece : payload) size += piece.size();
    if (size > max_frame_size) {
        raise(errc::invalid_argument,
              "a stored item must be under 4 GiB, and this has " + std::to_string(size) + " bytes");
    }
    const std::uint64_t size_and_kind = size | std::uint64_t{kind} << 32U;
    frame_header header;
    store_little_endian(header.data(), size_and_kind);
    store_little_endian(&header[8], checksum(payload, size_and_kind ^ offset));
    return header;
}

}  // namespace tidegate::detail
