// Random numbers without <random>, which is slow to compile.
#pragma once

#include <cstdint>

#include <unistd.h>

#include <tidegate/core/error.hpp>

namespace tidegate::detail {

/// Bits from the operating system. A generator in the process would repeat itself after a fork.
inline std::uint64_t random_bits() {
    std::uint64_t bits = 0;
    if (::getentropy(&bits, sizeof bits) != 0) {
        raise(errc::io_error, "the system gives no random bytes: getentropy() failed");
    }
    return bits;
}

/// The finaliser of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t bits) noexcept {
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31U;
}

/// A generator whose numbers depend on the seed alone.
class split_mix {
public:
    explicit split_mix(std::uint64_t seed) noexcept : state_(seed) {}

    std::uint64_t next() noexcept { return scramble(state_ += 0x9e3779b97f4a7c15U); }

    /// At least 0, and less than 1.
    double next_fraction() noexcept { return static_cast<double>(next() >> 11U) * 0x1p-53; }

private:
    std::uint64_t state_;
};

}  // namespace tidegate::detail
