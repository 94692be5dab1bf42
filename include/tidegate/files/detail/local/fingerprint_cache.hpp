// Remembers what this process has done to which directories, so that it need not do it again.
#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace tidegate::detail {

/// One number for several, and never 0.
template <std::integral... Numbers>
std::uint64_t fingerprint(Numbers... numbers) noexcept {
    const std::array words{static_cast<std::uint64_t>(numbers)...};
    const std::string_view bytes(reinterpret_cast<const char*>(words.data()), sizeof(words));
    return std::hash<std::string_view>()(bytes) | 1U;
}

/// A set of fingerprints that forgets some when it is crowded. Any thread may use it, even while
/// the program exits, as it has no lock and no destructor.
class fingerprint_cache {
public:
    [[nodiscard]] bool contains(std::uint64_t key) const noexcept {
        for (const auto& slot : buckets_[bucket_of(key)]) {
            if (slot == key) return true;
        }
        return false;
    }

    /// Pushes out the oldest fingerprint of its bucket.
    void insert(std::uint64_t key) noexcept {
        for (auto& slot : buckets_[bucket_of(key)]) key = slot.exchange(key);
    }

private:
    static constexpr std::size_t bucket_count = 256;

    static std::size_t bucket_of(std::uint64_t key) noexcept { return key / 2 % bucket_count; }

    std::array<std::array<std::atomic<std::uint64_t>, 4>, bucket_count> buckets_{};
};

}  // namespace tidegate::detail
