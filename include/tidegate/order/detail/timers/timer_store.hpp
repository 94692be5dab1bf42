// The pending event timers of a runner: each key's in order, and the keys by their earliest.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <set>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/detail/indexed_heap.hpp>
#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/order/detail/runner/key_table.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate::detail {

/// A sorted set of times. Most keys have one timer, so the earliest needs no node.
template <std::totally_ordered Time>
class time_set {
public:
    [[nodiscard]] bool empty() const noexcept { return empty_; }
    [[nodiscard]] Time earliest() const noexcept { return earliest_; }

    bool insert(Time time) {
        if (std::exchange(empty_, false)) {
            earliest_ = time;
            return true;
        }
        if (time == earliest_) return false;
        if (!rest_) rest_ = std::make_unique<std::set<Time>>();
        const std::size_t before = rest_->size();
        if (time > earliest_) {
            rest_->insert(rest_->end(), time);
        } else {
            rest_->insert(rest_->begin(), earliest_);
            earliest_ = time;
        }
        return rest_->size() != before;
    }

    bool erase(Time time) noexcept {
        if (empty_) return false;
        if (time != earliest_) {
            if (!rest_ || rest_->erase(time) == 0) return false;
        } else if (rest_ && !rest_->empty()) {
            earliest_ = *rest_->begin();
            rest_->erase(rest_->begin());
        } else {
            empty_ = true;
        }
        if (rest_ && rest_->empty()) rest_.reset();
        return true;
    }

    template <std::invocable<Time> Visit>
    void for_each(Visit visit) const {
        if (!empty_) visit(earliest_);
        if (!rest_) return;
        for (const Time time : *rest_) visit(time);
    }

private:
    Time earliest_ = 0;
    std::unique_ptr<std::set<Time>> rest_;
    bool empty_ = true;
};

struct key_timers {
    static constexpr std::size_t not_in_heap = ~std::size_t{0};

    [[no_unique_address]] time_set<event_time> times;
    bool is_held = false;             // the runner's active key points here
    std::size_t place = not_in_heap;  // in the heap
};

/// A key is *held* while it has work in the runner. A key that is not held has timers, and is in a
/// heap by its earliest. A held key may have no timer, and may be out of the heap until it is
/// released.
template <std::copy_constructible Key, class Hash, class Equal>
class timer_store {
    using table = key_table<Key, key_timers, Hash, Equal>;

public:
    using entry = typename table::entry;

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] std::size_t keys() const noexcept { return keys_; }

    /// Whether a key in the heap has a timer at `time` or before.
    [[nodiscard]] bool has_timer_by(event_time time) const noexcept {
        return !heap_.empty() && first_time() <= time;
    }

    [[nodiscard]] event_time first_time() const noexcept { return heap_[0].time; }
    [[nodiscard]] entry& first() const noexcept { return static_cast<entry&>(*heap_[0].key); }

    /// `hash` is from another `key_table` of the same kind. Null if the key has no entry.
    [[nodiscard]] entry* find(const Key& key, std::uint64_t hash) const {
        return table_.find(key, hash);
    }

    /// The key's entry, made if need be. Follow it with release().
    entry& hold(const Key& key) {
        const auto where = table_.find(key);
        // So that release() cannot fail.
        if (table_.size() >= heap_.capacity()) heap_.set_capacity(2 * table_.size() + 1);
        entry& held = where.found != nullptr ? *where.found : table_.insert(Key(key), where.hash);
        held.is_held = true;
        return held;
    }

    void release(entry& held) noexcept {
        held.is_held = false;
        if (held.times.empty()) return forget(held);
        if (held.place != key_timers::not_in_heap) return;
        heap_.push({held.times.earliest(), &held}, note_place);
    }

    bool set(entry& held, event_time time) {
        const bool had_none = held.times.empty();
        if (!held.times.insert(time)) return false;
        ++size_;
        if (had_none) ++keys_;
        reorder(held);
        return true;
    }

    bool erase(entry& held, event_time time) noexcept {
        if (!held.times.erase(time)) return false;
        --size_;
        if (held.times.empty()) {
            --keys_;
            remove_from_heap(held);
        }
        reorder(held);
        return true;
    }

    void remove_from_heap(entry& held) noexcept {
        const std::size_t hole = std::exchange(held.place, key_timers::not_in_heap);
        if (hole != key_timers::not_in_heap) heap_.erase(hole, note_place);
    }

    /// Call it only while no key is held. The heap then has every key, and is faster to walk than
    /// the table.
    template <std::invocable<const Key&, event_time> Visit>
    void for_each(Visit& visit) const {
        constexpr std::size_t look_ahead = 8;
        for (std::size_t place = 0; place < heap_.size(); ++place) {
            if (place + look_ahead < heap_.size()) prefetch_node(heap_[place + look_ahead].key);
            const entry& each = static_cast<const entry&>(*heap_[place].key);
            each.times.for_each([&](event_time time) { call_to_end(visit, each.key, time); });
        }
    }

private:
    struct heap_entry {
        event_time time;  // a copy of the key's earliest, so that comparing loads no entry
        key_timers* key;

        bool operator<(const heap_entry& other) const noexcept { return time < other.time; }
    };

    static constexpr auto note_place = [](const heap_entry& moved, std::size_t place) {
        moved.key->place = place;
    };

    static constexpr std::size_t small = 1024;  // room for so many keys is always kept

    void forget(entry& unused) noexcept {
        table_.erase(unused);
        if (heap_.capacity() <= small || table_.size() >= heap_.capacity() / 16) return;
        try {
            heap_.set_capacity(2 * table_.size());
            table_.shrink();
        } catch (const std::bad_alloc&) {
            return;  // the larger ones serve as well
        }
    }

    void reorder(entry& held) noexcept {
        if (held.place == key_timers::not_in_heap) return;
        const event_time earliest = held.times.earliest();
        if (heap_[held.place].time != earliest)
            heap_.replace(held.place, {earliest, &held}, note_place);
    }

    table table_;
    indexed_heap<heap_entry> heap_;
    std::size_t size_ = 0;
    std::size_t keys_ = 0;  // with a timer
};

}  // namespace tidegate::detail
