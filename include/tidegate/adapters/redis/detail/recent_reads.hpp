// A write needs the value that it replaces, for the undo log. Most writes follow a read of their
// key, so remembering what reads found spares the server a second read.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/detail/state/batch_keys.hpp>

namespace tidegate::detail::redis {

/// Each key has one slot, which it may lose to another. It never answers a read.
class recent_reads {
public:
    void remember(const batch_keys::use& read, std::string_view stored) {
        if (read.first->key.size() > max_size || stored.size() > max_size) return;
        slot& place = slots_[read.hash % slot_count];
        place.group = read.first->group;
        place.key = read.first->key;
        place.stored = stored;
    }

    /// Forgets a key that is about to change. The view is valid until the next `remember`.
    std::optional<std::string_view> take(const batch_keys::use& written) noexcept {
        slot& place = slots_[written.hash % slot_count];
        if (place.group != written.first->group || place.key != written.first->key) {
            return std::nullopt;
        }
        place.group = vacant;
        return place.stored;
    }

private:
    static constexpr std::size_t slot_count = 8192;
    static constexpr std::size_t max_size = 256;
    static constexpr key_group vacant = max_key_groups;

    struct slot {
        key_group group = vacant;
        std::string key;
        std::string stored;
    };

    std::vector<slot> slots_ = std::vector<slot>(slot_count);
};

}  // namespace tidegate::detail::redis
