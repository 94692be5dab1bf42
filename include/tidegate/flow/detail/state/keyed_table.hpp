// The keys of one subtask that are in memory, with their typed state and their timers.
//
// With the memory back end, the table has every key and is the only copy. With another back end, it
// is a write-back cache, which a `table_pager` fills and empties.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include <tidegate/flow/detail/engine/routing.hpp>
#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/state/key_entries.hpp>
#include <tidegate/flow/detail/state/slot_pool.hpp>
#include <tidegate/flow/detail/state/timer_queue.hpp>

namespace tidegate::detail {

template <class = on_use>
class keyed_table {
public:
    static constexpr std::size_t no_budget = SIZE_MAX;

    keyed_table(stage_core& core, const stage_plan& plan, const stage_storage& storage,
                std::size_t key_groups, std::size_t most_bytes)
        : slots(*plan.maker),
          timers(plan.input.form),
          entries(storage),
          form(plan.input.form),
          budget(most_bytes),
          core_(core),
          key_groups_(key_groups) {}

    [[nodiscard]] key_slot* find(const record_header& record, const batch_of_records& in) const {
        return has_byte_keys() ? core_.index.find(record.hash, in.key_of(record))
                               : core_.index.find(record.key);
    }

    key_slot& find_or_add(const record_header& record, const batch_of_records& in) {
        if (key_slot* found = find(record, in)) return *found;
        return has_byte_keys() ? add(record.hash, in.key_of(record)) : add(record.key, {});
    }

    key_slot& find_or_add(std::string_view key) {
        const std::uint64_t tag =
            has_byte_keys() ? hash_of_key(key) >> 32U : word_of_key(form, key);
        key_slot* const found = has_byte_keys()
                                    ? core_.index.find(static_cast<std::uint32_t>(tag), key)
                                    : core_.index.find(tag);
        return found != nullptr ? *found : add(tag, key);
    }

    /// Valid until the next call.
    [[nodiscard]] std::string_view encoded_key(const key_slot& slot) const {
        if (has_byte_keys()) return static_cast<const byte_key_slot<>&>(slot).encoded_key.view();
        key_.clear();
        key_.put_number(stored_number(form, slot.tag));
        return bytes_as_text(key_.bytes());
    }

    [[nodiscard]] key_group group_of(std::string_view key) const {
        return key_group_of(key, key_groups_);
    }

    /// Takes the key's entry.
    void load(key_slot& slot, std::string_view value, const key_entries<>::item_finder& items) {
        if (entries.read(slot, value, items)) {
            core_.mark_changed(slot);
            if (!slot.timers.empty()) timers.add(slot);  // which the timer index may not list yet
        }
        slot.is_loaded = true;
        // The checkpoint has the counts, unless every key is loaded at the start.
        slot.is_counted = budget != no_budget;
        if (!slot.is_counted) core_.timers_added += slot.timers.count();
        weigh(slot);
    }

    /// After a call of the logic: queues the slot's timer, or frees the slot if nothing is left.
    void file(key_slot& slot) {
        slot.needs_care = false;
        count(slot);
        if (!slot.timers.empty()) timers.add(slot);
        // Asking the back end about the key again would cost a round trip for each record.
        if (has_every_key && is_blank(slot)) return release(slot);
        weigh(slot);
    }

    void count(key_slot& slot) noexcept {
        const bool is_a_key = slot.has_state || !slot.timers.empty();
        keys_added += (is_a_key ? 1 : 0) - (slot.is_counted ? 1 : 0);
        slot.is_counted = is_a_key;
    }

    /// At a barrier: sets the slots that have changed aside, to be saved as they are now.
    void freeze() noexcept {
        std::swap(frozen_, core_.changed);
        core_.era ^= ~index_bits;
    }

    [[nodiscard]] bool has_frozen() const noexcept { return !frozen_.empty(); }

    /// Gives up to `most` frozen slots to `write`, which must call this table's `write`.
    void save_frozen(std::size_t most, std::invocable<key_slot&> auto write) {
        for (; most != 0 && !frozen_.empty(); --most) {
            key_slot& slot = *frozen_.back();
            if (frozen_.size() > 8) key_slot::prefetch(frozen_.end()[-8]);
            write(slot);
            is_blank(slot) ? release(slot) : weigh(slot);
        }
        if (frozen_.empty()) frozen_ = {};
    }

    void release_if_blank(key_slot& slot) {
        if (is_blank(slot)) release(slot);
    }

    void write(key_slot& slot, entry_sink& sink) {
        forget_change(slot);
        const std::string_view key = encoded_key(slot);
        entries.write(slot, key, group_of(key), sink);
    }

    void mark_changed(key_slot& slot) { core_.mark_changed(slot); }

    void add_timer(key_slot& slot, const key_timer& timer) {
        mark_changed(slot);
        if (slot.timers.add(timer)) ++core_.timers_added;
        file(slot);
    }

    /// For a back end that has lost everything.
    void mark_all_new() {
        for (std::size_t index = 0; index < slots.size(); ++index) {
            key_slot& slot = slots[index];
            slot.is_stored = false;
            entries.forget(slot);
            if (slot.is_loaded) mark_changed(slot);
        }
    }

    /// The slot's key stays readable until another key is added.
    void release(key_slot& slot) {
        forget_change(slot);
        used_ -= std::exchange(slot.weight, 0);
        if (slot.has_state) slot.clear_state();
        slot.timers.clear();
        timers.forget(slot);
        entries.forget(slot);
        core_.index.erase(slot);
        slot.is_loaded = slot.is_stored = slot.is_listed = slot.is_recent = false;
        slot.is_counted = false;
        slot.stored_size = 0;
        slots.give_back(slot);
    }

    // Memory.

    [[nodiscard]] std::size_t used() const noexcept { return used_; }
    [[nodiscard]] bool is_over_budget() const noexcept { return used_ > budget; }

    /// States grow unseen, so some of those that have changed are weighed after `calls` calls.
    void weigh_changes(std::size_t calls) {
        std::size_t left = std::min(calls / 16 + 1, core_.changed.size());
        for (std::size_t most = std::min(calls, core_.changed.size()); left != 0 && most != 0;
             --left, --most) {
            const std::size_t before = used_;
            weigh(*core_.changed[++next_to_weigh_ % core_.changed.size()]);
            if (used_ > before) left += 4;
        }
    }

    slot_pool<> slots;
    timer_queue<> timers;
    key_entries<> entries;
    const key_form form;
    const std::size_t budget;
    /// Whether the back end holds nothing that is not here too.
    bool has_every_key = true;
    std::int64_t keys_added = 0;  // in this run, less those that are gone

private:
    static constexpr std::uint32_t index_bits = key_slot::unchanged / 2;  // of a `changed_at`
    /// A slot's places in the index and the queues, and its part of the writes that are under way.
    static constexpr std::size_t slot_overhead = 192;
    static constexpr std::size_t timer_size = 128;

    [[nodiscard]] bool has_byte_keys() const noexcept { return form == key_form::bytes; }

    static bool is_blank(const key_slot& slot) noexcept {
        return !slot.has_state && !slot.is_stored && slot.timers.empty() && slot.is_loaded &&
               !slot.is_firing && !slot.is_noted && slot.visits == 0;
    }

    key_slot& add(std::uint64_t tag, std::string_view encoded) {
        key_slot& slot = slots.take();
        slot.tag = tag;
        if (has_byte_keys()) {
            const std::lock_guard lock(core_.key_lock);
            static_cast<byte_key_slot<>&>(slot).encoded_key.assign(encoded);
        }
        slot.set_key();
        core_.index.insert(slot);
        slot.needs_care = true;
        return slot;
    }

    void weigh(key_slot& slot) {
        if (budget == no_budget) return;
        const std::size_t later_timers = std::max<std::size_t>(slot.timers.size(), 1) - 1;
        const std::size_t bytes = slots.slot_size() + slot_overhead + slot.heap_size() +
                                  2 * std::size_t{slot.stored_size} + later_timers * timer_size;
        used_ -= slot.weight;
        used_ += slot.weight = static_cast<std::uint32_t>(std::min<std::size_t>(bytes, UINT32_MAX));
    }

    void forget_change(key_slot& slot) noexcept {
        if (slot.changed_at == key_slot::unchanged) return;
        plain_vector<key_slot*>& list = core_.is_among_changed(slot) ? core_.changed : frozen_;
        key_slot* const last = list.back();
        list[(last->changed_at = slot.changed_at) & index_bits] = last;
        list.pop_back();
        slot.changed_at = key_slot::unchanged;
    }

    stage_core& core_;
    const std::size_t key_groups_;
    plain_vector<key_slot*> frozen_;
    std::size_t used_ = 0;
    std::size_t next_to_weigh_ = 0;
    mutable byte_writer key_;
};

}  // namespace tidegate::detail
