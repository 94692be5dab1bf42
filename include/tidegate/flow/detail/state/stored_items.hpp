// How a `state_list` or a `state_map` has only its changed entries written.
//
// A small collection is stored inside its key's state. A larger one is stored *apart*: each of its
// *items* is an entry of its own in the back end, with the collection's id and an index.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// The items of one collection that is stored apart.
struct item_range {
    std::uint64_t id = 0;  // no other collection of the job has it; 0 for none
    std::uint64_t first = 0;
    std::uint64_t end = 0;

    [[nodiscard]] bool contains(std::uint64_t index) const noexcept {
        return first <= index && index < end;
    }
    friend bool operator==(const item_range&, const item_range&) = default;
};

/// The writer and the reader of a key's state have a keeper. Without one, a collection is whole.
class item_keeper {
public:
    virtual ~item_keeper() = default;

    /// False if the collection has come from elsewhere since this key was last stored.
    [[nodiscard]] virtual bool has(const item_range& stored) const = 0;
    virtual std::uint64_t new_id() = 0;
    /// Says that the collection's items belong at the writer's end, and erases those outside `now`.
    virtual void begin_items(const item_range& now) = 0;
    /// Stores `scratch` as an item of that collection.
    virtual void put_item(std::uint64_t index) = 0;

    /// The collection whose `count` items come next in `in`. Its id is 0 unless they were apart.
    [[nodiscard]] virtual item_range items_at(byte_reader in, std::uint64_t count) const = 0;

    byte_writer scratch;
};

/// Which items of a collection differ from those in the back end.
template <class = on_use>
class item_changes {
public:
    explicit item_changes(const item_range& items) noexcept
        : stored(items), first(items.first), clean_end_(items.end) {}

    void note(std::uint64_t index) {
        if (index >= clean_end_ || (!changed_.empty() && changed_.back() == index)) return;
        if (changed_.size() > 2 * (stored.end - stored.first)) drop_repeats();
        changed_.push_back(index);
    }

    void note_end(std::uint64_t end) noexcept { clean_end_ = std::min(clean_end_, end); }

    /// Calls `put(index, writer)` for the items that have changed.
    void store(byte_writer& out, std::size_t size,
               std::invocable<std::uint64_t, byte_writer&> auto put) {
        item_keeper& keeper = *out.keeper;
        out.put_number(size);
        keeper.begin_items(stored = {stored.id, first, first + size});
        const list_level level;
        const auto store_item = [&](std::uint64_t index) {
            keeper.scratch.clear();
            put(index, keeper.scratch);
            keeper.put_item(index);
        };
        drop_repeats();
        for (const std::uint64_t index : changed_) {
            if (index >= first && index < clean_end_) store_item(index);
        }
        for (auto index = std::max(first, clean_end_); index < stored.end; ++index) {
            store_item(index);
        }
        changed_.clear();
        clean_end_ = stored.end;
    }

    item_range stored;
    std::uint64_t first;  // the index that the collection's first item has now

private:
    void drop_repeats() {
        std::sort(changed_.begin(), changed_.end());
        changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
    }

    std::uint64_t clean_end_;  // items from here on are new
    std::vector<std::uint64_t> changed_;
};

/// A collection whose items have more bytes than this is stored apart.
inline constexpr std::size_t most_bytes_in_place = 1024;

/// Writes the collection as a plain list, unless it is to be stored apart. `put(item, writer)`
/// encodes one item.
template <class Items, class Put>
bool put_in_place(const Items& items, byte_writer& out, Put put) {
    if (out.keeper == nullptr) {
        put_list(items.size(), out, [&] {
            for (const auto& each : items) put(each, out);
        });
        return true;
    }
    byte_writer& trial = out.keeper->scratch;
    trial.clear();
    for (const auto& each : items) {
        const list_level level;
        put(each, trial);
        if (trial.bytes().size() > most_bytes_in_place) return false;
    }
    put_list(items.size(), out, [&] { out.put_encoded(bytes_as_text(trial.bytes())); });
    return true;
}

/// Where the items of the collection that comes next in `in` are stored.
inline item_range items_of_next(byte_reader in) {
    if (in.keeper == nullptr) return {};
    const std::uint64_t count = in.get_number();
    return in.keeper->items_at(in, count);
}

}  // namespace tidegate::detail
