// A checkpoint writes a changed `std::map` whole, however little of it has changed. A `state_map`
// in a key's state knows which of its entries have changed, and only those are written.
//
//     using basket = tidegate::state_map<std::string, int>;
//     .process<basket, int>("baskets", [](auto& at, const sale& sold) {
//         at.emit(at.state()[sold.product] += sold.count);
//     })
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include <tidegate/flow/detail/state/item_places.hpp>
#include <tidegate/flow/detail/state/pool_allocator.hpp>

namespace tidegate {

/// A map in the order of its keys' `<`. It can be a key's whole state, or any part of that state.
/// It has the shape of a `std::map<Key, Value>`, and that class's rules for iterators.
///
/// Entries are `const`, but for those that `operator[]` and `change` give. Change such an entry
/// before the function for the record or the timer ends.
template <class Key, class Value>
class state_map {
    using tree =
        std::map<Key, Value, std::less<>, detail::pool_allocator<std::pair<const Key, Value>>>;

public:
    using key_type = Key;
    using mapped_type = Value;
    using value_type = std::pair<const Key, Value>;
    using const_iterator = typename tree::const_iterator;

    state_map() = default;
    state_map(const state_map& other)
        requires std::copy_constructible<Value>
        : entries_(other.entries_) {}
    state_map(state_map&& other) noexcept { swap(other); }
    state_map& operator=(state_map other) noexcept {
        swap(other);
        return *this;
    }
    ~state_map() = default;

    [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }
    [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
    [[nodiscard]] const_iterator begin() const noexcept { return entries_.begin(); }
    [[nodiscard]] const_iterator end() const noexcept { return entries_.end(); }

    [[nodiscard]] bool contains(const Key& key) const { return entries_.contains(key); }
    [[nodiscard]] const_iterator find(const Key& key) const { return entries_.find(key); }
    [[nodiscard]] const_iterator lower_bound(const Key& key) const {
        return entries_.lower_bound(key);
    }
    [[nodiscard]] const_iterator upper_bound(const Key& key) const {
        return entries_.upper_bound(key);
    }

    /// The key's value, to change. A key that has none gets `Value{}`.
    Value& operator[](const Key& key) { return change(try_emplace(key).first); }

    Value& change(const_iterator entry) {
        if (places_) places_->change(&*entry);
        return entries_.erase(entry, entry)->second;  // erases nothing, and drops the const
    }

    /// Adds `Value(arguments...)` unless the key is there. Returns the key's entry, and whether
    /// that entry is new.
    template <class... Arguments>
        requires std::constructible_from<Value, Arguments...>
    std::pair<const_iterator, bool> try_emplace(const Key& key, Arguments&&... arguments) {
        const auto found = entries_.try_emplace(key, std::forward<Arguments>(arguments)...);
        if (found.second && places_) places_->add(&*found.first);
        return found;
    }

    /// Returns the entry after it.
    const_iterator erase(const_iterator entry) {
        if (places_) places_->remove(&*entry);
        return entries_.erase(entry);
    }

    /// False if the key was not there.
    bool erase(const Key& key) {
        const auto found = find(key);
        if (found == end()) return false;
        erase(found);
        return true;
    }

    void clear() noexcept { *this = {}; }

    friend bool operator==(const state_map& a, const state_map& b) {
        return a.entries_ == b.entries_;
    }

private:
    friend detail::standard_codec<state_map>;

    void swap(state_map& other) noexcept {
        entries_.swap(other.entries_);
        places_.swap(other.places_);
    }

    tree entries_;
    mutable std::unique_ptr<detail::item_places<>> places_;  // null unless it is stored apart
};

/// @cond
template <encodable Key, encodable Value>
struct detail::standard_codec<state_map<Key, Value>> {
    using stored_as = std::map<Key, Value>;

    static void encode(const state_map<Key, Value>& map, byte_writer& out) {
        auto& places = map.places_;
        if (out.keeper == nullptr || !places || !out.keeper->has(places->stored)) {
            if (put_in_place(map, out, put)) return;
            places = std::make_unique<item_places<>>(item_range{out.keeper->new_id()});
            for (const entry& each : map) places->add(&each);
        }
        places->store(out, map.size(), [&](std::uint64_t index, byte_writer& to) {
            put(*static_cast<const entry*>(places->at(index)), to);
        });
    }

    static state_map<Key, Value> decode(byte_reader& in) {
        const item_range stored = items_of_next(in);
        state_map<Key, Value> map;
        if (stored.id != 0) map.places_ = std::make_unique<item_places<>>(stored);
        get_list(in, [&] {
            const Key key = codec<Key>{}.decode(in);
            const bool is_new = map.try_emplace(key, codec<Value>{}.decode(in)).second;
            if (!is_new) in.fail("a map has the same key twice");
        });
        return map;
    }

private:
    using entry = std::pair<const Key, Value>;

    static void put(const entry& one, byte_writer& out) {
        codec<Key>{}.encode(one.first, out);
        codec<Value>{}.encode(one.second, out);
    }
};
/// @endcond

}  // namespace tidegate
