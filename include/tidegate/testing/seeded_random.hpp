// Choices that a seed decides, whatever the compiler and the standard library.
#pragma once

#include <cstdint>
#include <initializer_list>

#include <tidegate/core/error.hpp>

namespace tidegate {
namespace detail {

/// The finaliser of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t bits) noexcept {
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31U;
}

}  // namespace detail

/// SplitMix64. It is deliberately no generator for the standard distributions and `std::shuffle`,
/// whose results differ between libraries.
class seeded_random {
public:
    explicit seeded_random(std::uint64_t seed) noexcept : state_(seed) {}

    std::uint64_t next() noexcept { return detail::scramble(state_ += 0x9e3779b97f4a7c15U); }

    /// From 0 to `limit - 1`.
    std::uint64_t below(std::uint64_t limit) {
        detail::require_positive(limit, "seeded_random::below: the limit");
        return next() % limit;
    }

    /// Never true for 0, and always for 1.
    bool chance(double probability) noexcept {
        return static_cast<double>(next() >> 11U) * 0x1p-53 < probability;
    }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::uint64_t state_;
};

}  // namespace tidegate
