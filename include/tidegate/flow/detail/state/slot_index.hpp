// Finds a key's slot: a hash table with linear probing, at most half full.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/data/batch.hpp>
#include <tidegate/flow/detail/state/key_slot.hpp>

namespace tidegate::detail {

template <class = on_use>
class slot_index {
public:
    /// For an integer key. Null if the key has no slot.
    [[nodiscard, gnu::always_inline]] key_slot* find(std::uint64_t word) const noexcept {
        const entry* const entries = entries_.data();
        std::size_t at = start_of(word);
        while (entries[at].tag != word && entries[at].slot != nullptr) at = next(at);
        return entries[at].slot;
    }

    /// For any other key.
    [[nodiscard]] key_slot* find(std::uint32_t hash, std::string_view encoded) const noexcept {
        for (std::size_t at = start_of(hash);; at = next(at)) {
            const auto [tag, slot] = entries_[at];
            if (slot == nullptr) return nullptr;
            if (tag == hash && static_cast<byte_key_slot<>*>(slot)->encoded_key.view() == encoded) {
                return slot;
            }
        }
    }

    [[gnu::always_inline]] void prefetch(std::uint64_t tag) const noexcept {
        __builtin_prefetch(entries_.data() + start_of(tag));
    }

    /// For a loop that has come to `record`, and stops at `end`. It asks for the entries and the
    /// slots of the next records, if there are too many to stay in the cache.
    [[gnu::always_inline]] void prefetch(const record_header* record, const record_header* end,
                                         bool has_byte_keys) const noexcept {
        if (size_ < many_ / 8 || end - record <= 16) return;
        prefetch(has_byte_keys ? record[16].hash : record[16].key);
        if (size_ < many_) return;
        const std::uint64_t tag = has_byte_keys ? record[8].hash : record[8].key;
        const entry& likely = entries_[start_of(tag)];
        key_slot::prefetch(likely.tag == tag ? likely.slot : entries_[next(start_of(tag))].slot);
    }

    /// The subtasks of a stage take turns in one cache.
    void share_cache_among(std::size_t subtasks) noexcept {
        many_ = 2 * many_ / std::max<std::size_t>(subtasks, 2);
    }

    void insert(key_slot& slot) {
        if (++size_ * 2 > entries_.size()) grow();
        place({slot.tag, &slot});
    }

    /// Moves later entries back into the gap, so that no search has to step over a tombstone.
    void erase(const key_slot& slot) noexcept {
        std::size_t gap = start_of(slot.tag);
        while (entries_[gap].slot != &slot) gap = next(gap);
        for (std::size_t at = next(gap); entries_[at].slot != nullptr; at = next(at)) {
            if (((at - start_of(entries_[at].tag)) & mask_) >= ((at - gap) & mask_)) {
                entries_[gap] = entries_[at];
                gap = at;
            }
        }
        entries_[gap] = {};
        --size_;
    }

private:
    struct entry {
        std::uint64_t tag = 0;
        key_slot* slot = nullptr;
    };

    /// Multiplies by 2^64 over the golden ratio, which spreads keys that are close together. The
    /// high half is folded in first, for keys that differ only there.
    [[nodiscard]] std::size_t start_of(std::uint64_t tag) const noexcept {
        return (tag ^ tag >> 32U) * 0x9E3779B97F4A7C15U >> shift_;
    }
    [[nodiscard]] std::size_t next(std::size_t at) const noexcept { return (at + 1) & mask_; }

    void place(const entry& added) noexcept {
        std::size_t at = start_of(added.tag);
        while (entries_[at].slot != nullptr) at = next(at);
        entries_[at] = added;
    }

    void grow() {
        const std::vector<entry> old =
            std::exchange(entries_, std::vector<entry>(2 * entries_.size()));
        mask_ = entries_.size() - 1;
        --shift_;
        for (const entry& each : old) {
            if (each.slot != nullptr) place(each);
        }
    }

    std::vector<entry> entries_ = std::vector<entry>(16);
    std::size_t mask_ = 15;
    unsigned shift_ = 60;
    std::size_t size_ = 0;
    std::size_t many_ = 8192;  // slots that do not stay in the cache
};

}  // namespace tidegate::detail
