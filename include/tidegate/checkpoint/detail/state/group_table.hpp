// One key group in memory. Its entries lie in one block of bytes, and it knows which of them have
// changed since they were last saved.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// Each entry is a header, its key, and room for its value.
struct entry_block {
    struct header {
        static constexpr std::uint32_t erased = UINT32_MAX;           // as `value_size`
        static constexpr std::uint32_t unchanged = UINT32_MAX;        // as `saved_size`
        static constexpr std::uint32_t never_saved = UINT32_MAX - 1;  // as `saved_size`

        std::uint32_t key_size;
        std::uint32_t value_size;
        std::uint32_t room;
        std::uint32_t saved_size;  // of the key and the value that were last saved

        [[nodiscard]] std::size_t span() const noexcept { return sizeof(header) + key_size + room; }

        [[nodiscard]] std::uint32_t size_when_saved() const noexcept {
            return saved_size == unchanged ? key_size + value_size : saved_size;
        }
    };

    [[nodiscard]] header header_at(std::size_t at) const noexcept {
        header found{};
        std::memcpy(&found, &bytes[at], sizeof found);
        return found;
    }

    [[nodiscard]] std::string_view key_at(std::size_t at) const noexcept {
        return {&bytes[at + sizeof(header)], header_at(at).key_size};
    }

    [[nodiscard]] std::string_view value_at(std::size_t at) const noexcept {
        const header entry = header_at(at);
        return {&bytes[at + sizeof(header) + entry.key_size], entry.value_size};
    }

    void set_header(std::size_t at, const header& entry) noexcept {
        std::memcpy(&bytes[at], &entry, sizeof entry);
    }

    /// Leaves the value a little room to grow.
    std::size_t append(std::string_view key, std::string_view value, std::uint32_t saved_size) {
        const header entry{
            static_cast<std::uint32_t>(key.size()), static_cast<std::uint32_t>(value.size()),
            static_cast<std::uint32_t>(value.size() + value.size() / 8 + 4), saved_size};
        const std::size_t at = bytes.size();
        bytes.resize(at + entry.span());
        set_header(at, entry);
        key.copy(&bytes[at + sizeof entry], key.size());
        value.copy(&bytes[at + sizeof entry + key.size()], value.size());
        return at;
    }

    std::string bytes;
};

template <class = on_use>
class group_table {
public:
    [[nodiscard]] std::size_t size() const noexcept { return count_; }

    /// Valid until the next change.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const noexcept {
        const slot& found = slots_[place_of(key, hash_of(key))];
        if (found.at == vacant) return std::nullopt;
        return block_.value_at(found.at);
    }

    void for_each(std::invocable<std::string_view, std::string_view> auto&& visit) const {
        for_each_offset([&](std::size_t at) { visit(block_.key_at(at), block_.value_at(at)); });
    }

    /// Visits entries in the order of their hashes, from the hash `from`, until one does not fit
    /// by its size. Returns the hash to go on from, which no change to the table makes stale.
    std::optional<std::uint64_t> scan(
        std::uint64_t from, std::predicate<std::size_t> auto&& fits,
        std::invocable<std::string_view, std::string_view> auto&& visit) const {
        std::optional<std::uint64_t> last;
        std::vector<slot> neighbours;
        for (std::size_t home = home_of(from); home < slots_.size(); ++home) {
            neighbours.clear();
            for (std::size_t i = home; slots_[i].at != vacant; i = after(i)) {
                const slot& each = slots_[i];
                if (home_of(each.hash) == home && each.hash >= from) neighbours.push_back(each);
            }
            std::ranges::sort(neighbours, {}, &slot::hash);
            for (const slot& each : neighbours) {
                const std::string_view key = block_.key_at(each.at);
                const std::string_view value = block_.value_at(each.at);
                // A cursor cannot point between two entries with one hash.
                if (last != each.hash && !fits(key.size() + value.size())) return each.hash;
                visit(key, value);
                last = each.hash;
            }
        }
        return std::nullopt;
    }

    void put(std::string_view key, std::string_view value) { store<true>(key, value); }

    /// As `put`, for an entry that is saved already.
    void load(std::string_view key, std::string_view value) { store<false>(key, value); }

    /// If the key has a saved entry, gives the size of that entry's key and value.
    std::optional<std::size_t> erase(std::string_view key) {
        std::size_t hole = place_of(key, hash_of(key));
        if (slots_[hole].at == vacant) return std::nullopt;
        const std::uint32_t saved_size = block_.header_at(slots_[hole].at).size_when_saved();
        abandon(slots_[hole].at);
        --count_;
        // Moves back each later slot whose probe passed the hole, so that a lookup still finds it.
        const std::size_t mask = slots_.size() - 1;
        for (std::size_t i = after(hole); slots_[i].at != vacant; i = after(i)) {
            if (((i - home_of(slots_[i].hash)) & mask) >= ((i - hole) & mask)) {
                slots_[std::exchange(hole, i)] = slots_[i];
            }
        }
        slots_[hole] = {};
        compact_if_sparse();
        if (saved_size == header::never_saved) return std::nullopt;
        return saved_size;
    }

    /// Gives `save` each entry that `put` has changed, and the size of the saved entry that it
    /// replaces, or 0.
    void save_changes(std::invocable<std::string_view, std::string_view, std::size_t> auto&& save) {
        for (const std::size_t at : changed_) {
            header entry = block_.header_at(at);
            if (entry.value_size == header::erased) continue;
            save(block_.key_at(at), block_.value_at(at),
                 entry.saved_size == header::never_saved ? 0 : entry.saved_size);
            entry.saved_size = header::unchanged;
            block_.set_header(at, entry);
        }
        if (changed_.capacity() > 4 * changed_.size() + 64) changed_ = std::vector<std::size_t>();
        changed_.clear();
    }

    /// Makes every entry a change that replaces nothing.
    void forget_saved() {
        changed_.clear();
        for_each_offset([&](std::size_t at) {
            header entry = block_.header_at(at);
            entry.saved_size = header::never_saved;
            block_.set_header(at, entry);
            changed_.push_back(at);
        });
    }

private:
    using header = entry_block::header;

    static constexpr std::size_t vacant = SIZE_MAX;

    struct slot {
        std::size_t at = vacant;
        std::uint64_t hash = 0;
    };

    [[nodiscard]] std::uint64_t hash_of(std::string_view key) const noexcept {
        return table_hash(key) * salt_;
    }
    [[nodiscard]] std::size_t home_of(std::uint64_t hash) const noexcept { return hash >> shift_; }
    [[nodiscard]] std::size_t after(std::size_t place) const noexcept {
        return (place + 1) & (slots_.size() - 1);
    }

    /// The key's slot, or the vacant one that it would get.
    [[nodiscard]] std::size_t place_of(std::string_view key, std::uint64_t hash) const noexcept {
        for (std::size_t i = home_of(hash);; i = after(i)) {
            const slot& each = slots_[i];
            if (each.at == vacant || (each.hash == hash && block_.key_at(each.at) == key)) return i;
        }
    }

    void for_each_offset(auto&& visit) const {
        for (std::size_t at = 0; at < block_.bytes.size(); at += block_.header_at(at).span()) {
            if (block_.header_at(at).value_size != header::erased) visit(at);
        }
    }

    template <bool IsChange>
    void store(std::string_view key, std::string_view value) {
        // If all tables had one order, a table that is filled from a scan would pile up its keys.
        if (count_ == 0) salt_ = XXH3_64bits_withSeed(key.data(), key.size(), 1) | 1U;
        const std::uint64_t hash = hash_of(key);
        slot& found = slots_[place_of(key, hash)];
        std::uint32_t saved_size = IsChange ? header::never_saved : header::unchanged;
        if (found.at == vacant) {
            ++count_;
        } else {
            header entry = block_.header_at(found.at);
            if (IsChange) saved_size = entry.size_when_saved();
            if (value.size() <= entry.room && entry.room <= 2 * value.size() + 32) {
                if (IsChange && entry.saved_size == header::unchanged) changed_.push_back(found.at);
                entry.value_size = static_cast<std::uint32_t>(value.size());
                entry.saved_size = saved_size;
                block_.set_header(found.at, entry);
                value.copy(&block_.bytes[found.at + sizeof entry + key.size()], value.size());
                return;
            }
            abandon(found.at);
        }
        found = {block_.append(key, value, saved_size), hash};
        if (IsChange) changed_.push_back(found.at);
        if (2 * count_ > slots_.size()) resize_index(2 * slots_.size());
        compact_if_sparse();
    }

    void abandon(std::size_t at) noexcept {
        header entry = block_.header_at(at);
        entry.value_size = header::erased;
        block_.set_header(at, entry);
        abandoned_ += entry.span();
    }

    void resize_index(std::size_t size) {
        const std::vector<slot> old = std::exchange(slots_, std::vector<slot>(size));
        shift_ = static_cast<unsigned>(64 - std::countr_zero(size));
        for (const slot& each : old) {
            if (each.at == vacant) continue;
            std::size_t i = home_of(each.hash);
            while (slots_[i].at != vacant) i = after(i);
            slots_[i] = each;
        }
    }

    void compact_if_sparse() {
        if (abandoned_ < 4096 || 2 * abandoned_ < block_.bytes.size()) return;
        std::string dense;
        dense.reserve(block_.bytes.size() - abandoned_);
        changed_.clear();
        for (slot& each : slots_) {
            if (each.at == vacant) continue;
            const std::size_t from = std::exchange(each.at, dense.size());
            const header entry = block_.header_at(from);
            dense.append(block_.bytes, from, entry.span());
            if (entry.saved_size != header::unchanged) changed_.push_back(each.at);
        }
        block_.bytes.swap(dense);
        abandoned_ = 0;
        std::size_t size = slots_.size();
        while (size > 8 && size > 8 * count_) size /= 2;
        if (size != slots_.size()) resize_index(size);
    }

    entry_block block_;
    std::vector<slot> slots_ = std::vector<slot>(2);  // a power of two, and at most half full
    unsigned shift_ = 63;                             // leaves the bits that number a slot
    std::uint64_t salt_ = 1;
    std::size_t count_ = 0;
    std::size_t abandoned_ = 0;         // bytes
    std::vector<std::size_t> changed_;  // offsets, of which some may be abandoned
};

}  // namespace tidegate::detail
