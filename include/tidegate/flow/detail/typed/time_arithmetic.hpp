// The arithmetic of windows and joins on times.
#pragma once

#include <cstdint>
#include <string>

#include <tidegate/core/error.hpp>
#include <tidegate/flow/windows.hpp>

namespace tidegate::detail {

/// Sums of times and spans up to this cannot overflow.
inline constexpr event_time farthest_time = event_time{1} << 61U;

inline event_time checked_time(event_time time) {
    if (time > farthest_time || time < -farthest_time) [[unlikely]] {
        raise(
            errc::invalid_argument,
            "a window or a join takes times within 2^61 of zero, and not " + std::to_string(time));
    }
    return time;
}

/// `what` is such as "the size of window".
inline event_time checked_span(event_span span, event_time least, const char* what,
                               const std::string& name) {
    if (span.count < least || span.count > farthest_time) {
        raise(errc::invalid_argument, std::string(what) + " \"" + name + "\" must be from " +
                                          std::to_string(least) + " to 2^61, and is " +
                                          std::to_string(span.count));
    }
    return span.count;
}

constexpr event_time round_down(event_time time, event_time step) noexcept {
    const event_time rest = time % step;
    return time - (rest < 0 ? rest + step : rest);
}

/// Whether `time` is from `start` up to, and without, `start + length`.
constexpr bool is_inside(event_time time, event_time start, event_time length) noexcept {
    return static_cast<std::uint64_t>(time) - static_cast<std::uint64_t>(start) <
           static_cast<std::uint64_t>(length);
}

}  // namespace tidegate::detail
