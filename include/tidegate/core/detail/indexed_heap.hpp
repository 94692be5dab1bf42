// A heap whose entries know where they are, so that any of them can be changed or taken out.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <tidegate/core/detail/prefetch.hpp>

namespace tidegate::detail {

/// A callable that the heap tells whenever an entry moves to a new index.
template <class P, class Entry>
concept place_keeper = std::invocable<const P&, const Entry&, std::size_t>;

/// The least entry, by `<`, is at index 0. Each entry has four children, which halves both the
/// moves to report and the cache lines to load.
template <std::copyable Entry>
class indexed_heap {
public:
    [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
    [[nodiscard]] std::size_t capacity() const noexcept { return entries_.capacity(); }

    [[nodiscard]] const Entry& operator[](std::size_t place) const noexcept {
        return entries_[place];
    }

    /// Grows or shrinks the room, to no less than size().
    void set_capacity(std::size_t room) {
        std::vector<Entry> moved;
        moved.reserve(room);
        moved.assign(entries_.begin(), entries_.end());
        entries_.swap(moved);
    }

    /// There must be room.
    void push(const Entry& added, const place_keeper<Entry> auto& keeper) noexcept {
        entries_.push_back(added);
        replace(size() - 1, added, keeper);
    }

    void erase(std::size_t place, const place_keeper<Entry> auto& keeper) noexcept {
        const Entry last = entries_.back();
        entries_.pop_back();
        if (place != size()) replace(place, last, keeper);
    }

    /// Moves the hole up or down to where `entry` belongs, and puts it there.
    void replace(std::size_t hole, Entry entry, const place_keeper<Entry> auto& keeper) noexcept {
        const auto fill_from = [&](std::size_t other) {
            keeper(entries_[hole] = entries_[other], hole);
            hole = other;
        };
        while (hole != 0 && entry < entries_[parent_of(hole)]) fill_from(parent_of(hole));
        while (first_child_of(hole) < size()) {
            const std::size_t child = least_of_children(first_child_of(hole));
            if (!(entries_[child] < entry)) break;
            fill_from(child);
        }
        keeper(entries_[hole] = entry, hole);
    }

private:
    static constexpr std::size_t fan_out = 4;

    static std::size_t parent_of(std::size_t place) noexcept { return (place - 1) / fan_out; }
    static std::size_t first_child_of(std::size_t place) noexcept { return place * fan_out + 1; }

    /// The order of siblings cannot be predicted, so they are compared without a branch, while
    /// their own children load.
    [[nodiscard]] std::size_t least_of_children(std::size_t first) const noexcept {
        prefetch_children_of(first);
        const auto lesser = [this](std::size_t one, std::size_t other) {
            return one + (other - one) * std::size_t{entries_[other] < entries_[one]};
        };
        const std::size_t last = size() - 1;
        return lesser(lesser(first, std::min(first + 1, last)),
                      lesser(std::min(first + 2, last), std::min(first + 3, last)));
    }

    void prefetch_children_of(std::size_t first_sibling) const noexcept {
        constexpr std::size_t line = 64;
        const std::size_t first = first_child_of(first_sibling);
        if (first >= size()) return;
        for (std::size_t offset = 0; offset <= fan_out * fan_out * sizeof(Entry); offset += line) {
            prefetch_line(reinterpret_cast<std::uintptr_t>(&entries_[first]) + offset);
        }
    }

    std::vector<Entry> entries_;
};

}  // namespace tidegate::detail
