// Reads some channels' frames from one channel-state file, in one pass from its start to its end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/channel_format.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/reader.hpp>

namespace tidegate::detail {

struct wanted_channel {
    const channel_handle* handle;
    std::function<void(const_bytes)> take;
};

/// Throws unless the file is the one that the handles were made for, at its full length.
template <class Use>
void check_identity(frame_reader& frames, const shared_file<Use>& file) {
    const std::uint64_t written = file.where().size;
    if (frames.size() != written) {
        frames.fail(std::min(frames.size(), written),
                    std::string(frames.size() < written ? "it is cut short" : "it has grown") +
                        ": it had " + std::to_string(written) + " bytes, and has " +
                        std::to_string(frames.size()));
    }
    const frame_view label = frames.at(frame_header_size);
    if (label.kind != label_frame || frames.fields_of(label).get_word() != file.label()) {
        frames.fail(label.offset, "it is not the file that these handles were made for");
    }
}

/// Returns how many bytes of data there were.
template <class = on_use>
std::uint64_t read_extent(frame_reader& frames, channel_extent extent,
                          const wanted_channel& channel) {
    const std::uint64_t end = extent.offset + extent.size;
    std::uint64_t size = 0;
    for (std::uint64_t offset = extent.offset; offset < end;) {
        const frame_view frame = frames.at(offset);
        if (frame.kind != channel.handle->frame_kind || frame.end() > end) {
            frames.fail(offset, "the frame is not the one that a handle expects");
        }
        channel.take(frame.payload);
        size += frame.payload.size();
        offset = frame.end();
    }
    return size;
}

/// With `whole`, the frames between the wanted ones are checked too.
template <class Use>
void read_extents(const shared_file<Use>& file, const std::vector<wanted_channel>& channels,
                  bool whole, const any_checksum& checksum, const std::stop_token& stop) {
    struct wanted_extent {
        channel_extent extent;
        std::size_t channel;
    };
    std::vector<wanted_extent> extents;
    std::uint64_t wanted = 0;
    for (std::size_t i = 0; i < channels.size(); ++i) {
        wanted += channels[i].handle->size;
        for (const channel_extent each : channels[i].handle->extents) extents.push_back({each, i});
    }
    if (extents.empty()) return;
    std::ranges::sort(extents, {}, [](const auto& each) { return each.extent.offset; });

    // Where most of the file is other subtasks', reading far ahead would mostly read theirs.
    const auto& [path, size] = file.where();
    const bool sparse = !whole && wanted < size / 2;
    const std::uint64_t ahead = sparse ? wanted / extents.size() + 4096 : max_channel_frame;
    frame_reader frames(file.files().open(path, stop), path, channel_file_format, checksum,
                        std::min<std::uint64_t>(ahead, max_channel_frame));
    check_identity(frames, file);

    std::uint64_t checked = channel_data_start;
    const auto check_up_to = [&](std::uint64_t offset) {
        while (whole && checked < offset) checked = frames.at(checked).end();
    };
    std::vector<std::uint64_t> sizes(channels.size());
    for (const auto& [extent, index] : extents) {
        check_up_to(extent.offset);
        sizes[index] += read_extent(frames, extent, channels[index]);
        checked = extent.offset + extent.size;
    }
    const std::uint64_t last = size - frame_header_size;
    check_up_to(last);
    if (frames.at(last).kind != end_frame) frames.fail(last, "its end frame is missing");
    for (std::size_t i = 0; i < channels.size(); ++i) {
        if (sizes[i] == channels[i].handle->size) continue;
        frames.fail(channels[i].handle->extents.front().offset,
                    "a channel has " + std::to_string(sizes[i]) + " bytes, and its handle says " +
                        std::to_string(channels[i].handle->size));
    }
}

}  // namespace tidegate::detail
