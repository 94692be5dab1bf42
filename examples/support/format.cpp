// Formats cells with fmt and libcsv.
#include "support/format.hpp"

#include <charconv>
#include <chrono>
#include <cmath>
#include <stdexcept>

#include <csv.h>
#include <fmt/compile.h>

#include "support/calendar.hpp"
#include "support/text.hpp"

namespace support {

std::string format_time(std::int64_t time_ms) {
    const moment time{std::chrono::milliseconds{time_ms}};
    if (!in_calendar(time)) {
        throw std::out_of_range(fmt::format(
            "cannot print the time {} ms from 1970: it is outside the years 1 to 9999", time_ms));
    }
    const auto midnight = std::chrono::floor<std::chrono::days>(time);
    const std::chrono::year_month_day date{midnight};
    const std::chrono::hh_mm_ss clock{time - midnight};
    const auto thousandths = clock.subseconds().count();
    return fmt::format(FMT_COMPILE("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z"), int{date.year()},
                       unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                       clock.minutes().count(), clock.seconds().count(),
                       thousandths == 0 ? "" : fmt::format(".{:03}", thousandths));
}

std::string format_number(double number) {
    // fmt differs from Python only in that it prints the sign of a NaN.
    return std::isnan(number) ? "nan" : fmt::to_string(number);
}

std::string format_text(std::string_view text) {
    if (text.find_first_of(",\"\r\n") == std::string_view::npos) return std::string{text};
    std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
    csv_write(quoted.data(), quoted.size(), text.data(), text.size());
    return quoted;
}

bool is_formula(std::string_view text) {
    constexpr std::string_view formula_starts = "=+-@\t\r\n";
    if (text.empty() || formula_starts.find(text[0]) == std::string_view::npos) return false;
    if (text.size() == 1 || (text[0] != '+' && text[0] != '-')) return true;
    // from_chars also takes inf, nan and a second sign, which a spreadsheet does not.
    if (!is_digit(text[1]) && text[1] != '.') return true;
    double number = 0;
    return std::from_chars(&text[1], text.end(), number).ptr != text.end();
}

}  // namespace support
