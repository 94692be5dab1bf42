// A state log holds each key group as a sequence of changes, in which the last change to a key
// counts. This is their encoding, and the merge that drops the others.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/byte_stream.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

struct log_change {
    std::string_view key;
    std::optional<std::string_view> value;  // none to erase
};

inline void put_change(byte_writer& out, const log_change& change) {
    out.put_number(2 * change.key.size() + (change.value ? 1 : 0));
    out.put_encoded(change.key);
    if (change.value) out.put_string(*change.value);
}

inline log_change get_change(byte_reader& in) {
    const std::uint64_t head = in.get_number(2 * max_state_entry + 1);
    log_change change{in.get_bytes(head / 2), std::nullopt};
    if (head % 2 == 1) change.value = in.get_bytes(in.get_number(max_state_entry - head / 2));
    return change;
}

/// How much of a key group is live, or by how much that has changed.
struct live_count {
    std::int64_t entries = 0;
    std::int64_t bytes = 0;  // about as encoded

    /// `size` is that of a key and its value.
    void add(std::size_t size, std::int64_t times = 1) noexcept {
        entries += times;
        bytes += times * static_cast<std::int64_t>(size + 2);
    }

    void operator+=(const live_count& more) noexcept {
        entries += more.entries;
        bytes += more.bytes;
    }

    /// Sizes may be estimates, so the count of entries decides whether anything is left.
    [[nodiscard]] std::uint64_t live_bytes() const noexcept {
        return entries > 0 && bytes > 0 ? static_cast<std::uint64_t>(bytes) : 0;
    }
};

/// Keeps its memory from one key group to the next.
template <class = on_use>
class change_merger {
public:
    enum class erasures : std::uint8_t { keep, drop };

    /// Appends the last change of each key to `out`, and counts the entries among them.
    live_count merge(const_bytes changes, erasures rule, byte_writer& out) {
        parse(changes);
        index_.assign(std::bit_ceil(2 * parsed_.size() + 1), nullptr);
        for (parsed& each : parsed_) {
            parsed*& place = place_of(each);
            if (place != nullptr) place->is_replaced = true;
            place = &each;
        }
        live_count live;
        for (const parsed& each : parsed_) {
            if (each.is_replaced || (each.is_erasure && rule == erasures::drop)) continue;
            byte_reader in(changes.subspan(each.offset));
            const log_change change = get_change(in);
            put_change(out, change);
            if (change.value) live.add(change.key.size() + change.value->size());
        }
        return live;
    }

private:
    struct parsed {
        std::string_view key;
        std::size_t offset;
        std::uint32_t hash;
        bool is_erasure;
        bool is_replaced = false;
    };

    void parse(const_bytes changes) {
        parsed_.clear();
        byte_reader in(changes, "a key group's changes");
        for (std::size_t offset = 0; !in.at_end();) {
            const auto [key, value] = get_change(in);
            parsed_.push_back({key, offset, static_cast<std::uint32_t>(table_hash(key)), !value});
            const std::string_view last = value.value_or(key);
            offset =
                static_cast<std::size_t>(last.data() - bytes_as_text(changes).data()) + last.size();
        }
    }

    parsed*& place_of(const parsed& change) noexcept {
        const std::size_t mask = index_.size() - 1;
        for (std::size_t i = change.hash & mask;; i = (i + 1) & mask) {
            const parsed* other = index_[i];
            if (!other || (other->hash == change.hash && other->key == change.key))
                return index_[i];
        }
    }

    std::vector<parsed> parsed_;
    std::vector<parsed*> index_;
};

}  // namespace tidegate::detail
