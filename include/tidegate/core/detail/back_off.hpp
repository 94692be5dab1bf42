// The pauses between the attempts of work that keeps failing: each is longer than the last, and is
// shortened at random so that callers who failed together do not come back together.
#pragma once

#include <cstdint>
#include <optional>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/random.hpp>

namespace tidegate::detail {

class back_off {
public:
    /// These mean what they mean in `retry_options`.
    struct options {
        duration initial_delay;
        duration max_delay;
        double multiplier = 2;
        double jitter = 0.5;
        std::optional<std::uint32_t> seed{};
    };

    explicit back_off(const options& chosen) noexcept
        : options_(chosen), next_(ticks_of(chosen.initial_delay)) {}

    duration next() {
        const double longest = ticks_of(options_.max_delay);
        double pause = next_ < longest ? next_ : longest;
        next_ *= options_.multiplier;
        if (options_.jitter != 0) {
            if (!is_seeded_) random_ = split_mix(options_.seed ? *options_.seed : random_bits());
            is_seeded_ = true;
            pause *= 1 - options_.jitter * random_.next_fraction();
        }
        return duration(static_cast<duration::rep>(pause));
    }

private:
    /// In floating point, so that growth does not overflow, and small enough to convert back.
    static double ticks_of(duration delay) noexcept {
        constexpr duration longest = duration::max() / 2;
        return static_cast<double>((delay < longest ? delay : longest).count());
    }

    options options_;
    double next_;
    split_mix random_{0};
    bool is_seeded_ = false;  // only at the first pause, as most work never needs one
};

}  // namespace tidegate::detail
