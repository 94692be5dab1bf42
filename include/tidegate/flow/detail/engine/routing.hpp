// Finds the key group of each record, and the subtask that has the group.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/flow/detail/data/edge_writer.hpp>

namespace tidegate::detail {

/// The hash from which `key_group_of` takes the group.
inline std::uint64_t hash_of_key(std::string_view encoded) noexcept {
    return XXH3_64bits(encoded.data(), encoded.size());
}

/// Which subtask has each key group.
template <class = on_use>
class group_owners {
public:
    group_owners(std::size_t subtasks, std::size_t groups) {
        for (key_group group = 0; group < groups; ++group) {
            subtasks_.push_back(static_cast<std::uint16_t>(subtask_of(group, subtasks, groups)));
        }
    }

    [[nodiscard]] std::uint16_t subtask_for(std::uint16_t group) const noexcept {
        return subtasks_[group];
    }

    [[nodiscard]] key_route route_of(std::uint64_t hash) const noexcept {
        const std::uint64_t groups = subtasks_.size();
        const auto group = static_cast<std::uint16_t>(
            (groups & (groups - 1)) == 0 ? hash & (groups - 1) : hash % groups);
        return {static_cast<std::uint32_t>(hash >> 32U), group, subtasks_[group]};
    }

private:
    std::vector<std::uint16_t> subtasks_;
};

/// A split has a batch for each subtask of the edge's stage. A subtask has one batch for all.
template <class = on_use>
class routing_writer final : public edge_writer {
public:
    routing_writer(const group_owners<>& owners, key_form form, bool has_one_batch)
        : owners_(owners), form_(form), has_one_batch_(has_one_batch) {
        forget_recent_keys();
    }

private:
    [[nodiscard, gnu::flatten]] key_route route_of(std::uint64_t word) const override {
        return route_of_hash(hash_of_word(form_, word));
    }

    [[nodiscard]] key_route route_of(std::string_view encoded_key) const override {
        return route_of_hash(hash_of_key(encoded_key));
    }

    [[nodiscard]] key_route route_of_hash(std::uint64_t hash) const noexcept {
        key_route route = owners_.route_of(hash);
        if (has_one_batch_) route.batch = 0;
        return route;
    }

    [[gnu::noinline]] static std::uint64_t hash_of_long_word(key_form form, std::uint64_t word) {
        return hash_of_key(encode_key_word(form, word));
    }

    /// The bytes are put together in a register and stored at once, since the hash would wait a
    /// long time to read bytes that were stored one by one.
    static std::uint64_t hash_of_word(key_form form, std::uint64_t word) {
        std::uint64_t bits = stored_number(form, word);
        if (bits >> 56U != 0) [[unlikely]] {
            return hash_of_long_word(form, word);
        }
        // Seven bits go into each byte, and each byte but the last says that another follows.
        bits = (bits & 0x0FFFFFFFU) | (bits << 4U & 0x0FFFFFFF00000000U);
        bits = (bits & 0x00003FFF00003FFFU) | (bits << 2U & 0x3FFF00003FFF0000U);
        bits = (bits & 0x007F007F007F007FU) | (bits << 1U & 0x7F007F007F007F00U);
        const auto last = static_cast<unsigned>(std::bit_width(bits | 1U) - 1) / 8 % 8;
        bits |= 0x8080808080808080U & ((std::uint64_t{1} << 8 * last) - 1);
        std::array<std::byte, 8> bytes;
        store_little_endian(bytes.data(), bits);
        return XXH3_64bits(bytes.data(), last + 1);
    }

    const group_owners<>& owners_;
    const key_form form_;
    const bool has_one_batch_;
};

}  // namespace tidegate::detail
