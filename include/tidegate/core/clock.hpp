// Time as an argument, so that a test can move it by hand.
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>

#include <tidegate/core/error.hpp>

namespace tidegate {

using duration = std::chrono::steady_clock::duration;
using time_point = std::chrono::steady_clock::time_point;

/// A monotonic clock: `std::chrono::steady_clock`, or `manual_clock` in tests.
template <class C>
concept clock_source = requires(const C& clock) {
    { clock.now() } -> std::same_as<time_point>;
};

/// Starts at zero and moves only when told to. Any thread may read or advance it.
class manual_clock {
public:
    [[nodiscard]] time_point now() const noexcept { return time_point(duration(ticks_.load())); }

    void advance(duration step) {
        if (step < duration::zero()) {
            detail::raise(errc::invalid_argument, "manual_clock::advance: time cannot go back");
        }
        ticks_ += step.count();
    }

private:
    std::atomic<duration::rep> ticks_{0};
};

}  // namespace tidegate
