// Gives the entries of a map that is stored apart the indices from 0 up, with no gaps, so that the
// map can be read without a scan.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/flow/detail/state/stored_items.hpp>

namespace tidegate::detail {

/// An entry is known by its address.
template <class Use = on_use>
class item_places : public item_changes<Use> {
public:
    using item_changes<Use>::item_changes;

    [[nodiscard]] const void* at(std::size_t index) const noexcept { return entries_[index]; }

    void add(const void* entry) {
        indices_.emplace(entry, entries_.size());
        entries_.push_back(entry);
    }

    void change(const void* entry) { this->note(indices_.at(entry)); }

    /// The last entry takes the place.
    void remove(const void* entry) {
        const std::size_t index = indices_.at(entry);
        this->note(index);
        indices_.at(entries_[index] = entries_.back()) = index;
        indices_.erase(entry);
        entries_.pop_back();
        this->note_end(entries_.size());
    }

private:
    deferred<std::vector<const void*>, Use> entries_;
    deferred<std::unordered_map<const void*, std::size_t>, Use> indices_;
};

}  // namespace tidegate::detail
