// One key group in memory. Its entries lie in one block, so a snapshot is a reference to the block,
// and a write that finds it shared pays for one copy of plain bytes.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// Each entry is a header, its key, and room for its value.
struct entry_block {
    struct header {
        static constexpr std::uint32_t erased = UINT32_MAX;  // as a value's size

        std::uint32_t key_size;
        std::uint32_t value_size;
        std::uint32_t room;

        [[nodiscard]] std::size_t span() const noexcept { return sizeof(header) + key_size + room; }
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

    void for_each(auto&& visit) const {
        for (std::size_t at = 0; at < bytes.size(); at += header_at(at).span()) {
            if (header_at(at).value_size != header::erased) visit(key_at(at), value_at(at));
        }
    }

    std::string bytes;
    std::atomic<std::size_t> snapshots{0};
};

/// A block that does not change while this lives. Any thread may read it.
class frozen_block {
public:
    explicit frozen_block(std::shared_ptr<entry_block> block) noexcept : block_(std::move(block)) {
        ++block_->snapshots;
    }
    frozen_block(frozen_block&&) noexcept = default;
    frozen_block& operator=(frozen_block&&) = delete;

    // Release orders this thread's reads before the writes that follow group_table::unshare().
    ~frozen_block() {
        if (block_) block_->snapshots.fetch_sub(1, std::memory_order_release);
    }

    const entry_block* operator->() const noexcept { return block_.get(); }

private:
    std::shared_ptr<entry_block> block_;
};

template <class Use = on_use>
class group_table {
public:
    /// Valid until the next change.
    [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const noexcept {
        const slot& found = slots_[place_of(key, table_hash(key))];
        if (found.at == vacant) return std::nullopt;
        return block_->value_at(found.at);
    }

    void put(std::string_view key, std::string_view value) {
        unshare();
        const std::size_t hash = table_hash(key);
        slot& found = slots_[place_of(key, hash)];
        if (found.at == vacant) {
            ++count_;
        } else if (header entry = block_->header_at(found.at);
                   value.size() <= entry.room && entry.room <= 2 * value.size() + 32) {
            entry.value_size = static_cast<std::uint32_t>(value.size());
            block_->set_header(found.at, entry);
            value.copy(&block_->bytes[found.at + sizeof entry + key.size()], value.size());
            return;
        } else {
            abandon(found.at);
        }
        found = {append(key, value), hash};
        if (2 * count_ > slots_.size()) resize_index(2 * slots_.size());
        compact_if_sparse();
    }

    void erase(std::string_view key) {
        std::size_t hole = place_of(key, table_hash(key));
        if (slots_[hole].at == vacant) return;
        unshare();
        abandon(slots_[hole].at);
        --count_;
        // Moves back each later slot whose probe passed the hole, so that a lookup still finds it.
        const std::size_t mask = slots_.size() - 1;
        for (std::size_t i = (hole + 1) & mask; slots_[i].at != vacant; i = (i + 1) & mask) {
            if (((i - slots_[i].hash) & mask) >= ((i - hole) & mask)) {
                slots_[std::exchange(hole, i)] = slots_[i];
            }
        }
        slots_[hole] = {};
        compact_if_sparse();
    }

    [[nodiscard]] frozen_block freeze() const noexcept { return frozen_block(block_); }

private:
    using header = entry_block::header;

    static constexpr std::size_t vacant = SIZE_MAX;

    struct slot {
        std::size_t at = vacant;
        std::size_t hash = 0;
    };

    static deferred<std::shared_ptr<entry_block>, Use> new_block() {
        return std::make_shared<deferred<entry_block, Use>>();
    }

    /// The key's slot, or the vacant one that it would get.
    [[nodiscard]] std::size_t place_of(std::string_view key, std::size_t hash) const noexcept {
        const std::size_t mask = slots_.size() - 1;
        for (std::size_t i = hash & mask;; i = (i + 1) & mask) {
            const slot& each = slots_[i];
            if (each.at == vacant || (each.hash == hash && block_->key_at(each.at) == key)) {
                return i;
            }
        }
    }

    // Copies the block if a snapshot still reads it. Acquire pairs with ~frozen_block.
    void unshare() {
        if (block_->snapshots.load(std::memory_order_acquire) == 0) return;
        auto own = new_block();
        own->bytes.reserve(block_->bytes.capacity());
        own->bytes = block_->bytes;
        block_ = std::move(own);
    }

    /// Leaves the value a little room to grow.
    std::size_t append(std::string_view key, std::string_view value) {
        const header entry{static_cast<std::uint32_t>(key.size()),
                           static_cast<std::uint32_t>(value.size()),
                           static_cast<std::uint32_t>(value.size() + value.size() / 8 + 4)};
        std::string& bytes = block_->bytes;
        const std::size_t at = bytes.size();
        bytes.resize(at + entry.span());
        block_->set_header(at, entry);
        key.copy(&bytes[at + sizeof entry], key.size());
        value.copy(&bytes[at + sizeof entry + key.size()], value.size());
        return at;
    }

    void abandon(std::size_t at) noexcept {
        header entry = block_->header_at(at);
        entry.value_size = header::erased;
        block_->set_header(at, entry);
        abandoned_ += entry.span();
    }

    void resize_index(std::size_t size) {
        for (const slot& each : std::exchange(slots_, std::vector<slot>(size))) {
            if (each.at == vacant) continue;
            std::size_t i = each.hash & (size - 1);
            while (slots_[i].at != vacant) i = (i + 1) & (size - 1);
            slots_[i] = each;
        }
    }

    void compact_if_sparse() {
        if (abandoned_ < 4096 || 2 * abandoned_ < block_->bytes.size()) return;
        auto dense = new_block();
        dense->bytes.reserve(block_->bytes.size() - abandoned_);
        for (slot& each : slots_) {
            if (each.at == vacant) continue;
            const std::size_t from = std::exchange(each.at, dense->bytes.size());
            dense->bytes.append(block_->bytes, from, block_->header_at(from).span());
        }
        block_ = std::move(dense);
        abandoned_ = 0;
        std::size_t size = slots_.size();
        while (size > 8 && size > 8 * count_) size /= 2;
        if (size != slots_.size()) resize_index(size);
    }

    deferred<std::shared_ptr<entry_block>, Use> block_ = new_block();
    std::vector<slot> slots_ = std::vector<slot>(2);  // a power of two, and at most half full
    std::size_t count_ = 0;
    std::size_t abandoned_ = 0;  // bytes
};

}  // namespace tidegate::detail
