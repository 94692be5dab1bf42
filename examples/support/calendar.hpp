// The span of time that the examples read and print: the years 1 to 9999.
#pragma once

#include <chrono>

namespace support {

using moment = std::chrono::sys_time<std::chrono::milliseconds>;

[[nodiscard]] constexpr bool in_calendar(moment time) {
    using std::chrono::sys_days;
    using std::chrono::year;
    return time >= sys_days{year{1} / 1 / 1} && time < sys_days{year{10'000} / 1 / 1};
}

}  // namespace support
