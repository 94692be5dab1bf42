// The file in which the memory back end saves its key groups. docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/detail/state/group_table.hpp>
#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/files/path.hpp>

namespace tidegate::detail {

inline constexpr file_format memory_state_format{"TGKEYMEM", 1, "a snapshot of state in memory"};
inline constexpr std::uint32_t entries_frame = 1;

/// A `file_writer` that gathers small writes, and makes a file only of what is too large to inline.
template <class Use = on_use>
struct spilling_writer {
    void write(std::span<const const_bytes> pieces) {
        for (const const_bytes piece : pieces) held.insert(held.end(), piece.begin(), piece.end());
        if (held.size() >= std::max<std::uint64_t>(inline_below, 1U << 18U)) spill();
    }

    void commit() {
        if (!file && held.size() < inline_below) {
            handle = inline_bytes{std::move(held)};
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
    whole_file written;
    deferred<std::vector<std::byte>, Use> held{};
    deferred<std::optional<any_file_writer>, Use> file{};
};

/// Releases each block as soon as it is written, so that a later change to it needs no copy.
template <class Use = on_use>
saved_state write_memory_snapshot(deferred<snapshot_part, Use> part,
                                  deferred<std::deque<frozen_block>, Use> blocks,
                                  const snapshot_location& where, std::uint64_t inline_below) {
    const std::string path = join_path(where.directory, snapshot_file_stem(part.id, part.groups));
    frame_writer file(any_file_writer(spilling_writer<Use>{
                          where, inline_below, part.handles.emplace_back(), {path}}),
                      memory_state_format);
    deferred<std::uint64_t, Use> digest = 0;
    byte_writer entries;
    const auto end_frame_here = [&] {
        digest = add_to_digest(digest, entries.bytes());
        file.write(entries_frame, entries.bytes());
        entries.clear();
    };
    for (key_group group = part.groups.first; !blocks.empty(); ++group, blocks.pop_front()) {
        blocks.front()->for_each([&](std::string_view key, std::string_view value) {
            if (entries.bytes().empty()) entries.put_number(group);
            entries.put_string(key);
            entries.put_string(value);
            if (entries.bytes().size() >= 1U << 18U) end_frame_here();
        });
        if (!entries.bytes().empty()) end_frame_here();
    }
    file.commit();
    part.details = encode(digest);
    return std::move(part).save();
}

template <class = on_use>
frame_reader open_memory_snapshot(const snapshot_part& part, const snapshot_location& where) {
    if (part.handles.size() == 1) {
        if (const auto* file = std::get_if<whole_file>(part.handles.data())) {
            return {where.files.open(file->path, where.stop), file->path, memory_state_format};
        }
        if (const auto* held = std::get_if<inline_bytes>(part.handles.data())) {
            return {any_file_reader(bytes_reader{held->bytes}), part.name(), memory_state_format};
        }
    }
    raise(errc::damaged, part.name() + " is damaged: it should have one whole file");
}

/// Adds the entries that belong to `groups` to their `tables`.
template <class Use>
void read_memory_snapshot(const snapshot_part& part, const snapshot_location& where,
                          const key_group_range& groups, std::vector<group_table<Use>>& tables) {
    frame_reader file = open_memory_snapshot(part, where);
    std::uint64_t digest = 0;
    while (const auto frame = file.next()) {
        if (frame->kind != entries_frame) file.fail(frame->offset, "the frame is of no known kind");
        digest = add_to_digest(digest, frame->payload);
        byte_reader entries = file.fields_of(*frame);
        const auto group = static_cast<key_group>(entries.get_number(groups.total - 1));
        if (!part.groups.contains(group)) entries.fail("it has another subtask's key group");
        while (groups.contains(group) && !entries.at_end()) {
            const std::string_view key = entries.get_string();
            tables[group - groups.first].put(key, entries.get_string());
        }
    }
    if (digest != part.read_details<deferred<std::uint64_t, Use>>())
        file.fail(0, "it is not " + part.name());
}

}  // namespace tidegate::detail
