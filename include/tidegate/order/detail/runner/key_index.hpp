// A hash table of objects that hold their own key and link, so that it allocates nothing for them.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <tidegate/order/detail/key_check.hpp>

namespace tidegate::detail {

/// A `Node` has a `key`, its `hash`, and a pointer `chain` for the index to use.
///
/// Unlike std::unordered_map, it erases by pointer without hashing again and touches no node in
/// another bucket, which matters when thousands of keys in flight compete for the cache.
template <class Key, class Node, class Hash, class Equal>
    requires std::invocable<const Hash&, const Key&>
class key_index {
public:
    /// Where a key is, or would go.
    struct position {
        Node* found;
        std::uint64_t hash;
    };

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Throws `errc::invalid_argument` for a key that could never be found.
    [[nodiscard]] position find(const Key& key) const {
        // std::hash leaves integers as they are; multiplying spreads them into the high bits.
        const std::uint64_t hash = static_cast<std::uint64_t>(hash_(key)) * 0x9E3779B97F4A7C15U;
        Node* const found = find(key, hash);
        check_key(key, equal_, found != nullptr);
        return {found, hash};
    }

    [[nodiscard]] Node* find(const Key& key, std::uint64_t hash) const {
        Node* each = buckets_[hash >> shift_];
        while (each != nullptr && !(each->hash == hash && equal_(each->key, key))) {
            each = each->chain;
        }
        return each;
    }

    /// Call it before each add().
    [[gnu::always_inline]] void make_room() {
        if (size_ == capacity_) [[unlikely]] {
            rehash(64 - shift_ + 1);
        }
    }

    [[gnu::always_inline]] void add(Node& added) noexcept {
        link(added);
        ++size_;
    }

    [[gnu::always_inline]] void remove(const Node& gone) noexcept {
        link_to(gone) = gone.chain;
        --size_;
    }

    /// `added` has the same hash.
    void replace(const Node& gone, Node& added) noexcept {
        added.chain = gone.chain;
        link_to(gone) = &added;
    }

    /// Gives back the buckets that many more keys once needed.
    void shrink() {
        unsigned bits = first_bits;
        while (size_ * buckets_per_node >> bits != 0) ++bits;
        rehash(bits);
    }

    /// `visit` may remove the node that it is given.
    template <std::invocable<Node&> Visit>
    void for_each(Visit visit) const {
        visit_all(buckets_, visit);
    }

private:
    static constexpr unsigned first_bits = 4;
    static constexpr std::size_t buckets_per_node = 4;  // at the least, so chains are rare

    static void visit_all(const std::vector<Node*>& buckets, auto visit) {
        for (Node* each : buckets) {
            while (each != nullptr) visit(*std::exchange(each, each->chain));
        }
    }

    void link(Node& node) noexcept {
        node.chain = std::exchange(buckets_[node.hash >> shift_], &node);
    }

    [[gnu::always_inline]] Node*& link_to(const Node& node) noexcept {
        Node** link = &buckets_[node.hash >> shift_];
        while (*link != &node) link = &(*link)->chain;
        return *link;
    }

    [[gnu::noinline]] void rehash(unsigned bits) {
        const auto old = std::exchange(buckets_, std::vector<Node*>(std::size_t{1} << bits));
        shift_ = 64 - bits;
        capacity_ = buckets_.size() / buckets_per_node;
        visit_all(old, [this](Node& each) { link(each); });
    }

    std::vector<Node*> buckets_ = std::vector<Node*>(std::size_t{1} << first_bits);
    unsigned shift_ = 64 - first_bits;
    std::size_t size_ = 0;
    std::size_t capacity_ = buckets_.size() / buckets_per_node;
    [[no_unique_address]] Hash hash_{};
    [[no_unique_address]] Equal equal_{};
};

}  // namespace tidegate::detail
