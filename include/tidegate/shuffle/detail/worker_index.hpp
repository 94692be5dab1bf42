// What each worker has, kept so that losing one costs no more than its own share.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/shuffle/partition.hpp>

namespace tidegate::detail {

inline constexpr std::uint32_t no_slot = UINT32_MAX;

/// An item's `slot` is its place in its worker's list, which makes removal constant in time.
template <class Item>
class worker_index {
public:
    void add(worker_id worker, Item& item) {
        std::vector<Item*>& items = lists_[worker];
        items.push_back(&item);
        item.slot = static_cast<std::uint32_t>(items.size() - 1);
    }

    /// Does nothing to an item that is in no list.
    void remove(worker_id worker, Item& item) noexcept {
        if (item.slot == no_slot) return;
        const auto found = lists_.find(worker);
        std::vector<Item*>& items = found->second;
        items.back()->slot = item.slot;
        items[std::exchange(item.slot, no_slot)] = items.back();
        items.pop_back();
        if (items.empty()) lists_.erase(found);
    }

    /// Touches no item: the caller sets each `slot` to `no_slot`.
    std::vector<Item*> take(worker_id worker) noexcept {
        auto node = lists_.extract(worker);
        return node ? std::move(node.mapped()) : std::vector<Item*>{};
    }

    [[nodiscard]] bool contains(worker_id worker) const { return lists_.contains(worker); }

private:
    std::unordered_map<worker_id, std::vector<Item*>> lists_;
};

}  // namespace tidegate::detail
