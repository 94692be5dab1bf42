// The files of a state log. A file has a *segment* of changes for each of some key groups, and then
// an index of its segments. docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/detail/state/log_changes.hpp>
#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

inline constexpr file_format memory_state_format{"TGKEYMEM", 2, "a snapshot of state in memory"};
inline constexpr std::uint32_t changes_frame = 1;
inline constexpr std::uint32_t segment_index_frame = 2;

struct log_segment {
    key_group group;
    std::uint32_t number;  // its place in the file's index
    std::uint64_t offset;
    std::uint64_t size;  // with its frames' headers
    std::uint64_t digest;
};

/// A file, and the segments in it that one log still uses.
template <class Use = on_use>
struct log_layer {
    deferred<state_handle, Use> handle{};
    /// The key groups that have belonged to one subtask with this log's since the file was written.
    key_group_range span{};
    std::uint64_t index_offset = 0;  // or 0 in version 1, which has no index
    std::uint64_t digest = 0;
    std::uint64_t span_bytes = 0;  // of the segments in `span`, used or not
    deferred<std::vector<log_segment>, Use> segments{};

    /// Null if the bytes are in the manifest.
    [[nodiscard]] const whole_file* file() const noexcept {
        return std::get_if<whole_file>(&handle);
    }
    [[nodiscard]] bool is_version_1() const noexcept { return index_offset == 0; }
};

/// A `file_writer` that gathers small writes, and makes a file only of what is too large to inline.
template <class Use = on_use>
struct spilling_writer {
    void write(std::span<const const_bytes> pieces) {
        for (const const_bytes piece : pieces) held.insert(held.end(), piece.begin(), piece.end());
        if (held.size() >= std::max<std::uint64_t>(inline_below, 1U << 18U)) spill();
    }

    void commit() {
        if (!file && held.size() < inline_below) {
            handle = inline_bytes{held};
            return;
        }
        spill();
        file->commit();
        handle = std::move(written);
    }

    void spill() {
        if (!file) file = where.files.create(written.path, {.sync = true, .stop = where.stop});
        const const_bytes piece = held;
        file->write({&piece, 1});
        written.size += held.size();
        held.clear();
    }

    const snapshot_location& where;
    std::uint64_t inline_below;
    deferred<state_handle, Use>& handle;
    deferred<std::vector<std::byte>, Use>& held;
    whole_file written;
    deferred<std::optional<any_file_writer>, Use> file{};
};

/// Writes one file. It keeps references to `where`, and to `buffer`, whose memory it reuses.
template <class Use = on_use>
class layer_writer {
public:
    layer_writer(const snapshot_location& where, std::string path, const key_group_range& groups,
                 std::uint64_t inline_below, deferred<std::vector<std::byte>, Use>& buffer)
        : layer_{.span = groups},
          file_(any_file_writer(spilling_writer<Use>{
                    where, inline_below, layer_.handle, buffer, {std::move(path)}}),
                memory_state_format) {
        buffer.clear();
    }
    layer_writer(const layer_writer&) = delete;
    layer_writer& operator=(const layer_writer&) = delete;

    /// Makes one segment of the pieces, unless they are empty. Groups come in rising order.
    void add(key_group group, std::initializer_list<const_bytes> pieces) {
        log_segment segment{group, static_cast<std::uint32_t>(layer_.segments.size()),
                            frame_header_size + layer_.span_bytes, 0, 0};
        for (const_bytes rest : pieces) {
            while (!rest.empty()) {
                const const_bytes payload = rest.first(std::min(rest.size(), most_in_a_frame));
                file_.write(changes_frame, payload);
                segment.size += frame_header_size + payload.size();
                segment.digest = add_to_digest(segment.digest, payload);
                rest = rest.subspan(payload.size());
            }
        }
        if (segment.size == 0) return;
        layer_.segments.push_back(segment);
        layer_.span_bytes += segment.size;
    }

    /// With no segment there is no layer, and no file.
    std::optional<log_layer<Use>> commit() {
        if (layer_.segments.empty()) return std::nullopt;
        byte_writer index;
        key_group next = 0;
        for (const log_segment& each : layer_.segments) {
            index.put_number(each.group - std::exchange(next, each.group + 1));
            index.put_number(each.size);
            index.put_word(each.digest);
        }
        layer_.index_offset = file_.write(segment_index_frame, index.bytes());
        layer_.digest = add_to_digest(0, index.bytes());
        file_.commit();
        return std::move(layer_);
    }

private:
    static constexpr std::size_t most_in_a_frame = std::size_t{64} << 10U;

    log_layer<Use> layer_;
    deferred<frame_writer, Use> file_;
};

/// Reads nothing ahead until it is told to. `owner` is the name for bytes that have no file.
template <class Use>
frame_reader open_layer(const log_layer<Use>& layer, const any_file_system& files,
                        const std::stop_token& stop, const std::string& owner) {
    const whole_file* file = layer.file();
    const auto* held = std::get_if<inline_bytes>(&layer.handle);
    if (!file && !held) raise(errc::damaged, owner + " is damaged: it should have whole files");
    frame_reader reader(
        file ? files.open(file->path, stop) : any_file_reader(bytes_reader{held->bytes}),
        file ? file->path : owner, memory_state_format, {}, 0);
    if ((reader.version() == 1) != layer.is_version_1()) reader.fail(0, "it is not " + owner);
    return reader;
}

/// Every segment of a file of version 2, in a job that has `total` key groups.
template <class Use>
auto read_index(frame_reader& file, const log_layer<Use>& layer, key_group total,
                const std::string& owner) {
    file.read_ahead(std::uint64_t{1} << 20U, file.size());
    const frame_view frame = file.at(layer.index_offset);
    if (frame.kind != segment_index_frame || add_to_digest(0, frame.payload) != layer.digest) {
        file.fail(0, "it is not " + owner);
    }
    deferred<std::vector<log_segment>, Use> segments;
    std::uint64_t offset = frame_header_size;
    byte_reader in = file.fields_of(frame);
    for (key_group group = 0; !in.at_end(); ++group) {
        if (group == total) in.fail("it has more key groups than the job");
        group += static_cast<key_group>(in.get_number(total - 1 - group));
        const std::uint64_t size = in.get_number(layer.index_offset - offset);
        segments.push_back({group, static_cast<std::uint32_t>(segments.size()),
                            std::exchange(offset, offset + size), size, in.get_word()});
    }
    const frame_view last = file.at(frame.end());
    if (last.kind != end_frame || last.end() != file.size()) {
        file.fail(last.offset, "it does not end after its index");
    }
    return segments;
}

/// Every segment of a file of version 1, which takes reading all of the file.
template <class Use>
auto find_segments(frame_reader& file, const log_layer<Use>& layer, const snapshot_part& part) {
    file.read_ahead(std::uint64_t{1} << 20U, file.size());
    deferred<std::vector<log_segment>, Use> segments;
    std::uint64_t digest = 0;
    while (const auto frame = file.next()) {
        if (frame->kind != changes_frame) file.fail(frame->offset, "the frame is of no known kind");
        digest = add_to_digest(digest, frame->payload);
        byte_reader in = file.fields_of(*frame);
        const auto group = static_cast<key_group>(in.get_number(part.groups.total - 1));
        if (!part.groups.contains(group)) in.fail("it has another subtask's key group");
        if (segments.empty() || segments.back().group < group) {
            segments.push_back({group, 0, frame->offset, 0, 0});
        }
        log_segment& segment = segments.back();
        if (segment.group != group) in.fail("its key groups are out of order");
        segment.size = frame->end() - segment.offset;
        segment.digest = add_to_digest(segment.digest, frame->payload);
    }
    if (digest != layer.digest) file.fail(0, "it is not " + part.name());
    return segments;
}

/// Appends the segment's changes to `out`.
template <class = on_use>
void read_segment(frame_reader& file, const log_segment& segment, byte_writer& out) {
    const std::uint64_t end = segment.offset + segment.size;
    std::uint64_t digest = 0;
    std::uint64_t offset = segment.offset;
    while (offset < end) {
        const frame_view frame = file.at(offset);
        digest = add_to_digest(digest, frame.payload);
        offset = frame.end();
        if (file.version() != 1) {
            out.put_encoded(bytes_as_text(frame.payload));
            continue;
        }
        byte_reader in = file.fields_of(frame);
        in.get_number();
        while (!in.at_end()) put_change(out, {in.get_string(), in.get_string()});
    }
    if (offset != end || digest != segment.digest) {
        file.fail(segment.offset, "it is not the file that the checkpoint saved");
    }
}

}  // namespace tidegate::detail
