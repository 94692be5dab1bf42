// A `channel_state` must outlive its process to be of use. These functions turn it into bytes for a
// checkpoint's metadata, and a registry reads it back after a restart.
//
//     const std::string stored = tidegate::store_channel_state(state);
//     tidegate::channel_state_registry registry{files};
//     const tidegate::channel_state again = registry.load(stored);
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

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/channel_format.hpp>
#include <tidegate/channel/detail/handle_format.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/reader.hpp>

namespace tidegate {

/// A state in two parts, for a store that keeps track of paths itself.
struct described_channel_state {
    std::string description;            ///< Has no path in it. Inline data is here.
    std::vector<state_handle> handles;  ///< The shared file as a `whole_file`, or nothing.
};

/// The bytes that `channel_state_registry::load` takes. Throws `errc::no_state` after `discard()`.
template <class = detail::on_use>
std::string store_channel_state(const channel_state& state) {
    return detail::describe_channel_state(state.parts(), true);
}

/// The parts that `channel_state_registry::join` takes. Throws `errc::no_state` after `discard()`.
template <class = detail::on_use>
described_channel_state split_channel_state(const channel_state& state) {
    described_channel_state parts{detail::describe_channel_state(state.parts(), false), {}};
    if (auto file = state.file()) parts.handles.emplace_back(std::move(*file));
    return parts;
}

/// Reads stored states back, and registers each shared file once.
///
/// A stored state knows how many shared its file. The file is removed when that many states from
/// one registry have been discarded, so reading back only some of them never costs the rest their
/// data. States may outlive the registry, which forgets a file some time after its removal.
///
/// Thread safety: one thread at a time. It does no I/O.
class channel_state_registry {
public:
    /// `files` is where the states' paths lead.
    template <class = detail::on_use>
    explicit channel_state_registry(any_file_system files) : files_(std::move(files)) {}

    /// Throws `errc::damaged` or `newer_format`, with `name` and the offset.
    template <class = detail::on_use>
    channel_state load(std::string_view stored, std::string_view name = "a stored channel_state") {
        return join(stored, {}, name);
    }

    /// The file may have moved: `handles` says where it is now. Also throws `errc::incompatible`,
    /// if they do not fit the description.
    template <class = detail::on_use>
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
    template <class = detail::on_use>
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

    template <class = detail::on_use>
    std::shared_ptr<detail::shared_file<>> share(const whole_file& file, std::uint64_t label,
                                                 std::uint64_t shares) {
        if (known_.size() >= forget_at_) forget_removed_files();
        auto& known = known_[{file.path, label}];
        if (!known) known = std::make_shared<detail::shared_file<>>(files_, file, label, shares);
        known->expect_shares(shares);
        return known;
    }

    /// Runs when `known_` has doubled, so that the cost for each entry is constant.
    template <class = detail::on_use>
    void forget_removed_files() {
        std::erase_if(known_, [](const auto& entry) {
            return entry.second.use_count() == 1 && entry.second->shares_left() == 0;
        });
        forget_at_ = 2 * known_.size();
    }

    any_file_system files_;
    std::size_t forget_at_ = 0;
    std::map<std::pair<std::string, std::uint64_t>, std::shared_ptr<detail::shared_file<>>> known_;
};

}  // namespace tidegate
