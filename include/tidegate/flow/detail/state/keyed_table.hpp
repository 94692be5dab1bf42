// The keys of one subtask, with their typed state and their timers: a write-back cache over a state
// back end. The back end sees a state only at a barrier, or when the cache makes room.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/flow/detail/engine/routing.hpp>
#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/state/timer_queue.hpp>

namespace tidegate::detail {

/// Subtask N of every stage uses one back end, whose calls must come one at a time.
struct shared_backend {
    explicit shared_backend(any_state_backend given) : backend(std::move(given)) {}

    std::mutex mutex;
    any_state_backend backend;
};

template <class = on_use>
class keyed_table {
public:
    keyed_table(stage_core& core, const stage_plan& plan, shared_backend& backend,
                std::size_t key_groups, std::size_t budget)
        : timers(plan.input.form),
          core_(core),
          plan_(plan),
          shared_(backend),
          key_groups_(key_groups),
          budget_(budget),
          is_immediate_(backend.backend.is_immediate()) {}

    [[nodiscard]] key_slot* find(const record_header& record, const batch_of_records& in) const {
        return has_byte_keys() ? core_.index.find(record.hash, in.key_of(record))
                               : core_.index.find(record.key);
    }

    key_slot& find_or_add(const record_header& record, const batch_of_records& in) {
        if (key_slot* found = find(record, in)) return *found;
        return has_byte_keys() ? add(record.hash, in.key_of(record)) : add(record.key, {});
    }

    void restore_timer(const std::string& key, key_timer timer) {
        const std::uint64_t tag =
            has_byte_keys() ? hash_of_key(key) >> 32U : word_of_key(plan_.input.form, key);
        key_slot* slot = has_byte_keys() ? core_.index.find(static_cast<std::uint32_t>(tag), key)
                                         : core_.index.find(tag);
        if (slot == nullptr) slot = &add(tag, key);
        slot->timers.add(timer);
        timers.add(*slot);
    }

    [[nodiscard]] std::string encoded_key(const key_slot& slot) const {
        byte_writer scratch;
        return std::string(encoded_key(slot, scratch));
    }

    /// The same without a copy. It may use `scratch`.
    std::string_view encoded_key(const key_slot& slot, byte_writer& scratch) const {
        if (has_byte_keys()) return static_cast<const byte_key_slot<>&>(slot).encoded_key;
        scratch.clear();
        scratch.put_number(stored_number(plan_.input.form, slot.tag));
        return bytes_as_text(scratch.bytes());
    }

    /// Loads the slot's state if that takes no waiting.
    bool load_now(key_slot& slot) {
        if (slot.is_loaded) return true;
        if (has_every_key && is_over_budget()) has_every_key = false;
        if (has_every_key) {
            ++loaded_;
            return slot.is_loaded = true;
        }
        if (!is_immediate_) return false;
        state_access& read = access_to(slot, false);
        {
            const std::lock_guard lock(shared_.mutex);
            shared_.backend.try_apply_now(read);
        }
        set_state(slot, read);
        return true;
    }

    /// After a call of the logic: queues the slot's timer, or frees the slot if nothing is left.
    void file(key_slot& slot) {
        slot.needs_care = false;
        if (!slot.timers.empty()) return timers.add(slot);
        if (slot.has_state || slot.is_stored || !slot.is_loaded || slot.is_firing) return;
        // Asking a distant back end about the key again would cost a round trip for each record.
        if (has_every_key || is_immediate_) return release(slot);
        if (!slot.is_listed_empty) known_empty_.push_back(&slot);
        slot.is_listed_empty = true;
    }

    // Reading from a distant back end. One fetch is under way at a time.

    /// Makes room first, which writes only if `may_write`.
    void begin_fetch(bool may_write) {
        for (key_slot* each : std::exchange(known_empty_, {})) {
            each->is_listed_empty = false;
            if (is_unused(*each) && !each->has_state && !each->is_stored) release(*each);
        }
        make_room(may_write, std::min(slots_.size(), 16 * max_batch));
    }

    /// Fewer if the states are large.
    [[nodiscard]] std::size_t keys_in_a_fetch() const noexcept {
        const std::size_t each = slot_overhead + 2 * bytes_read_ / (reads_ + 1);
        return std::clamp<std::size_t>(std::max(budget_ / 2, std::size_t{4} << 20U) / each, 16,
                                       max_batch);
    }

    void want(key_slot& slot) {
        if (slot.is_loaded || slot.is_fetching) return;
        slot.is_fetching = true;
        fetching_.push_back(&slot);
    }

    future<state_batch> fetch() {
        for (const key_slot* each : fetching_) accesses_.push_back(access_to(*each, false));
        return send_accesses();
    }

    void end_fetch(const state_batch& answers) {
        if (answers.size() < fetching_.size()) {
            raise(errc::protocol_error, "a state back end must give each batch back whole");
        }
        const state_access* answer = answers.data() + (answers.size() - fetching_.size());
        for (key_slot* each : std::exchange(fetching_, {})) {
            each->is_fetching = false;
            set_state(*each, *answer++);
        }
    }

    /// Gives the back end every state that has changed. The futures are those of its batches.
    std::vector<future<state_batch>> write_changes() {
        std::vector<future<state_batch>> writes;
        while (!core_.changed.empty()) {
            key_slot& slot = *core_.changed.back();
            if (core_.changed.size() > 8) key_slot::prefetch(core_.changed.end()[-8]);
            write(slot);
            if (!slot.has_state && slot.visits == 0) file(slot);
            if (accesses_.size() == max_batch) writes.push_back(send_accesses());
        }
        if (!accesses_.empty()) writes.push_back(send_accesses());
        // Only now are the sizes known of the states that have grown.
        if (is_over_budget()) has_every_key = false;
        make_room(false, slots_.size());
        return writes;
    }

    /// Frees the user's keys and states.
    void clear() noexcept { slots_.clear(); }

    timer_queue<> timers;
    /// Whether the back end holds nothing that is not here too, as in a new job.
    bool has_every_key = false;

private:
    static constexpr std::size_t max_batch = 4096;
    /// What a slot is taken to cost besides twice its encoded state.
    static constexpr std::size_t slot_overhead = 192;

    [[nodiscard]] bool has_byte_keys() const noexcept {
        return plan_.input.form == key_form::bytes;
    }

    [[nodiscard]] bool is_over_budget() const noexcept {
        return !is_immediate_ && loaded_ * slot_overhead + 2 * stored_bytes_ > budget_;
    }

    static bool is_unused(const key_slot& slot) noexcept {
        return slot.is_in_use && slot.visits == 0 && !slot.is_firing && slot.timers.empty();
    }

    key_slot& add(std::uint64_t tag, std::string_view encoded) {
        if (free_.empty()) {
            std::unique_ptr<key_slot> made(plan_.maker->make_slot());
            free_.push_back(slots_.emplace_back(std::move(made)).get());
        }
        key_slot& slot = *free_.back();
        slot.tag = tag;
        if (has_byte_keys()) {
            auto& with_bytes = static_cast<byte_key_slot<>&>(slot);
            with_bytes.encoded_key = encoded;
            with_bytes.shared_key.reset();
        }
        slot.set_key();
        core_.index.insert(slot);
        free_.pop_back();
        if (!free_.empty()) key_slot::prefetch(free_.back());
        slot.is_in_use = slot.needs_care = true;
        slot.is_loaded = slot.is_stored = false;
        return slot;
    }

    void make_room(bool may_write, std::size_t most_looks) {
        for (; most_looks > 0 && is_over_budget(); --most_looks) {
            next_victim_ = (next_victim_ + 1) % slots_.size();
            evict(*slots_[next_victim_], may_write);
        }
    }

    void release(key_slot& slot) {
        forget_change(slot);
        loaded_ -= slot.is_loaded ? 1 : 0;
        set_stored_size(slot, 0);
        timers.forget(slot);
        core_.index.erase(slot);
        slot.is_in_use = false;
        free_.push_back(&slot);
    }

    void evict(key_slot& slot, bool may_write) {
        if (!slot.is_in_use || !slot.is_loaded || slot.visits != 0) return;
        if (slot.changed_at != key_slot::unchanged) {
            if (!may_write) return;
            write(slot);
        }
        slot.clear_state();
        slot.is_loaded = false;
        --loaded_;
        set_stored_size(slot, 0);
        if (is_unused(slot)) release(slot);
    }

    void forget_change(key_slot& slot) noexcept {
        if (slot.changed_at == key_slot::unchanged) return;
        key_slot* const last = core_.changed.back();
        core_.changed[last->changed_at = slot.changed_at] = last;
        core_.changed.pop_back();
        slot.changed_at = key_slot::unchanged;
    }

    void set_stored_size(key_slot& slot, std::size_t size) noexcept {
        stored_bytes_ += size - slot.stored_size;
        slot.stored_size = static_cast<std::uint32_t>(size);
    }

    /// Valid until the next call. A write of a state has a value, for the caller to set.
    state_access& access_to(const key_slot& slot, bool writes) {
        const std::string_view key = encoded_key(slot, encoded_);
        access_.group = key_group_of(key, key_groups_);
        access_.writes = writes;
        access_.key.assign(plan_.key_prefix).append(key);
        if (!writes || !slot.has_state) access_.value.reset();
        return access_;
    }

    void set_state(key_slot& slot, const state_access& read) {
        if (read.value) slot.decode_state(*read.value);
        set_stored_size(slot, read.value ? read.value->size() : 0);
        slot.is_stored = read.value.has_value();
        slot.is_loaded = slot.needs_care = true;
        ++loaded_;
        ++reads_;
        bytes_read_ += slot.stored_size;
    }

    void write(key_slot& slot) {
        forget_change(slot);
        if (!slot.has_state && !slot.is_stored) return;
        state_access& access = access_to(slot, true);
        if (slot.has_state) {
            encoded_.clear();
            slot.encode_state(encoded_);
            access.value = bytes_as_text(encoded_.bytes());
        }
        slot.is_stored = slot.has_state;
        set_stored_size(slot, access.value ? access.value->size() : 0);
        if (!is_immediate_) return accesses_.push_back(access);
        const std::lock_guard lock(shared_.mutex);
        shared_.backend.try_apply_now(access);
    }

    future<state_batch> send_accesses() {
        const std::lock_guard lock(shared_.mutex);
        return shared_.backend.apply(std::exchange(accesses_, {}));
    }

    stage_core& core_;
    const stage_plan& plan_;
    shared_backend& shared_;
    const std::size_t key_groups_;
    const std::size_t budget_;
    const bool is_immediate_;

    std::vector<std::unique_ptr<key_slot>> slots_;
    std::vector<key_slot*> free_;
    std::vector<key_slot*> known_empty_;  // kept until the next fetch
    std::vector<key_slot*> fetching_;
    std::size_t next_victim_ = 0;
    std::size_t loaded_ = 0;  // slots; the others are here only for their timers
    std::size_t stored_bytes_ = 0;
    std::size_t reads_ = 0;
    std::size_t bytes_read_ = 0;
    state_batch accesses_;
    state_access access_;  // these two are kept for their memory
    byte_writer encoded_;
};

}  // namespace tidegate::detail
