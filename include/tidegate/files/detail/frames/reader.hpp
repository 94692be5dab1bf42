// Reads a framed file, and checks each part of it before using that part.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/byte_stream.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/files/detail/frames/layout.hpp>

namespace tidegate::detail {

inline bool same_bytes(const_bytes one, const_bytes other) noexcept {
    return bytes_as_text(one) == bytes_as_text(other);
}

/// A `file_reader` over bytes that outlive it.
struct bytes_reader {
    const_bytes bytes;

    [[nodiscard]] std::uint64_t size() const noexcept { return bytes.size(); }

    [[nodiscard]] std::size_t read(std::uint64_t offset, std::span<std::byte> into) const noexcept {
        const const_bytes rest = bytes.subspan(std::min<std::uint64_t>(offset, bytes.size()));
        const std::size_t count = std::min(rest.size(), into.size());
        std::copy_n(rest.begin(), count, into.begin());
        return count;
    }
};

/// A file names a later version, but its header has the checksum of a known one.
class altered_version final : public error {
public:
    using error::error;
};

/// Valid until its reader's next call.
struct frame_view {
    std::uint32_t kind;
    std::uint64_t offset;  // of its header
    const_bytes payload;

    [[nodiscard]] std::uint64_t end() const noexcept {
        return offset + frame_header_size + payload.size();
    }
};

/// Failures are `errc::damaged`, `newer_format`, or `incompatible` for another checksum, and give
/// the name and the offset. It holds one frame or one read-ahead, and never more than the file.
class frame_reader {
public:
    /// Checks the header. A read takes at least `read_ahead` bytes, to spare a store small ones.
    frame_reader(any_file_reader file, std::string name, const file_format& format,
                 any_checksum checksum = {}, std::size_t read_ahead = std::size_t{1} << 20U)
        : file_(std::move(file)),
          name_(std::move(name)),
          checksum_(checksum),
          read_ahead_(read_ahead) {
        check_header(format);
    }

    [[nodiscard]] std::uint16_t version() const noexcept { return version_; }
    [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
    [[nodiscard]] const std::string& name() const noexcept { return name_; }

    /// From now on a read takes `bytes` or more, but none past `end` that it does not need.
    void read_ahead(std::uint64_t bytes, std::uint64_t end) noexcept {
        read_ahead_ = bytes;
        read_ahead_end_ = std::min(end, size_);
    }

    frame_view at(std::uint64_t offset) {
        const auto size_and_kind =
            load_little_endian<std::uint64_t>(load(offset, frame_header_size).data());
        const const_bytes whole = load(offset, frame_header_size + (size_and_kind & UINT32_MAX));
        const frame_view frame{static_cast<std::uint32_t>(size_and_kind >> 32U), offset,
                               whole.subspan(frame_header_size)};
        if (!same_bytes(whole.first(frame_header_size),
                        make_frame_header(offset, frame.kind, {&frame.payload, 1}, checksum_))) {
            fail(offset, "the frame does not match its checksum");
        }
        return frame;
    }

    /// The frames in order. There is none at the end frame, which must be the last thing there.
    std::optional<frame_view> next() {
        const frame_view frame = at(next_);
        if (frame.kind != end_frame) {
            next_ = frame.end();
            return frame;
        }
        if (frame.end() != size_) fail(frame.end(), "bytes follow the end frame");
        return std::nullopt;
    }

    [[nodiscard]] byte_reader fields_of(const frame_view& frame) const noexcept {
        return byte_reader(frame.payload, name_, frame.offset + frame_header_size);
    }

    [[noreturn]] void fail(std::uint64_t offset, std::string_view cause) const {
        raise_damaged(name_, offset, cause);
    }

private:
    void check_header(const file_format& format) {
        const const_bytes header = load(0, frame_header_size);
        if (bytes_as_text(header.first(8)) != format.magic) {
            fail(0, "it does not start as " + std::string(format.name) + " does");
        }
        version_ = load_little_endian<std::uint16_t>(&header[8]);
        const auto checksum = load_little_endian<std::uint16_t>(&header[10]);
        // Before the header's check, which a later version is free to change.
        if (version_ > format.version) refuse_version(format, header, checksum);
        if (!same_bytes(header, make_file_header(format.magic, version_, checksum))) {
            fail(8, "the header does not match its checksum");
        }
        if (checksum != checksum_.number()) {
            raise(errc::incompatible, "'" + name_ + "' names checksum " + std::to_string(checksum) +
                                          " at offset 10, and this reader was given checksum " +
                                          std::to_string(checksum_.number()));
        }
    }

    [[noreturn]] void refuse_version(const file_format& format, const_bytes header,
                                     std::uint16_t checksum) const {
        const std::string text = "'" + name_ + "' has version " + std::to_string(version_) +
                                 " at offset 8, and this release reads up to " +
                                 std::to_string(format.version);
        for (std::uint16_t known = format.version; known > 0; --known) {
            const frame_header intact = make_file_header(format.magic, known, checksum);
            if (same_bytes(header.last(4), const_bytes(intact).last(4))) {
                throw altered_version(errc::newer_format,
                                      text + "; its header's checksum suggests damage");
            }
        }
        raise(errc::newer_format, text + "; use a newer one");
    }

    const_bytes load(std::uint64_t offset, std::uint64_t count) {
        if (offset > size_ || count > size_ - offset) {
            fail(offset, "it is cut short: " + std::to_string(count) +
                             " more bytes should be there, and it ends at byte " +
                             std::to_string(size_));
        }
        if (offset < window_start_ || offset + count > window_start_ + window_size_) {
            const std::uint64_t ahead = read_ahead_end_ - std::min(offset, read_ahead_end_);
            const std::size_t wanted = std::max(count, std::min(read_ahead_, ahead));
            start_window(offset, wanted);
            window_size_ += file_.read(offset + window_size_,
                                       std::span(window_).first(wanted).subspan(window_size_));
            if (window_size_ < count) fail(offset + window_size_, "it is cut short");
        }
        return const_bytes(window_).subspan(offset - window_start_, count);
    }

    /// Keeps what has been read from `offset` on, or every large frame would be fetched twice.
    void start_window(std::uint64_t offset, std::size_t room) {
        const_bytes kept;
        if (offset >= window_start_ && offset - window_start_ < window_size_) {
            kept = const_bytes(window_).first(window_size_).subspan(offset - window_start_);
        }
        std::vector<std::byte> old;
        if (room > window_.size()) old = std::exchange(window_, std::vector<std::byte>(room));
        if (!kept.empty()) std::memmove(window_.data(), kept.data(), kept.size());
        window_start_ = offset;
        window_size_ = kept.size();
    }

    any_file_reader file_;
    std::string name_;
    any_checksum checksum_;
    std::uint64_t read_ahead_;
    std::uint64_t size_ = file_.size();
    std::uint64_t read_ahead_end_ = size_;
    std::uint16_t version_ = 0;
    std::uint64_t next_ = frame_header_size;
    std::vector<std::byte> window_;
    std::uint64_t window_start_ = 0;
    std::size_t window_size_ = 0;
};

/// The fields of a file that `frame` made. They are views of `file` and `name`.
inline byte_reader unframe(const file_format& format, const_bytes file, std::string_view name,
                           const any_checksum& checksum = {}) {
    frame_reader reader(any_file_reader(bytes_reader{file}), std::string(name), format, checksum);
    const std::optional<frame_view> only = reader.next();
    if (!only || only->kind != only_frame) reader.fail(frame_header_size, "its frame is missing");
    if (reader.next()) reader.fail(only->end(), "it has a frame too many");
    constexpr std::size_t start = 2 * frame_header_size;
    return byte_reader(file.subspan(start, only->payload.size()), name, start);
}

}  // namespace tidegate::detail
