// Puts each key of a portable checkpoint together from its entries.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/group_table.hpp>
#include <tidegate/flow/detail/savepoint/checkpoint_copy.hpp>
#include <tidegate/flow/detail/state/key_entries.hpp>

namespace tidegate::detail {

/// A slot that leaves its state encoded.
template <class = on_use>
struct encoded_slot final : key_slot {
    void set_key() override {}
    void encode_state(byte_writer& out) const override { out.put_encoded(state.value()); }
    void decode_state(byte_reader in) override { state = in.get_rest(); }
    void clear_state() noexcept override { state.reset(); }
    [[nodiscard]] std::size_t heap_size() const override { return 0; }

    std::optional<std::string> state;
};

/// One pass over the keys of a job.
template <class Use = on_use>
class key_walk {
public:
    key_walk(const stored_job<Use>& saved, const std::vector<stage_info>& stages)
        : mark_(saved.job.record.state.mark), timers_(saved.key_groups) {
        for (const stored_stage& each : saved.job.record.state.stages) {
            for (std::size_t index = 0; index < stages.size(); ++index) {
                if (stages[index].name != each.name) continue;
                stages_.try_emplace(each.id, index, stage_storage{mark_, each, each});
            }
        }
        for (const saved_timer& each : saved.job.timers) {
            timers_[key_group_of(each.key, saved.key_groups)].emplace(each.key, each.time);
        }
    }

    void visit_group(key_group group, const_bytes changes,
                     const readable_checkpoint::visitor& visit) {
        group_table<Use> table;
        for (byte_reader in(changes); !in.at_end();) {
            const log_change entry = get_change(in);
            table.load(entry.key, entry.value.value());
        }
        const key_entries<>::item_finder find_item = [&](const std::string& name) {
            return table.find(name);
        };
        table.for_each([&](std::string_view name, std::string_view value) {
            const entry_name_parts parts = parts_of_entry_name(mark_, name);
            const auto stage = stages_.find(parts.stage);
            if (parts.kind != entry_kind::key || stage == stages_.end()) return;
            encoded_slot<Use> slot;
            stage->second.entries.read(slot, value, find_item);
            stage->second.entries.forget(slot);
            encoded_saved_key found = take(slot, parts.rest, group);
            visit(stage->second.index, found);
        });
        while (!timers_[group].empty()) {
            encoded_slot<Use> slot;
            encoded_saved_key found = take(slot, timers_[group].begin()->first, group);
            visit(0, found);
        }
    }

private:
    struct stage_reader {
        stage_reader(std::size_t place, stage_storage storage)
            : index(place), entries(std::move(storage)) {}

        std::size_t index;
        key_entries<> entries;
    };

    encoded_saved_key take(encoded_slot<Use>& slot, std::string_view key, key_group group) {
        const auto [first, end] = timers_[group].equal_range(key);
        for (auto each = first; each != end; ++each) slot.timers.add({each->second});
        timers_[group].erase(first, end);
        encoded_saved_key found{std::string(key), std::move(slot.state), {}, slot.timers.expiry()};
        while (!slot.timers.empty()) {
            const key_timer next = slot.timers.pop();
            if (next.tag != key_timer::expiry) found.timers.push_back({next.time, next.tag});
        }
        return found;
    }

    std::string mark_;
    std::map<std::uint64_t, stage_reader> stages_;  // by id
    /// For each key group, the timers that version 1 has in its manifest.
    std::vector<std::multimap<std::string_view, event_time>> timers_;
};

template <class Use = on_use>
class opened_checkpoint final : public readable_checkpoint {
public:
    /// The copy has been made private.
    explicit opened_checkpoint(std::unique_ptr<checkpoint_copy<Use>> copy)
        : copy_(std::move(copy)) {
        info = copy_->source.info;
    }

    void for_each(const visitor& visit) const override {
        const stored_job<Use>& saved = *copy_->source.job;
        portable_reader<Use> in(saved, copy_->site);
        key_walk<Use> walk(saved, info.stages);
        for (key_group group = 0; group < saved.key_groups; ++group) {
            walk.visit_group(group, in.read(group), visit);
        }
    }

private:
    std::unique_ptr<checkpoint_copy<Use>> copy_;
};

}  // namespace tidegate::detail
