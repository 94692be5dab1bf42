// How every state back end describes what one subtask saved, and picks the parts to restore from.
// docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/files/detail/label.hpp>

namespace tidegate::detail {

inline constexpr file_format state_description_format{"TGKEYDSC", 2,
                                                      "the description of keyed state"};

/// What one subtask saved. All but the handles is in its `saved_state`'s description.
struct snapshot_part {
    std::string kind;  // of back end
    checkpoint_id id = 0;
    key_group_range groups;
    std::string details;  // the back end's own
    std::vector<state_handle> handles{};
    /// Of the description. A back end raises it when earlier releases cannot read its `details`.
    std::uint16_t version = 1;

    static auto fields(auto& self) {
        return std::tie(self.kind, self.id, self.groups, self.details);
    }

    [[nodiscard]] std::string name() const {
        return "the state of checkpoint " + std::to_string(id) + " for " + to_text(groups);
    }

    template <encodable Details>
    [[nodiscard]] Details read_details() const {
        const std::string label = name();
        return decode<Details>(byte_reader(text_as_bytes(details), label));
    }

    template <class Use = on_use>
    [[nodiscard]] saved_state save() && {
        const deferred<snapshot_part, Use>& self = *this;
        const file_format format{state_description_format.magic, version, {}};
        const auto framed = frame(format, text_as_bytes(encode(self)));
        return {"keyed state", std::string(bytes_as_text(framed)), std::move(handles)};
    }
};

template <class Use = on_use>
snapshot_part read_part(saved_state saved, std::string_view kind, checkpoint_id id,
                        key_group total) {
    auto part = decode<deferred<snapshot_part, Use>>(
        unframe(state_description_format, text_as_bytes(saved.description), saved.name));
    if (part.groups.first >= part.groups.end || part.groups.end > part.groups.total) {
        raise(errc::damaged, part.name() + " is damaged: no subtask can have those groups");
    }
    const std::string checkpoint = "checkpoint " + std::to_string(id);
    if (part.kind != kind) {
        raise(errc::incompatible, checkpoint + " was saved by the " + part.kind +
                                      " state back end, and this is the " + std::string(kind) +
                                      " one; resume with " + part.kind);
    }
    if (part.groups.total != total) {
        raise(errc::incompatible, checkpoint + " has " + std::to_string(part.groups.total) +
                                      " key groups, and this job has " + std::to_string(total));
    }
    if (part.id != id) raise(errc::invalid_argument, part.name() + " is not of " + checkpoint);
    part.handles = std::move(saved.handles);
    part.version = version_in(text_as_bytes(saved.description));
    return part;
}

/// The parts that have any of `groups`, in order. Together they have each of them exactly once.
template <class Use = on_use>
deferred<std::vector<snapshot_part>, Use> parts_to_restore(std::string_view kind, checkpoint_id id,
                                                           const key_group_range& groups,
                                                           std::vector<saved_state> saved) {
    check_key_groups(1, groups.total);
    if (groups.first >= groups.end || groups.end > groups.total) {
        raise(errc::invalid_argument, "a subtask cannot have " + to_text(groups));
    }
    deferred<std::vector<snapshot_part>, Use> parts;
    for (saved_state& each : saved) {
        auto part = read_part<Use>(std::move(each), kind, id, groups.total);
        if (part.groups.overlaps(groups)) parts.push_back(std::move(part));
    }
    if (id == 0) return parts;
    std::ranges::sort(parts, {}, [](const snapshot_part& part) { return part.groups.first; });
    key_group next = parts.empty() ? groups.first : std::min(groups.first, parts[0].groups.first);
    bool joined = true;
    for (const snapshot_part& part : parts) {
        joined &= std::exchange(next, part.groups.end) == part.groups.first;
    }
    if (!joined || next < groups.end) {
        raise(errc::invalid_argument, "the saved states of checkpoint " + std::to_string(id) +
                                          " do not hold each of " + to_text(groups) +
                                          " exactly once; pass those of all its subtasks");
    }
    return parts;
}

/// Ties a file to its description, so that another whole snapshot cannot stand in for it.
inline std::uint64_t add_to_digest(std::uint64_t digest, const_bytes payload) noexcept {
    return xxh3_checksum::of({&payload, 1}, digest);
}

/// The start of the names of one snapshot's files.
inline std::string snapshot_file_stem(checkpoint_id id, const key_group_range& groups) {
    return "state-" + std::to_string(id) + "-" + std::to_string(groups.first) + "-" +
           unique_label();
}

}  // namespace tidegate::detail
