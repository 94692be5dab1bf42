// Writes a framed file, or the same bytes into memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/frames/layout.hpp>

namespace tidegate::detail {

/// Each frame is one write. The file appears at `commit()`, or never.
class frame_writer {
public:
    frame_writer(any_file_writer file, const file_format& format, any_checksum checksum = {})
        : file_(std::move(file)),
          checksum_(checksum),
          file_header_(make_file_header(format, checksum)) {}

    /// Returns the frame's offset.
    std::uint64_t write(std::uint32_t kind, const_bytes payload) {
        const frame_header header = make_frame_header(size_, kind, {&payload, 1}, checksum_);
        const std::array<const_bytes, 3> pieces{file_header_, header, payload};
        file_.write(std::span(pieces).subspan(size_ == frame_header_size ? 0 : 1));
        return std::exchange(size_, size_ + header.size() + payload.size());
    }

    /// Returns the file's size.
    std::uint64_t commit() {
        write(end_frame, {});
        file_.commit();
        return size_;
    }

private:
    any_file_writer file_;
    any_checksum checksum_;
    frame_header file_header_;
    std::uint64_t size_ = frame_header_size;
};

/// A whole file with one frame, which `unframe` reads.
inline std::vector<std::byte> frame(const file_format& format, const_bytes payload,
                                    const any_checksum& checksum = {}) {
    std::vector<std::byte> file(3 * frame_header_size + payload.size());
    std::size_t size = 0;
    const auto append = [&](const_bytes part) {
        std::copy_n(part.data(), part.size(),
                    file.data() + std::exchange(size, size + part.size()));
    };
    append(make_file_header(format, checksum));
    append(make_frame_header(size, only_frame, {&payload, 1}, checksum));
    append(payload);
    append(make_frame_header(size, end_frame, {}, checksum));
    return file;
}

}  // namespace tidegate::detail
