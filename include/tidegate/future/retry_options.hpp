// Retries without limits turn a failure into a stall. These options bound the attempts, the pauses
// and the total time, for `retry` and for the parts that use it.
//
//     const tidegate::retry_options patient{
//         .max_attempts = 10, .initial_delay = 50ms, .attempt_timeout = 2s, .deadline = 1min};
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/result.hpp>

namespace tidegate {

struct retry_options {
    /// The first one included.
    std::size_t max_attempts = 3;
    /// The pause after the first attempt. Each later one is `multiplier` times the last.
    duration initial_delay = std::chrono::milliseconds(100);
    duration max_delay = std::chrono::seconds(5);
    double multiplier = 2;
    /// Each pause is shortened by a random share of itself, up to this, so that callers who failed
    /// together do not come back together.
    double jitter = 0.5;
    /// An attempt that takes longer is stopped, and fails with `errc::timed_out`.
    std::optional<duration> attempt_timeout{};
    /// For all attempts and pauses together.
    std::optional<duration> deadline{};
    /// Makes the jitter repeatable.
    std::optional<std::uint32_t> seed{};
};

/// The default predicate of `retry`.
struct any_failure {
    template <payload T>
    bool operator()(const result<T>& outcome) const noexcept {
        return !outcome.has_value();
    }
};

}  // namespace tidegate
