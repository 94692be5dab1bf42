// Stored bytes carry a checksum, so that damage is found and not read as data. The default is XXH3,
// which needs xxHash's header and no library. Another one is a policy:
//
//     struct my_crc {
//         static constexpr std::uint16_t id = 256;
//         static std::uint64_t of(std::span<const tidegate::const_bytes> pieces,
//                                 std::uint64_t seed);
//     };
//     const tidegate::any_checksum checksum = my_crc{};
#pragma once

#include <concepts>
#include <cstdint>
#include <span>

#ifndef XXH_INLINE_ALL
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include <tidegate/core/bytes.hpp>

namespace tidegate {

/// `of` depends on the seed and the joined pieces, and not on where they are cut. Each file records
/// the `id`, so that a reader can tell another checksum from damage. Ids below 256 are tidegate's.
template <class C>
concept checksum_policy = requires(std::span<const const_bytes> pieces, std::uint64_t seed) {
    { C::id } -> std::convertible_to<std::uint16_t>;
    { C::of(pieces, seed) } -> std::same_as<std::uint64_t>;
};

/// The default: the 64-bit XXH3.
struct xxh3_checksum {
    static constexpr std::uint16_t id = 1;

    static std::uint64_t of(std::span<const const_bytes> pieces, std::uint64_t seed) noexcept {
        if (pieces.size() == 1) {
            return XXH3_64bits_withSeed(pieces[0].data(), pieces[0].size(), seed);
        }
        XXH3_state_t state;
        XXH3_INITSTATE(&state);
        XXH3_64bits_reset_withSeed(&state, seed);
        for (const const_bytes piece : pieces) {
            XXH3_64bits_update(&state, piece.data(), piece.size());
        }
        return XXH3_64bits_digest(&state);
    }
};

/// Holds any `checksum_policy`, so that the parts that store files need not be templates.
class any_checksum {
public:
    any_checksum() noexcept : any_checksum(xxh3_checksum{}) {}

    template <checksum_policy Checksum>
    any_checksum(Checksum /*policy*/) noexcept : id_(Checksum::id), of_(&Checksum::of) {}

    [[nodiscard]] std::uint16_t number() const noexcept { return id_; }

    std::uint64_t operator()(std::span<const const_bytes> pieces, std::uint64_t seed) const {
        return of_(pieces, seed);
    }

private:
    std::uint16_t id_;
    std::uint64_t (*of_)(std::span<const const_bytes>, std::uint64_t);
};

}  // namespace tidegate
