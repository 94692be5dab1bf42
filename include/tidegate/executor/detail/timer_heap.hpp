// Tasks ordered by deadline, any of which can be taken out in logarithmic time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/indexed_heap.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

/// Names one timer for ever: its slot is reused, but its serial number is not.
struct timer_id {
    std::size_t slot = 0;
    std::uint64_t serial = 0;
};

/// A heap, with a table of slots that says where in it each timer is. Equal deadlines keep
/// the order in which they were added.
template <class = on_use>
class timer_heap {
public:
    [[nodiscard]] bool empty() const noexcept { return heap_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return heap_.size(); }

    [[nodiscard]] time_point earliest() const noexcept {
        return empty() ? time_point::max() : heap_[0].deadline;
    }

    /// If this throws, `work` is untouched.
    timer_id add(time_point deadline, task& work) {
        if (first_free_ == slots_.size()) {
            if (heap_.capacity() <= slots_.size()) heap_.set_capacity(2 * slots_.size() + 1);
            slots_.push_back({.link = slots_.size() + 1});
        }
        const timer_id id{first_free_, ++serials_};
        task_node* node = work.release();
        first_free_ = std::exchange(slots_[id.slot], {node, id.serial, 0}).link;
        heap_.push({deadline, id}, note_place{slots_});
        return id;
    }

    /// Null if that timer is not here any more.
    task_node* remove(timer_id id) noexcept {
        if (id.slot >= slots_.size() || slots_[id.slot].serial != id.serial) return nullptr;
        const slot freed = std::exchange(slots_[id.slot], {.link = first_free_});
        first_free_ = id.slot;
        heap_.erase(freed.link, note_place{slots_});
        return freed.node;
    }

    /// The earliest timer, if its deadline is `now` or before; otherwise null.
    task_node* remove_due(time_point now) noexcept {
        return !empty() && earliest() <= now ? remove(heap_[0].id) : nullptr;
    }

private:
    struct entry {
        time_point deadline;
        timer_id id;

        bool operator<(const entry& other) const noexcept {
            if (deadline == other.deadline) [[unlikely]] {
                return id.serial < other.id.serial;
            }
            return deadline < other.deadline;
        }
    };

    struct slot {
        task_node* node = nullptr;
        std::uint64_t serial = 0;  // 0 while it is free
        std::size_t link = 0;      // its place in the heap, or else the next free slot
    };

    struct note_place {
        void operator()(const entry& moved, std::size_t place) const noexcept {
            slots[moved.id.slot].link = place;
        }

        std::vector<slot>& slots;
    };

    indexed_heap<entry> heap_;
    std::vector<slot> slots_;
    std::size_t first_free_ = 0;
    std::uint64_t serials_ = 0;
};

}  // namespace tidegate::detail
