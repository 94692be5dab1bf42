// The least that the floor's queries need to keep state by key, by window and by time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "nexmark/floor/events.hpp"

namespace bench::nexmark {

/// Open addressing with linear probing, at most half full. Keys are not negative.
template <class Value>
class flat_map {
public:
    Value* find(number key) {
        slot& entry = slots_[probe(key)];
        return entry.key == key ? &entry.value : nullptr;
    }

    Value& operator[](number key) {
        std::size_t at = probe(key);
        if (slots_[at].key != key) {
            if (++size_ * 2 > slots_.size()) {
                grow();
                at = probe(key);
            }
            slots_[at].key = key;
        }
        return slots_[at].value;
    }

    /// The key must be present. Shifts later entries back, so there are no tombstones.
    void erase(number key) {
        std::size_t hole = probe(key);
        for (std::size_t at = (hole + 1) & mask_; slots_[at].key != vacant; at = (at + 1) & mask_) {
            if (((at - home(slots_[at].key)) & mask_) >= ((at - hole) & mask_)) {
                slots_[hole] = slots_[at];
                hole = at;
            }
        }
        slots_[hole] = {};
        --size_;
    }

    void for_each(auto visit) const {
        for (const slot& entry : slots_) {
            if (entry.key != vacant) visit(entry.key, entry.value);
        }
    }

    void clear() {
        std::ranges::fill(slots_, slot{});
        size_ = 0;
    }

private:
    static constexpr number vacant = -1;

    struct slot {
        number key = vacant;
        Value value{};
    };

    [[nodiscard]] std::size_t home(number key) const {
        return static_cast<std::uint64_t>(key) * golden_gamma >> shift_;
    }

    [[nodiscard]] std::size_t probe(number key) const {
        std::size_t at = home(key);
        while (slots_[at].key != key && slots_[at].key != vacant) at = (at + 1) & mask_;
        return at;
    }

    [[gnu::noinline]] void grow() {
        const auto old = std::exchange(slots_, std::vector<slot>(slots_.size() * 2));
        mask_ = slots_.size() - 1;
        --shift_;
        for (const slot& entry : old) {
            if (entry.key != vacant) slots_[probe(entry.key)] = entry;
        }
    }

    std::vector<slot> slots_ = std::vector<slot>(16);
    std::size_t mask_ = 15;
    std::size_t size_ = 0;
    int shift_ = 60;
};

/// Tumbling windows in a ring. Two are open at most, as disorder is shorter than a window.
template <class State, number Length>
class tumbling {
public:
    State& at(number time) {
        const std::uint64_t index = static_cast<std::uint64_t>(time) / Length;
        newest_ = std::max(newest_, index);
        return ring_[index % ring_.size()];
    }

    /// Calls close(start, state) for each window that the watermark ends, oldest first.
    void advance(number watermark, auto close) {
        for (; oldest_ <= newest_; ++oldest_) {
            const auto start = static_cast<number>(oldest_ * Length);
            if (start + Length - 1 > watermark) break;
            State& state = ring_[oldest_ % ring_.size()];
            close(start, state);
            state.clear();
        }
    }

private:
    std::array<State, 2> ring_;
    std::uint64_t oldest_ = (first_time - lag_ms) / Length;
    std::uint64_t newest_ = 0;
};

class timer_heap {
public:
    void set(number time, number key) { heap_.emplace(time, key); }

    void advance(number watermark, auto fire) {
        while (!heap_.empty() && heap_.top().first <= watermark) {
            const number key = heap_.top().second;
            heap_.pop();
            fire(key);
        }
    }

private:
    using timer = std::pair<number, number>;
    std::priority_queue<timer, std::vector<timer>, std::greater<>> heap_;
};

}  // namespace bench::nexmark
