// Moves keys between a subtask's table and a back end that holds more than the table does.
//
// The work comes in *rounds*. The subtask says which keys it wants, the pager makes room, and one
// batch goes to the back end with the reads and the writes. One batch is under way at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/state/keyed_table.hpp>
#include <tidegate/flow/detail/state/shared_backend.hpp>
#include <tidegate/flow/detail/state/timer_index.hpp>

namespace tidegate::detail {

template <class = on_use>
class table_pager final : public entry_sink {
public:
    static constexpr std::size_t max_batch = 4096;

    /// `group` is one of the subtask's. A round reads about `round_bytes` of slots.
    table_pager(keyed_table<>& table, const stage_plan& plan, shared_backend<>& backend,
                key_group group, std::size_t round_bytes)
        : index(plan, table.entries.storage, group, table.budget, *this),
          table_(table),
          backend_(backend),
          round_bytes_(round_bytes) {}

    /// These two are about the timers that are not in the table's queue.
    [[nodiscard]] bool has_timers() const noexcept { return !index.empty() || !due_.empty(); }
    [[nodiscard]] event_time earliest() const noexcept {
        return due_.empty() ? index.earliest() : due_from_;
    }

    /// Whether no timer in the index comes before the table's next timer.
    bool knows_next_timer() {
        timer_queue<>& queue = table_.timers;
        if (index.empty()) return true;
        if (queue.empty()) return false;
        const event_time time = queue.time_of_front();
        if (time != index.earliest()) return time < index.earliest();
        key_slot* const slot = queue.front();
        return slot != nullptr && index.begins_after(*slot);
    }

    /// Making room takes time in proportion to these calls of the logic.
    void count_calls(std::size_t calls) {
        table_.weigh_changes(calls);
        looks_ = std::min(looks_ + 4 * calls, 2 * table_.slots.size());
    }

    [[nodiscard]] bool needs_round() const noexcept {
        return (table_.is_over_budget() && looks_ != 0) || index.can_merge();
    }

    // The steps of a round, in order.

    /// How many keys one round reads: fewer if their states are large.
    [[nodiscard]] std::size_t keys_in_a_round() const noexcept {
        const std::size_t each = std::max(weight_loaded_ / (loaded_ + 1), table_.slots.slot_size());
        return std::clamp<std::size_t>(round_bytes_ / each, 16, max_batch);
    }

    /// The slot stays through this round.
    void want(key_slot& slot) {
        if (slot.is_loaded && !slot.is_wanted) slot.is_recent = true;
        if (!slot.is_wanted) wanted_.push_back(&slot);
        slot.is_wanted = true;
        read(slot);
    }

    /// It frees an eighth of the budget at once, so that the runs of timers are long.
    void make_room() {
        if (table_.is_over_budget()) {
            for (; looks_ != 0 && table_.used() > table_.budget - table_.budget / 8; --looks_) {
                next_victim_ = (next_victim_ + 1) % table_.slots.size();
                evict_unless_busy(table_.slots[next_victim_]);
            }
            list_timers();
        }
        end_wants();
    }

    /// For a round that does not make room.
    void end_wants() noexcept {
        for (key_slot* each : wanted_) each->is_wanted = false;
        wanted_.clear();
    }

    /// Brings the next keys whose timers are due by `until` into the table's queue.
    void take_timers(event_time until) {
        if (index.empty()) return;
        due_from_ = index.earliest();
        index.take(std::max(until, due_from_), keys_in_a_round(), [&](std::string_view key) {
            key_slot& slot = table_.find_or_add(key);
            read(slot);
            if (slot.is_loaded) return queue_timer(slot);
            due_.push_back(&slot);
        });
    }

    /// Whether a batch should go now. Writes may wait for more writes, since no read passes them.
    [[nodiscard]] bool has_batch(bool may_write) const noexcept {
        return !reads_.empty() || !index.wanting.empty() ||
               (may_write && written_bytes_ > table_.budget / 32);
    }

    future<state_batch> send(bool may_write) {
        state_batch batch = may_write ? take_writes() : state_batch();
        first_answer_ = batch.size();
        batch.reserve(batch.size() + reads_.size() + index.wanting.size());
        for (state_access& each : reads_) batch.push_back(std::move(each));
        reads_.clear();
        for (const auto* each : index.wanting) {
            batch.push_back({each->stored.group, false, each->page_name()});
        }
        sent_ = batch.size();
        return backend_.apply(std::move(batch));
    }

    /// A key with large collections needs one more batch.
    void receive(state_batch answers) {
        if (answers.size() != sent_) {
            raise(errc::protocol_error, "a state back end must give each batch back whole");
        }
        state_access* answer = answers.data() + first_answer_;
        const key_entries<>::item_finder next_item = [&](const std::string& /*name*/) {
            return std::optional<std::string_view>(answer++->value);
        };
        for (const auto& [slot, value] : std::exchange(reading_items_, {})) {
            load(*slot, value, next_item);
        }
        for (key_slot* each : std::exchange(reading_, {})) take_entry(*each, *answer++);
        for (auto* each : std::exchange(index.wanting, {})) {
            index.set_page(*each, std::move(answer++->value));
        }
        if (!reading_items_.empty()) return;
        for (key_slot* each : std::exchange(due_, {})) queue_timer(*each);
    }

    // Barriers.

    /// False while keys have left the index and are not yet in the queue.
    [[nodiscard]] bool can_save() const noexcept { return due_.empty(); }

    void save_frozen(std::size_t most) {
        table_.save_frozen(most, [&](key_slot& slot) { write(slot); });
        if (notes_.size() >= 8 * most) list_timers();
    }

    /// Once no slot is frozen. The runs are stored when the writes have been sent.
    std::vector<stored_run> end_saving() {
        list_timers();
        return index.save();
    }

    [[nodiscard]] bool has_writes() const noexcept { return !writes_.empty(); }
    [[nodiscard]] bool has_full_batch() const noexcept { return writes_.size() >= max_batch; }
    future<state_batch> send_writes() { return backend_.apply(take_writes()); }

    void write(key_slot& slot) {
        const bool has_timers = !slot.timers.empty();
        const event_time time = slot.timers.first().time;
        if (slot.is_listed != has_timers || (has_timers && slot.listed_for != time)) {
            if (slot.is_listed) notes_.push_back({slot.listed_for, slot.tag, &slot, -1});
            if (has_timers) notes_.push_back({time, slot.tag, &slot, 1});
            slot.is_noted = true;
            slot.is_listed = has_timers;
            slot.listed_for = time;
        }
        table_.write(slot, *this);
    }

    void write(key_group group, std::string_view name, std::optional<std::string_view> value,
               std::size_t /*replaced*/) override {
        writes_.push_back({group, true, std::string(name), std::optional<std::string>(value)});
        written_bytes_ += sizeof(state_access) + name.size() + (value ? value->size() : 0);
    }

    timer_index<> index;
    std::uint64_t misses = 0;

private:
    struct new_note {
        event_time time;
        std::uint64_t word;
        key_slot* slot;
        std::int64_t count;
    };

    void read(key_slot& slot) {
        if (slot.is_loaded || slot.is_fetching) return;
        if (table_.has_every_key) {
            slot.is_loaded = true;
            return;
        }
        slot.is_fetching = true;
        ++misses;
        reading_.push_back(&slot);
        const std::string_view key = table_.encoded_key(slot);
        reads_.push_back({table_.group_of(key), false, table_.entries.name_of(key)});
    }

    void take_entry(key_slot& slot, state_access& entry) {
        if (!entry.value) {
            slot.is_fetching = false;
            slot.is_loaded = true;
            return;
        }
        const std::size_t reads_before = reads_.size();
        table_.entries.for_each_item(*entry.value, [&](std::string name) {
            reads_.push_back({entry.group, false, std::move(name)});
        });
        if (reads_.size() == reads_before) return load(slot, *entry.value, {});
        reading_items_.emplace_back(&slot, std::move(*entry.value));
    }

    void load(key_slot& slot, std::string_view value, const key_entries<>::item_finder& items) {
        slot.is_fetching = false;
        table_.load(slot, value, items);
        ++loaded_;
        weight_loaded_ += slot.weight;
    }

    /// The slot's note is used up, so the slot counts as changed until it has another.
    void queue_timer(key_slot& slot) {
        slot.is_listed = false;
        table_.mark_changed(slot);
        // A visit that is under way queues the slot when it ends.
        if (!slot.timers.empty() && slot.visits == 0) table_.timers.add_in_turn(slot);
    }

    /// A slot that was wanted again since the last look gets another chance.
    void evict_unless_busy(key_slot& slot) {
        if (!slot.is_loaded || slot.is_wanted || slot.visits != 0 || table_.timers.is_up(slot))
            return;
        if (slot.is_recent && table_.budget != 0) {
            slot.is_recent = false;
            return;
        }
        if (slot.changed_at != key_slot::unchanged) write(slot);
        table_.has_every_key = table_.has_every_key && !slot.is_stored;
        table_.release(slot);
    }

    /// Makes a run of the notes of the slots that have just been written.
    void list_timers() {
        const key_order by_key{table_.form == key_form::bytes};
        std::sort(notes_.begin(), notes_.end(), [&](const new_note& a, const new_note& b) {
            if (a.time != b.time) return a.time < b.time;
            return by_key.has_byte_keys ? by_key(*a.slot, *b.slot) : a.word < b.word;
        });
        for (const new_note& each : notes_) {
            index.add({each.time, each.count, table_.encoded_key(*each.slot)});
        }
        for (const new_note& each : notes_) {
            each.slot->is_noted = false;
            table_.release_if_blank(*each.slot);
        }
        notes_.clear();
        index.end_run();
    }

    state_batch take_writes() noexcept {
        written_bytes_ = 0;
        return std::exchange(writes_, {});
    }

    keyed_table<>& table_;
    shared_backend<>& backend_;
    const std::size_t round_bytes_;

    std::size_t next_victim_ = 0;
    std::size_t looks_ = 0;  // how many more slots `make_room` may look at
    std::size_t loaded_ = 0;
    std::size_t weight_loaded_ = 0;
    std::vector<new_note> notes_;
    state_batch writes_;
    std::size_t written_bytes_ = 0;

    // Of the round under way.
    std::vector<key_slot*> wanted_;
    std::vector<key_slot*> due_;  // taken from the index, and still to be loaded
    event_time due_from_ = 0;
    std::vector<key_slot*> reading_;
    std::vector<std::pair<key_slot*, std::string>> reading_items_;  // with their own entries
    state_batch reads_;
    std::size_t first_answer_ = 0;
    std::size_t sent_ = 0;
};

}  // namespace tidegate::detail
