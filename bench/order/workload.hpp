// The sizes and keys of the workloads E1, E2 and O1. The Java files here use the same.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

namespace e1 {
inline constexpr int in_flight = 1'000;
inline constexpr int records_per_epoch = 1'000;
}  // namespace e1

namespace e2 {
inline constexpr int records = 1'000'000;
inline constexpr int key_count = 1'000'000;
inline constexpr int records_per_watermark = 10'000;
// Flink's defaults.
inline constexpr int batch_size = 1'000;
inline constexpr int max_in_flight = 6'000;
}  // namespace e2

namespace o1 {
inline constexpr std::uint32_t records = 200'000;
inline constexpr std::uint32_t key_count = 100'000;
inline constexpr std::uint32_t records_per_commit = 1'000;
inline constexpr std::size_t max_in_flight = 6'000;
inline constexpr std::chrono::milliseconds delay{1};
}  // namespace o1

inline constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

/// The output of the generator splitmix64 when its state is `z`.
constexpr std::uint64_t mix_next(std::uint64_t z) {
    z += golden_ratio;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
}

/// Output number `i` of that generator, seeded with 0.
constexpr std::uint64_t splitmix64(std::uint64_t i) { return mix_next(i * golden_ratio); }

/// The key of each of `records` records, spread evenly over 0 to `key_count` - 1.
inline std::vector<std::uint32_t> uniform_keys(std::size_t records, std::uint32_t key_count) {
    std::vector<std::uint32_t> keys(records);
    for (std::size_t i = 0; i < records; ++i) {
        keys[i] = static_cast<std::uint32_t>(splitmix64(i) % key_count);
    }
    return keys;
}

}  // namespace bench
