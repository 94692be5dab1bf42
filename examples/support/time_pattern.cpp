// Parses with Howard Hinnant's date library, since g++ 12 has no std::chrono::parse.
#include "support/time_pattern.hpp"

#include <chrono>
#include <sstream>
#include <stdexcept>

// After a failed read of seconds, the library rounds a variable that it never set, and drops it.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <date/date.h>
#pragma GCC diagnostic pop

namespace support {
namespace {

namespace chrono = std::chrono;

/// The letter of each directive. Throws for any other than those below: the library would take %Z
/// and ignore the zone, for one.
std::string directives_of(std::string_view pattern) {
    constexpr std::string_view known = "YymbBdeaAHIMSpzFT%";
    std::string letters;
    for (auto at = pattern.find('%'); at != std::string_view::npos; at = pattern.find('%')) {
        pattern.remove_prefix(at + 1);
        if (pattern.starts_with("Ez")) pattern.remove_prefix(1);
        if (pattern.empty() || known.find(pattern[0]) == std::string_view::npos) {
            throw std::invalid_argument(
                "has an unknown directive; use %Y %y %m %b %B %d %e %a %A %H %I %p %M %S %z %Ez %F "
                "%T or %%, where %S takes a fraction too");
        }
        letters += pattern[0];
        pattern.remove_prefix(1);
    }
    return letters;
}

bool has_any(std::string_view letters, std::string_view wanted) {
    return letters.find_first_of(wanted) != std::string_view::npos;
}

}  // namespace

void check_time_pattern(const std::string& pattern) {
    const std::string letters = directives_of(pattern);
    if (!has_any(letters, "YyF") || !has_any(letters, "mbBF")) {
        throw std::invalid_argument("needs a year (%Y or %y) and a month (%m or %b)");
    }
    if (has_any(letters, "I") != has_any(letters, "p")) {
        throw std::invalid_argument("needs both %I and %p for a 12-hour clock, or neither");
    }
}

std::optional<moment> parse_time_as(const std::string& pattern, std::string_view text) {
    std::istringstream in{std::string{text}};
    date::fields<chrono::nanoseconds> fields;
    std::string* const no_zone_name = nullptr;
    chrono::minutes offset{};
    if (!date::from_stream(in, pattern.c_str(), fields, no_zone_name, &offset)) return std::nullopt;
    if (in.rdbuf()->in_avail() > 0) return std::nullopt;

    auto day = fields.ymd;
    if (!day.ok() && !has_any(directives_of(pattern), "deF")) day = day.year() / day.month() / 1;
    // %Y would take the 24 of 01/02/24 as the year 24.
    if (!day.ok() || day.year() < date::year{1000}) return std::nullopt;
    if (!fields.tod.in_conventional_range() || chrono::abs(offset) >= chrono::days{1}) {
        return std::nullopt;
    }
    const auto clock = chrono::floor<chrono::milliseconds>(fields.tod.to_duration());
    return date::sys_days{day} + clock - offset;
}

}  // namespace support
