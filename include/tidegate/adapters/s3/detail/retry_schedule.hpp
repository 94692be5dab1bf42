// How often one request is tried, and how long the pauses between its attempts are.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include <tidegate/adapters/s3/options.hpp>
#include <tidegate/core/detail/back_off.hpp>

namespace tidegate::detail::s3 {

/// By default a request waits out a minute or two of trouble. Two kinds are given up in seconds:
/// one to a store that has never answered, whose endpoint is probably mistyped; and a removal,
/// which only tidies up and has no stop token to end its wait.
class retry_schedule {
public:
    retry_schedule(const s3_options& options, bool is_removal)
        : max_attempts_(options.max_attempts),
          is_removal_(is_removal),
          max_delay_(is_removal ? std::min(options.max_delay, longest_for_removal)
                                : options.max_delay),
          pauses_({.initial_delay = options.initial_delay, .max_delay = max_delay_}),
          throttled_pauses_(
              {.initial_delay = 10 * options.initial_delay, .max_delay = max_delay_}) {}

    /// A number of attempts that the user chose holds for every request.
    [[nodiscard]] std::size_t most_attempts(bool store_has_answered) const noexcept {
        const bool is_brief = is_removal_ || !store_has_answered;
        return is_brief && max_attempts_ == s3_options::default_attempts ? brief_attempts
                                                                         : max_attempts_;
    }

    /// The pause after an attempt that got this HTTP status, or 0 for none, and this Retry-After.
    duration pause_after(long status, std::chrono::seconds retry_after = {}) {
        const duration usual = pauses_.next();
        const duration throttled = throttled_pauses_.next();
        const std::chrono::seconds asked_for =
            std::min(retry_after, std::chrono::ceil<std::chrono::seconds>(max_delay_));
        return std::max(status == 429 || status == 503 ? throttled : usual,
                        std::min<duration>(asked_for, max_delay_));
    }

private:
    static constexpr std::size_t brief_attempts = 5;
    static constexpr std::chrono::milliseconds longest_for_removal{2'000};

    std::size_t max_attempts_;
    bool is_removal_;
    std::chrono::milliseconds max_delay_;
    back_off pauses_;
    back_off throttled_pauses_;
};

}  // namespace tidegate::detail::s3
