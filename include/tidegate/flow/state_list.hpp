// A checkpoint writes a changed `std::vector` whole, however little of it has changed. A
// `state_list` in a key's state knows which of its entries are new, and only those are written.
//
//     .process<tidegate::state_list<click>, std::size_t>("recent", [](auto& at, const click& one) {
//         auto& clicks = at.state();
//         clicks.push_back(one);
//         while (clicks.front().time < one.time - 60'000) clicks.pop_front();
//         at.emit(clicks.size());
//     })
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/state/stored_items.hpp>

namespace tidegate {

/// A sequence that grows at its back and shrinks at either end. It can be a key's whole state, or
/// any part of that state. It has the shape of a `std::vector<T>`.
///
/// Entries are `const`, but for the one that `change` gives. Adding or removing an entry
/// invalidates references and iterators.
template <class T>
class state_list {
public:
    using value_type = T;
    using const_iterator = typename std::vector<T>::const_iterator;

    state_list() = default;
    state_list(const state_list& other)
        requires std::copy_constructible<T>
        : items_(other.begin(), other.end()) {}
    state_list(state_list&& other) noexcept { swap(other); }
    state_list& operator=(state_list other) noexcept {
        swap(other);
        return *this;
    }
    ~state_list() = default;

    [[nodiscard]] bool empty() const noexcept { return size() == 0; }
    [[nodiscard]] std::size_t size() const noexcept { return items_.size() - removed_; }

    [[nodiscard]] const_iterator begin() const noexcept {
        return items_.begin() + static_cast<std::ptrdiff_t>(removed_);
    }
    [[nodiscard]] const_iterator end() const noexcept { return items_.end(); }

    /// These, `change`, `pop_front` and `pop_back` throw `errc::invalid_argument` if there is no
    /// such entry.
    [[nodiscard]] decltype(auto) operator[](std::size_t index) const { return items_[at(index)]; }
    [[nodiscard]] decltype(auto) front() const { return (*this)[0]; }
    [[nodiscard]] decltype(auto) back() const { return (*this)[size() - 1]; }

    /// The entry, to change before the function for the record or the timer ends.
    decltype(auto) change(std::size_t index) {
        const std::size_t place = at(index);
        if (changes_) changes_->note(changes_->first + index);
        return items_[place];
    }

    void push_back(T value) { items_.push_back(std::move(value)); }

    void pop_front() {
        removed_ = at(0) + 1;
        if (changes_) ++changes_->first;
        if (removed_ < size()) return;
        std::vector<T> rest;
        rest.reserve(2 * size());
        for (; removed_ < items_.size(); ++removed_) rest.push_back(std::move(items_[removed_]));
        items_.swap(rest);
        removed_ = 0;
    }

    void pop_back() {
        (void)at(0);
        items_.pop_back();
        if (changes_) changes_->note_end(changes_->first + size());
    }

    void clear() noexcept { *this = {}; }

    friend bool operator==(const state_list& a, const state_list& b) {
        return std::equal(a.begin(), a.end(), b.begin(), b.end());
    }

private:
    friend detail::standard_codec<state_list>;

    [[nodiscard]] std::size_t at(std::size_t index) const {
        if (index < size()) return removed_ + index;
        detail::raise(errc::invalid_argument,
                      "a state_list of " + std::to_string(size()) + " entries has no such entry");
    }

    void swap(state_list& other) noexcept {
        items_.swap(other.items_);
        std::swap(removed_, other.removed_);
        changes_.swap(other.changes_);
    }

    std::vector<T> items_;
    std::size_t removed_ = 0;  // from the front of `items_`, and still there
    mutable std::unique_ptr<detail::item_changes<>> changes_;  // null unless it is stored apart
};

/// @cond
template <encodable T>
struct detail::standard_codec<state_list<T>> {
    using stored_as = std::vector<T>;

    static void encode(const state_list<T>& list, byte_writer& out) {
        auto& changes = list.changes_;
        const auto put = [](const T& item, byte_writer& to) { codec<T>{}.encode(item, to); };
        if (out.keeper == nullptr || !changes || !out.keeper->has(changes->stored)) {
            if (put_in_place(list, out, put)) return;
            changes = std::make_unique<item_changes<>>(item_range{out.keeper->new_id()});
        }
        changes->store(out, list.size(), [&](std::uint64_t index, byte_writer& to) {
            put(list[index - changes->first], to);
        });
    }

    static state_list<T> decode(byte_reader& in) {
        const item_range stored = items_of_next(in);
        state_list<T> list;
        list.items_ = standard_codec<std::vector<T>>::decode(in);
        if (stored.id != 0) list.changes_ = std::make_unique<item_changes<>>(stored);
        return list;
    }
};
/// @endcond

}  // namespace tidegate
