// Writes and reads the handles of a `channel_state`. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/channel_format.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/detail/codec/numbers.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/writer.hpp>

namespace tidegate::detail {

template <class = on_use>
void put_handles(const std::vector<channel_handle>& handles, byte_writer& out) {
    out.put_number(handles.size());
    for (const channel_handle& handle : handles) {
        out.put_number(handle.channel.gate);
        out.put_number(handle.channel.index);
        if (handle.extents.empty()) {
            out.put_string(bytes_as_text(handle.bytes));
            continue;
        }
        out.put_number(handle.size);
        out.put_number(handle.frame_kind);
        out.put_number(handle.extents.size());
        std::uint64_t end = channel_data_start;
        for (const auto [offset, size] : handle.extents) {
            out.put_number(offset - std::exchange(end, offset + size));
            out.put_number(size);
        }
    }
}

template <class = on_use>
void get_extents(byte_reader& in, std::uint64_t file_size, channel_handle& handle) {
    handle.size = in.get_number(file_size);
    handle.frame_kind = codec<std::uint32_t>::decode(in);
    std::uint64_t end = channel_data_start;
    for (std::size_t left = in.get_count(); left > 0; --left) {
        const std::uint64_t offset = end + in.get_number(file_size - end);
        end = offset + in.get_number(file_size - offset);
        handle.extents.push_back({offset, end - offset});
    }
    if (handle.extents.empty()) in.fail("a channel has no extent");
}

/// `file_size` is 0 for inline state.
template <class = on_use>
std::vector<channel_handle> get_handles(byte_reader& in, std::uint64_t file_size) {
    std::vector<channel_handle> handles;
    for (std::size_t left = in.get_count(); left > 0; --left) {
        channel_handle handle;
        handle.channel = {codec<std::uint32_t>::decode(in), codec<std::uint32_t>::decode(in)};
        if (!handles.empty() && handles.back().channel >= handle.channel) {
            in.fail("a channel is out of order, or has two handles");
        }
        if (file_size > 0) {
            get_extents(in, file_size, handle);
        } else {
            const const_bytes bytes = text_as_bytes(in.get_string());
            handle.bytes.assign(bytes.begin(), bytes.end());
            handle.size = bytes.size();
        }
        if (handle.size == 0) in.fail("a channel has no data");
        handles.push_back(std::move(handle));
    }
    return handles;
}

template <class = on_use>
std::string describe_channel_state(const channel_state_parts& state, bool with_path) {
    byte_writer out;
    out.put_number(state.checkpoint);
    out.put_number(state.file ? state.file->where().size : 0);
    if (const shared_file<>* file = state.file.get()) {
        // Read back, it would be taken for one of the shares that are left.
        const std::uint64_t shares = file->shares_left();
        if (!file->is_held_by(state.member)) {
            raise(errc::no_state, "this state's share of '" + file->where().path +
                                      "' has been discarded, so it cannot be stored");
        }
        out.put_string(with_path ? std::string_view(file->where().path) : "");
        out.put_word(file->label());
        out.put_number(shares);
        out.put_number(state.member);
    }
    put_handles(state.inputs, out);
    put_handles(state.outputs, out);
    return std::string(bytes_as_text(frame(channel_handles_format, out.bytes())));
}

}  // namespace tidegate::detail
