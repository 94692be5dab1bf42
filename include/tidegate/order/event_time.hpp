// Results that depend on the clock change when a stream is replayed. Event time is the time that
// the records themselves carry.
//
//     tidegate::event_time watermark = tidegate::start_of_time;
//     const tidegate::event_time clicked_at = 1'700'000'000'000;  // this program counts in ms
//     const bool is_late = clicked_at <= watermark;
#pragma once

#include <cstdint>
#include <limits>

namespace tidegate {

/// In any unit that the program keeps to. A watermark at `t` says that the records up to and
/// including `t` have all come.
using event_time = std::int64_t;

/// The watermark before the first one.
inline constexpr event_time start_of_time = std::numeric_limits<event_time>::min();

/// The watermark after the last record.
inline constexpr event_time end_of_time = std::numeric_limits<event_time>::max();

}  // namespace tidegate
