// Reduces a batch of accesses, which must seem to happen in order, to one read and one write of
// each key, which a store can take all at once.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/detail/state/backend_position.hpp>

namespace tidegate::detail {

/// What goes before a key in an outside store. It sorts as the groups do.
inline std::string group_prefix(key_group group) {
    return {static_cast<char>(group >> 8U), static_cast<char>(group)};
}

inline key_group group_in(std::string_view prefixed) noexcept {
    return key_group{static_cast<unsigned char>(prefixed[0])} << 8U |
           static_cast<unsigned char>(prefixed[1]);
}

class batch_keys {
public:
    struct use {
        const state_access* first;
        std::size_t hash;
        const state_access* last_write = nullptr;
        /// For the back end to set, at least where `first` is a read.
        std::optional<std::string_view> stored{};
    };

    /// Keeps a reference to the batch.
    batch_keys(state_batch& batch, const backend_position& position)
        : batch_(batch), sources_(batch.size()) {
        uses_.reserve(batch.size());
        std::vector<use*> index(std::bit_ceil(2 * batch.size()));
        const std::size_t mask = index.size() - 1;
        for (std::size_t i = 0; i < batch.size(); ++i) {
            const state_access& access = batch[i];
            position.check(access);
            const std::size_t hash = table_hash(access.key);
            std::size_t at = hash & mask;
            while (index[at] != nullptr && !same_key(*index[at]->first, access)) {
                at = (at + 1) & mask;
            }
            if (index[at] == nullptr) index[at] = &uses_.emplace_back(use{&access, hash});
            if (access.writes) index[at]->last_write = &access;
            writes_ |= access.writes;
            sources_[i] = {index[at], index[at]->last_write};
        }
    }

    batch_keys(const batch_keys&) = delete;
    batch_keys& operator=(const batch_keys&) = delete;

    /// One for each key.
    [[nodiscard]] std::span<use> uses() noexcept { return uses_; }
    [[nodiscard]] bool has_writes() const noexcept { return writes_; }

    /// Gives each read the latest earlier write of its key, or else what is stored.
    void answer_reads() {
        for (std::size_t i = 0; i < batch_.size(); ++i) {
            if (batch_[i].writes) continue;
            if (const state_access* written = sources_[i].earlier_write) {
                batch_[i].value = written->value;
            } else {
                batch_[i].value = sources_[i].key->stored;
            }
        }
    }

private:
    struct source {
        const use* key = nullptr;
        const state_access* earlier_write = nullptr;
    };

    static bool same_key(const state_access& one, const state_access& other) noexcept {
        return one.group == other.group && one.key == other.key;
    }

    state_batch& batch_;
    std::vector<use> uses_;
    std::vector<source> sources_;  // for each access
    bool writes_ = false;
};

}  // namespace tidegate::detail
