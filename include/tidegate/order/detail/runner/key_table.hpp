// A hash table of the keys that have work, whose entries stay put and cost no heap call.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <tidegate/core/allocation.hpp>
#include <tidegate/order/detail/key_check.hpp>

namespace tidegate::detail {

/// Unlike std::unordered_map, it erases by pointer without hashing again and touches no entry in
/// another bucket, which matters when thousands of keys in flight compete for the cache.
template <std::move_constructible Key, std::default_initializable Value, class Hash, class Equal>
    requires std::invocable<const Hash&, const Key&>
class key_table {
public:
    struct entry : Value, pooled {
        entry(Key&& k, std::uint64_t h) : key(std::move(k)), hash(h) {}

        const Key key;
        const std::uint64_t hash;
        entry* chain = nullptr;
    };

    /// Where a key is, or would go.
    struct position {
        entry* found;
        std::uint64_t hash;
    };

    key_table() = default;
    key_table(const key_table&) = delete;
    key_table& operator=(const key_table&) = delete;

    ~key_table() {
        for_each([](entry& e) { delete &e; });
    }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Throws `errc::invalid_argument` for a key that could never be found.
    [[nodiscard]] position find(const Key& key) const {
        // std::hash leaves integers as they are; multiplying spreads them into the high bits.
        const std::uint64_t hash = static_cast<std::uint64_t>(hash_(key)) * 0x9E3779B97F4A7C15U;
        entry* const found = find(key, hash);
        check_key(key, equal_, found != nullptr);
        return {found, hash};
    }

    [[nodiscard]] entry* find(const Key& key, std::uint64_t hash) const {
        entry* e = buckets_[hash >> shift_];
        while (e != nullptr && !(e->hash == hash && equal_(e->key, key))) e = e->chain;
        return e;
    }

    entry& insert(Key&& key, std::uint64_t hash) {
        if (size_ * buckets_per_entry >= buckets_.size()) rehash(64 - shift_ + 1);
        auto* added = new entry(std::move(key), hash);
        link(*added);
        ++size_;
        return *added;
    }

    [[gnu::always_inline]] void erase(entry& gone) noexcept {
        entry** link = &buckets_[gone.hash >> shift_];
        while (*link != &gone) link = &(*link)->chain;
        *link = gone.chain;
        --size_;
        delete &gone;
    }

    /// Gives back the buckets that many more keys once needed.
    void shrink() {
        unsigned bits = first_bits;
        while (size_ * buckets_per_entry >> bits != 0) ++bits;
        rehash(bits);
    }

    template <std::invocable<entry&> Visit>
    void for_each(Visit visit) const {
        visit_all(buckets_, visit);
    }

private:
    static constexpr unsigned first_bits = 4;
    static constexpr std::size_t buckets_per_entry = 4;  // at the least, so chains are rare

    static void visit_all(const std::vector<entry*>& buckets, auto visit) {
        for (entry* e : buckets) {
            while (e != nullptr) visit(*std::exchange(e, e->chain));
        }
    }

    void link(entry& e) noexcept { e.chain = std::exchange(buckets_[e.hash >> shift_], &e); }

    [[gnu::noinline]] void rehash(unsigned bits) {
        const auto old = std::exchange(buckets_, std::vector<entry*>(std::size_t{1} << bits));
        shift_ = 64 - bits;
        visit_all(old, [this](entry& e) { link(e); });
    }

    std::vector<entry*> buckets_ = std::vector<entry*>(std::size_t{1} << first_bits);
    unsigned shift_ = 64 - first_bits;
    std::size_t size_ = 0;
    [[no_unique_address]] Hash hash_{};
    [[no_unique_address]] Equal equal_{};
};

}  // namespace tidegate::detail
