// Handles as bytes, to keep them in a checkpoint's metadata and to read them back after a restart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/channel/channel_format.hpp>
#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/files/frame_reader.hpp>
#include <tidegate/files/frame_writer.hpp>

namespace tidegate {

/// A state in two parts, for a store that keeps track of paths itself.
struct described_channel_state {
    std::string description;            ///< Has no path in it. Inline data is here.
    std::vector<state_handle> handles;  ///< The shared file as a `whole_file`, or nothing.
};

namespace detail {

inline void put_handles(const std::vector<channel_handle>& handles, byte_writer& out) {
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

inline void get_extents(byte_reader& in, std::uint64_t file_size, channel_handle& handle) {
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
inline std::vector<channel_handle> get_handles(byte_reader& in, std::uint64_t file_size) {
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

inline std::string describe_channel_state(const channel_state_parts& state, bool with_path) {
    byte_writer out;
    out.put_number(state.checkpoint);
    out.put_number(state.file ? state.file->where().size : 0);
    if (const shared_file* file = state.file.get()) {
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

}  // namespace detail

/// The bytes that `channel_state_registry::load` takes. Throws `errc::no_state` after `discard()`.
inline std::string store_channel_state(const channel_state& state) {
    return detail::describe_channel_state(state.parts(), true);
}

/// The parts that `channel_state_registry::join` takes. Throws `errc::no_state` after `discard()`.
inline described_channel_state split_channel_state(const channel_state& state) {
    described_channel_state parts{detail::describe_channel_state(state.parts(), false), {}};
    if (auto file = state.file()) parts.handles.emplace_back(std::move(*file));
    return parts;
}

/// Reads stored states back, and registers each shared file once.
///
/// A stored state knows how many shared its file. The file is removed when that many states from
/// one registry have been discarded, so reading back only some of them never costs the rest their
/// data. States may outlive the registry.
///
/// Thread safety: one thread at a time. It does no I/O.
class channel_state_registry {
public:
    /// `files` is where the states' paths lead.
    explicit channel_state_registry(any_file_system files) : files_(std::move(files)) {}

    /// Throws `errc::damaged` or `newer_format`, with `name` and the offset.
    channel_state load(std::string_view stored, std::string_view name = "a stored channel_state") {
        return join(stored, {}, name);
    }

    /// The file may have moved: `handles` says where it is now. Also throws `errc::incompatible`,
    /// if they do not fit the description.
    channel_state join(std::string_view description, std::span<const state_handle> handles,
                       std::string_view name = "a stored channel_state") {
        byte_reader in = detail::unframe(detail::channel_handles_format,
                                         detail::text_as_bytes(description), name);
        detail::channel_state_parts state{.checkpoint = in.get_number()};
        whole_file file{.path = {}, .size = in.get_number()};
        std::uint64_t label = 0;
        std::uint64_t shares = 0;
        if (file.size > 0) {
            if (file.size < detail::channel_data_start) in.fail("its file is too small to be one");
            file.path = in.get_string();
            label = in.get_word();
            shares = in.get_number();
            state.member = in.get_number();
            if (shares == 0) in.fail("nobody has a share of its file");
        }
        state.inputs = detail::get_handles(in, file.size);
        state.outputs = detail::get_handles(in, file.size);
        in.expect_end();
        locate(file, handles, name);
        if (file.size > 0) state.file = share(file, label, shares);
        return channel_state(std::move(state));
    }

private:
    static void locate(whole_file& file, std::span<const state_handle> handles,
                       std::string_view name) {
        if (handles.empty() && (file.size == 0 || !file.path.empty())) return;
        const auto* given = handles.size() == 1 ? std::get_if<whole_file>(handles.data()) : nullptr;
        if (given == nullptr || file.size == 0 || given->size != file.size) {
            detail::raise(
                errc::incompatible,
                "'" + std::string(name) + "' must be joined with " +
                    (file.size == 0 ? "no handle"
                                    : "one whole_file of " + std::to_string(file.size) + " bytes") +
                    ", as split_channel_state() gave it");
        }
        file.path = given->path;
    }

    std::shared_ptr<detail::shared_file> share(const whole_file& file, std::uint64_t label,
                                               std::uint64_t shares) {
        auto& known = known_[{file.path, label}];
        if (!known) known = std::make_shared<detail::shared_file>(files_, file, label, shares);
        known->expect_shares(shares);
        return known;
    }

    any_file_system files_;
    std::map<std::pair<std::string, std::uint64_t>, std::shared_ptr<detail::shared_file>> known_;
};

}  // namespace tidegate
