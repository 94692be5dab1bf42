// A new key goes into the undo log as absent, unless it was erased since the checkpoint and is
// there already. Asking the server to tell takes a command for each key, which most keys can do
// without.
#pragma once

#include <cstddef>
#include <vector>

#include <tidegate/core/checkpoint_id.hpp>

namespace tidegate::detail::redis {

/// A bit for each hash. It never misses a key that was erased since the latest checkpoint.
class recent_erasures {
public:
    void move_to(checkpoint_id latest) {
        if (latest != latest_) bits_.assign(bit_count, false);
        latest_ = latest;
    }

    void add(std::size_t hash) { bits_[hash % bit_count] = true; }
    [[nodiscard]] bool may_have(std::size_t hash) const { return bits_[hash % bit_count]; }

private:
    static constexpr std::size_t bit_count = std::size_t{1} << 20U;

    checkpoint_id latest_ = 0;
    std::vector<bool> bits_ = std::vector<bool>(bit_count);
};

}  // namespace tidegate::detail::redis
