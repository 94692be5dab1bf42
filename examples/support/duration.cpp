// The units of a duration.
#include "support/duration.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace support {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

namespace {

struct unit {
    std::string_view name;
    milliseconds length;
};

constexpr std::array<unit, 5> units{{{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};

}  // namespace

milliseconds parse_duration(std::string_view text, duration_range range) {
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    const std::string_view suffix = text == "0" ? "ms" : std::string_view{end, text.end()};
    const auto* found = std::ranges::find(units, suffix, &unit::name);
    if (error == std::errc::invalid_argument || found == units.end()) {
        throw std::invalid_argument(
            "is not a duration; write a whole number and ms, s, m, h or d, such as 30m");
    }
    if (error != std::errc{} || std::cmp_greater(count, range.most / found->length)) {
        throw std::invalid_argument("is too long; the most is " + format_duration(range.most));
    }
    const milliseconds duration = static_cast<std::int64_t>(count) * found->length;
    if (duration < range.least) {
        throw std::invalid_argument("is too short; the least is " + format_duration(range.least));
    }
    return duration;
}

std::string format_duration(milliseconds duration) {
    const auto* largest = std::ranges::find_if(
        units, [&](const unit& candidate) { return duration % candidate.length == 0ms; });
    return fmt::format("{}{}", duration / largest->length, largest->name);
}

milliseconds round_up(milliseconds duration) {
    for (const auto& [name, length] : units) {
        if (duration >= length) return (duration + length - 1ms) / length * length;
    }
    return duration;
}

}  // namespace support
