// The standard distributions differ between libraries, so a seed that fails on one machine may pass
// on another. These choices depend on the seed alone.
//
//     tidegate::seeded_random random{17};
//     const std::uint64_t key = random.below(100);
//     const int threads = random.chance(0.5) ? 1 : random.pick({2, 4, 8});
#pragma once

#include <cstdint>
#include <initializer_list>

#include <tidegate/core/detail/random.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {

/// SplitMix64. It is deliberately no generator for the standard distributions and `std::shuffle`,
/// whose results differ between libraries.
class seeded_random {
public:
    explicit seeded_random(std::uint64_t seed) noexcept : generator_(seed) {}

    std::uint64_t next() noexcept { return generator_.next(); }

    /// From 0 to `limit - 1`.
    std::uint64_t below(std::uint64_t limit) {
        detail::require_positive(limit, "seeded_random::below: the limit");
        return next() % limit;
    }

    /// Never true for 0, and always for 1.
    bool chance(double probability) noexcept { return generator_.next_fraction() < probability; }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    detail::split_mix generator_;
};

}  // namespace tidegate
