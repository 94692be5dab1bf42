// Which entry of the back end holds what. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

struct stored_stage {
    std::string name{};
    std::uint64_t id = 0;
    /// Rises each time that all of the stage's keys are written again. Each key's entry has it, so
    /// that a key is converted once, even if a scan gives the key twice.
    std::uint64_t generation = 0;
    event_time time_to_live = 0;  // 0 for none
    /// A job with the memory back end has all its timers in memory, and writes no runs.
    bool has_unlisted_timers = false;
    std::optional<std::uint64_t> keys = 0;  // version 1 did not count them
    std::uint64_t timers = 0;

    static auto fields(auto& self) {
        return std::tie(self.name, self.id, self.generation, self.time_to_live,
                        self.has_unlisted_timers, self.keys, self.timers);
    }
};

/// What is left of one sorted run of a timer index.
struct stored_run {
    std::uint64_t stage = 0;  // its id
    key_group group = 0;      // that has the pages
    std::uint64_t id = 0;
    std::uint64_t page = 0;
    std::uint64_t end_page = 0;
    std::uint64_t offset = 0;  // of the first note that is left, in its page
    std::uint64_t notes = 0;
    std::uint64_t withdrawals = 0;  // among the notes
    event_time earliest = 0;        // no note has an earlier time

    static auto fields(auto& self) {
        return std::tie(self.stage, self.group, self.id, self.page, self.end_page, self.offset,
                        self.notes, self.withdrawals, self.earliest);
    }
};

enum class entry_kind : std::uint8_t { key, item, timer_page };

struct entry_name_parts {
    std::uint64_t stage = 0;
    entry_kind kind = entry_kind::key;
    std::string_view rest;  // for a key's entry, the encoded key
};

struct state_layout {
    /// Empty, unless the job began with checkpoints of version 1. Those have one stage, whose
    /// entries are a bare key and a bare state. The mark is then random, and begins every other
    /// name and every other value.
    std::string mark{};
    std::uint64_t backends = 0;
    std::vector<stored_stage> stages{};
    /// Above the id of every run and collection.
    std::uint64_t next_id = 1;
    std::vector<stored_run> runs{};

    static auto fields(auto& self) {
        return std::tie(self.mark, self.backends, self.stages, self.next_id, self.runs);
    }
};

/// The key groups of one of a job's `backends`, each of which serves a range of whole subtasks.
inline key_group_range groups_of_backend(std::size_t index, std::size_t backends,
                                         std::size_t subtasks, std::size_t total) {
    const auto first_subtask = [&](std::size_t of) {
        return (of * subtasks + backends - 1) / backends;
    };
    key_group_range groups = key_groups_of(first_subtask(index), subtasks, total);
    groups.end = key_groups_of(first_subtask(index + 1) - 1, subtasks, total).end;
    return groups;
}

/// The start of the names of one kind of a stage's entries.
inline std::string entry_prefix(std::string_view mark, std::uint64_t stage, entry_kind kind) {
    if (kind == entry_kind::key && !mark.empty()) return {};
    byte_writer out;
    out.put_encoded(mark);
    out.put_number(stage * 4 + static_cast<std::uint64_t>(kind));
    return std::move(out).take();
}

/// The name of a collection's item, or of a run's page.
inline std::string numbered_entry(std::string_view prefix, std::uint64_t id, std::uint64_t index) {
    byte_writer out;
    out.put_encoded(prefix);
    out.put_number(id);
    out.put_number(index);
    return std::move(out).take();
}

inline entry_name_parts parts_of_entry_name(std::string_view mark, std::string_view name) {
    if (!name.starts_with(mark)) return {0, entry_kind::key, name};
    byte_reader in(text_as_bytes(name.substr(mark.size())), "the name of a stored entry");
    const std::uint64_t number = in.get_number();
    if (number % 4 == 3) in.fail("it is of no known kind");
    return {number / 4, static_cast<entry_kind>(number % 4), in.get_rest()};
}

}  // namespace tidegate::detail
