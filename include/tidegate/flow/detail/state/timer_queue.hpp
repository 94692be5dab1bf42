// Gives a subtask's keys in the order in which their timers are due: by time, and then by key.
//
// It is a radix heap. Bucket N holds the entries whose time first differs from the current time in
// bit N, so adding is an append, and the keys of one time end up together, to be sorted once.
//
// A key has one entry, at or before its earliest timer. Deleting a timer leaves the entry, and the
// key is queued again when the entry comes up. An entry is stale if its slot no longer agrees.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/state/slot_index.hpp>

namespace tidegate::detail {

template <class = on_use>
class timer_queue {
public:
    explicit timer_queue(key_form form) noexcept : by_key_{form == key_form::bytes} {}

    [[nodiscard]] bool empty() const noexcept {
        return used_ == 0 && !is_firing() && missed_.empty();
    }

    [[nodiscard]] event_time time_of_front() const noexcept {
        return missed_.empty() ? earliest() : missed_.back().time;
    }

    /// What `front()` gives counts as due at this time.
    [[nodiscard]] event_time earliest() const noexcept {
        if (!missed_.empty()) return earliest_missed_;
        return is_firing() ? current_ : buckets_[first_bucket()].earliest;
    }

    /// Whether a key was added after its turn. That happens only to logic that waits.
    [[nodiscard]] bool has_missed() const noexcept { return !missed_.empty(); }

    /// Whether the slot's time has begun to be fired.
    [[nodiscard]] bool is_up(const key_slot& slot) const noexcept {
        return slot.is_firing || (slot.is_queued && has_started_ && slot.queued_for <= current_);
    }

    /// Makes sure that the slot comes up no later than its earliest timer.
    void add(key_slot& slot) { add(slot, false); }

    /// The same for a slot that comes from the back end, and so has not had its turn.
    void add_in_turn(key_slot& slot) { add(slot, true); }

    void forget(key_slot& slot) {
        if (!slot.is_queued) return;
        slot.is_queued = false;
        if (++stale_ > 1024 && stale_ > filed_ / 2) drop_stale();
    }

    /// The next slot to visit for `earliest()`, or null if only stale entries had that time.
    key_slot* front() {
        if (!missed_.empty()) return missed_.back().slot;
        if (!is_firing()) start_next_time();
        if (!is_firing()) return nullptr;
        return joined_is_first() ? joined_.front().slot : firing_[next_].slot;
    }

    /// Removes `front()`, and returns whether it was stale. It prefetches from `index` what a slot
    /// that comes soon will need to be freed.
    bool pop(const slot_index<>& index) {
        if (!missed_.empty()) {
            const entry taken = missed_.back();
            missed_.pop_back();
            return !take(taken);
        }
        key_slot* const slot = front();
        if (joined_is_first()) {
            std::pop_heap(joined_.begin(), joined_.end(), by_key_reversed{by_key_});
            joined_.pop_back();
        } else {
            step_on(index);
        }
        slot->is_firing = false;
        return !take({current_, slot});
    }

    /// A short cut for `front()` and `pop()` while a time is being fired and nothing else has been
    /// added for it. Gives the next slot if that is not stale, or else null.
    [[gnu::always_inline]] key_slot* pop_if_simple(const slot_index<>& index) {
        if (next_ == firing_.size() || !joined_.empty() || !missed_.empty()) return nullptr;
        key_slot* const slot = firing_[next_].slot;
        if (!slot->is_queued || slot->queued_for != current_) return nullptr;
        step_on(index);
        slot->is_firing = slot->is_queued = false;
        return slot;
    }

private:
    struct entry {
        event_time time;
        key_slot* slot;

        [[nodiscard]] bool is_current() const noexcept {
            return slot->is_queued && slot->queued_for == time;
        }
    };

    struct bucket {
        plain_vector<entry> entries;
        event_time earliest = end_of_time;
    };

    struct keyed {
        std::uint64_t word;
        key_slot* slot;
    };

    struct by_key {
        bool operator()(const keyed& a, const keyed& b) const {
            return has_byte_keys ? key_order{true}(*a.slot, *b.slot) : a.word < b.word;
        }

        bool has_byte_keys;
    };

    struct by_key_reversed {
        bool operator()(const keyed& a, const keyed& b) const { return less(b, a); }

        by_key less;
    };

    [[gnu::always_inline]] void add(key_slot& slot, bool is_in_turn) {
        const event_time time = slot.timers.first().time;
        if (slot.is_queued) {
            if (slot.queued_for <= time) return;
            forget(slot);
        }
        slot.is_queued = true;
        slot.queued_for = time;
        if (has_started_ && time <= current_) [[unlikely]] {
            return add_in_past(slot, is_in_turn);
        }
        file({time, &slot});
    }

    [[nodiscard]] bool is_firing() const noexcept {
        return next_ != firing_.size() || !joined_.empty();
    }

    [[nodiscard]] bool joined_is_first() const {
        return !joined_.empty() &&
               (next_ == firing_.size() || by_key_(joined_.front(), firing_[next_]));
    }

    [[nodiscard]] std::size_t first_bucket() const noexcept {
        return static_cast<std::size_t>(std::countr_zero(used_));
    }

    void step_on(const slot_index<>& index) noexcept {
        if (++next_ + 4 >= firing_.size()) return;
        key_slot::prefetch(firing_[next_ + 4].slot);
        index.prefetch(firing_[next_ + 4].word);
    }

    static bool take(const entry& taken) noexcept {
        if (!taken.is_current()) return false;
        taken.slot->is_queued = false;
        return true;
    }

    [[gnu::always_inline]] void file(const entry& added) {
        const auto difference = static_cast<std::uint64_t>(added.time ^ current_);
        const auto index = static_cast<std::size_t>(63 - std::countl_zero(difference | 1U));
        bucket& into = buckets_[index];
        into.entries.push_back(added);
        into.earliest = std::min(into.earliest, added.time);
        used_ |= std::uint64_t{1} << index;
        ++filed_;
    }

    /// Moves a bucket's entries to `spare_`.
    void empty_bucket(std::size_t index) noexcept {
        // Frees a large buffer. Otherwise each of the 64 buckets would end up with one.
        if (spare_.size() > 65536) spare_ = plain_vector<entry>();
        spare_.clear();
        std::swap(spare_, buckets_[index].entries);
        buckets_[index].earliest = end_of_time;
        used_ &= ~(std::uint64_t{1} << index);
        filed_ -= spare_.size();
    }

    [[gnu::noinline]] void start_next_time() {
        const std::size_t index = first_bucket();
        has_started_ = true;
        current_ = buckets_[index].earliest;
        firing_.clear();
        next_ = 0;
        empty_bucket(index);
        for (const entry& each : spare_) {
            if (spare_.end() - &each > 8 && (index < 6 || (&each)[8].time == current_)) {
                key_slot::prefetch((&each)[8].slot);  // whose turn is near
            } else if (index < 6) {
                key_slot::prefetch(each.slot);
            }
            if (each.time != current_) {
                file(each);
            } else if (each.is_current() && !each.slot->is_firing) {
                each.slot->is_firing = true;
                firing_.push_back({each.slot->tag, each.slot});
            } else if (stale_ != 0) {
                --stale_;
            }
        }
        if (spare_.size() > 65536) spare_ = plain_vector<entry>();
        if (firing_.size() > 1) sort_firing();
    }

    /// Many integer keys are sorted a byte at a time, which has no branches to mispredict.
    void sort_firing() {
        if (by_key_.has_byte_keys || firing_.size() < 256) {
            return std::sort(firing_.begin(), firing_.end(), by_key_);
        }
        std::uint64_t differing = 0;
        for (const keyed& each : firing_) differing |= each.word ^ firing_[0].word;
        for (unsigned shift = 0; shift < 64; shift += 8) {
            if ((differing >> shift & 0xFFU) != 0) sort_by_byte(shift);
        }
    }

    void sort_by_byte(unsigned shift) {
        std::array<std::size_t, 257> starts{};
        for (const keyed& each : firing_) ++starts[(each.word >> shift & 0xFFU) + 1];
        for (std::size_t byte = 1; byte < starts.size(); ++byte) starts[byte] += starts[byte - 1];
        sorted_.resize(firing_.size());
        for (const keyed& each : firing_) sorted_[starts[each.word >> shift & 0xFFU]++] = each;
        firing_.swap(sorted_);
    }

    [[gnu::noinline]] void add_in_past(key_slot& slot, bool is_in_turn) {
        if (slot.queued_for == current_ && slot.is_firing) return;
        const keyed added{slot.tag, &slot};
        if (slot.queued_for == current_ && is_in_turn) {
            // A key that was taken for missed has its turn to come, if it follows this one.
            std::erase_if(missed_, [&](const entry& each) {
                const bool follows = each.time == current_ && each.is_current() &&
                                     by_key_(added, {each.slot->tag, each.slot});
                if (follows) join(*each.slot);
                return follows;
            });
            return join(slot);
        }
        if (slot.queued_for == current_ && is_firing() &&
            by_key_(joined_is_first() ? joined_.front() : firing_[next_], added)) {
            return join(slot);
        }
        // They are visited in any order, and all count as due at the earliest of their times.
        earliest_missed_ =
            missed_.empty() ? slot.queued_for : std::min(earliest_missed_, slot.queued_for);
        missed_.push_back({slot.queued_for, &slot});
    }

    void join(key_slot& slot) {
        if (std::exchange(slot.is_firing, true)) return;
        joined_.push_back({slot.tag, &slot});
        std::push_heap(joined_.begin(), joined_.end(), by_key_reversed{by_key_});
    }

    /// A slot that came back to a time has two entries for it, and keeps one.
    [[gnu::noinline]] void drop_stale() {
        for (std::size_t index = 0; index < buckets_.size(); ++index) {
            empty_bucket(index);
            for (const entry& each : spare_) {
                if (!each.is_current() || each.slot->is_marked) continue;
                each.slot->is_marked = true;
                file(each);
            }
            for (const entry& each : spare_) each.slot->is_marked = false;
        }
        stale_ = 0;
    }

    by_key by_key_;
    std::array<bucket, 64> buckets_;
    std::uint64_t used_ = 0;  // a bit for each bucket that has entries
    std::size_t filed_ = 0;
    std::size_t stale_ = 0;
    plain_vector<entry> spare_;

    // The time that is being fired, or was last.
    event_time current_ = start_of_time;
    bool has_started_ = false;
    std::vector<keyed> firing_;
    std::vector<keyed> sorted_;
    std::size_t next_ = 0;
    std::vector<keyed> joined_;  // a heap of those that were added for this time, and still can be

    std::vector<entry> missed_;
    event_time earliest_missed_ = end_of_time;
};

}  // namespace tidegate::detail
