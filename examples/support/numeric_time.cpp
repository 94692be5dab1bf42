// Keeps to integers, since a double cannot hold an epoch in nanoseconds.
#include "support/numeric_time.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <limits>
#include <stdexcept>
#include <string>

#include <fmt/core.h>

#include "support/iso_time.hpp"
#include "support/text.hpp"
#include "support/time_pattern.hpp"

namespace support {
namespace {

namespace chrono = std::chrono;

/// So far outside the calendar that it stays outside, and small enough to multiply.
constexpr std::uint64_t too_many = 1'000'000'000'000'000;

/// Moves the digits at the start of `text` into `number`. It finds their end and their value in
/// one pass, which costs half of what from_chars does.
void take_whole(std::string_view& text, decimal& number) {
    std::size_t size = 0;
    std::uint64_t count = 0;
    for (; size < text.size(); ++size) {
        const std::uint64_t digit = static_cast<unsigned char>(text[size]) - std::uint64_t{'0'};
        if (digit > 9) break;
        count = count * 10 + digit;
    }
    number.whole = {text.data(), size};
    number.count = count;
    text.remove_prefix(size);
    if (size > std::numeric_limits<std::uint64_t>::digits10) {  // `count` may have wrapped
        number.count = UINT64_MAX;
        std::from_chars(number.whole.begin(), number.whole.end(), number.count);
    }
}

/// The fraction's first digits as a whole number: 250 for three places of .25.
template <std::size_t Places>
std::uint64_t scaled(std::string_view fraction) {
    std::uint64_t value = 0;
    for (std::size_t place = 0; place < Places; ++place) {
        value *= 10;
        if (place < fraction.size()) value += static_cast<std::uint64_t>(fraction[place] - '0');
    }
    return value;
}

bool is_zero(std::string_view digits, std::size_t from = 0) {
    return digits.find_first_not_of('0', from) == std::string_view::npos;
}

// Epochs

number_meaning unit_by_size(std::uint64_t count) {
    constexpr std::uint64_t year_10000_in_ms = 253'402'300'800'000;
    if (count < 100'000'000'000) return number_meaning::epoch_s;
    if (count < year_10000_in_ms) return number_meaning::epoch_ms;
    return count < year_10000_in_ms * 1000 ? number_meaning::epoch_us : number_meaning::epoch_ns;
}

moment epoch_time(const decimal& number, number_meaning unit) {
    const std::uint64_t count = number.count;
    if (count == UINT64_MAX) return moment::max();
    if (unit == number_meaning::epoch) unit = unit_by_size(count);

    std::uint64_t whole_ms = 0;
    bool exact = false;
    if (unit == number_meaning::epoch_s) {
        whole_ms = std::min(count, too_many) * 1000 + scaled<3>(number.fraction);
        exact = is_zero(number.fraction, 3);
    } else {
        std::uint64_t per_ms = 1;
        if (unit == number_meaning::epoch_us) per_ms = 1000;
        if (unit == number_meaning::epoch_ns) per_ms = 1'000'000;
        whole_ms = std::min(count / per_ms, too_many);
        exact = count % per_ms == 0 && is_zero(number.fraction);
    }
    const chrono::milliseconds span{static_cast<std::int64_t>(whole_ms)};
    // Before 1970, rounding down leads away from zero.
    return moment{number.negative ? -span - chrono::milliseconds{exact ? 0 : 1} : span};
}

// Serial dates

moment serial_time(const decimal& number) {
    // Excel counts a 29 February 1900, so spreadsheets agree only on the days after it.
    constexpr std::uint64_t first_of_march_1900 = 61;
    constexpr chrono::sys_days day_zero{chrono::year{1899} / 12 / 30};
    using billionths_of_a_day = chrono::duration<std::int64_t, std::ratio<86'400, 1'000'000'000>>;

    const std::uint64_t days = number.count;
    if (number.negative || days < first_of_march_1900) {
        throw std::invalid_argument("is not a serial date; those start at 61, which is 1900-03-01");
    }
    if (days > 10'000'000) return moment::max();
    const moment midnight = day_zero + chrono::days{static_cast<int>(days)};
    const billionths_of_a_day clock{static_cast<std::int64_t>(scaled<9>(number.fraction))};
    // 08:00 is written as .33333 and must not become 07:59:59.712. So round to the nearest second,
    // or to the nearest millisecond if there are enough digits to tell those apart.
    if (number.fraction.size() < 8) return midnight + chrono::round<chrono::seconds>(clock);
    return midnight + chrono::round<chrono::milliseconds>(clock);
}

// Compact dates

// The digits up to the day, the minute, the second and the millisecond.
constexpr std::size_t to_day = 8;
constexpr std::size_t to_minute = 12;
constexpr std::size_t to_second = 14;
constexpr std::size_t to_millisecond = 17;

bool has_compact_size(const decimal& number) {
    const std::size_t size = number.whole.size();
    return size == to_day || size == to_minute || size == to_second || size == to_millisecond;
}

std::optional<moment> compact_time(const decimal& number) {
    if (number.negative || !has_compact_size(number)) return std::nullopt;
    std::string iso{number.whole};
    if (iso.size() == to_millisecond) {
        iso.insert(to_second, ".");
    } else if (!is_zero(number.fraction)) {  // a column of floats writes a day as 20240131.0
        iso.append(".").append(number.fraction);
    }
    if (number.whole.size() > to_day) iso.insert(to_day, "T");
    return parse_iso_time(iso);
}

/// Whether the digits fit the pattern, with a year from 1900 to 2099.
bool is_likely(std::string_view digits, const char* pattern) {
    const auto time = parse_time_as(pattern, digits);
    return time && *time >= chrono::sys_days{chrono::year{1900} / 1 / 1} &&
           *time < chrono::sys_days{chrono::year{2100} / 1 / 1};
}

bool starts_compact_column(const decimal& first) {
    if (!has_compact_size(first)) return false;
    // A year and a month are enough, so that a mistyped day is refused and not taken for an epoch.
    if (is_likely(first.whole.substr(0, 6), "%Y%m")) return true;
    // Epoch milliseconds had twelve digits until 2001, and some of those spell a day in any year.
    return first.whole.size() != to_minute && compact_time(first);
}

/// Dates that cannot be told from epoch seconds, or from each other.
struct doubtful_date {
    std::size_t digits;
    const char* pattern;
};

constexpr auto doubtful_dates = std::to_array<doubtful_date>(
    {{6, "%Y%m"}, {6, "%y%m%d"}, {8, "%d%m%Y"}, {8, "%m%d%Y"}, {8, "%Y%d%m"}, {10, "%Y%m%d%H"}});

}  // namespace

std::optional<decimal> split_decimal(std::string_view text, decimal_commas commas) {
    decimal number;
    number.negative = text.starts_with('-');
    if (number.negative) text.remove_prefix(1);
    take_whole(text, number);
    if (number.whole.empty()) return std::nullopt;
    if (text.size() > 1 && (text[0] == '.' || (text[0] == ',' && commas == decimal_commas::on))) {
        number.fraction = text.substr(1);
        if (std::ranges::all_of(number.fraction, is_digit)) return number;
    }
    return text.empty() ? std::optional{number} : std::nullopt;
}

number_meaning meaning_of(const decimal& first) {
    if (first.negative) return number_meaning::epoch;
    if (first.count >= 20'000 && first.count <= 60'000) {
        throw std::invalid_argument(
            "is ambiguous: it may be a spreadsheet's serial date or an epoch; give --time-format "
            "serial, epoch-s or epoch-ms");
    }
    if (starts_compact_column(first)) return number_meaning::compact_date;
    std::string readings;
    for (const auto& [digits, pattern] : doubtful_dates) {
        if (first.whole.size() != digits || !is_likely(first.whole, pattern)) continue;
        readings += fmt::format("'{}', ", pattern);
    }
    if (readings.empty()) return number_meaning::epoch;
    throw std::invalid_argument(fmt::format(
        "is ambiguous: it may be a date or an epoch; give --time-format {}epoch-s or epoch-ms",
        readings));
}

moment time_of(const decimal& number, number_meaning meaning) {
    if (meaning == number_meaning::serial_date) return serial_time(number);
    if (meaning != number_meaning::compact_date) return epoch_time(number, meaning);
    if (const auto time = compact_time(number)) return *time;
    throw std::invalid_argument(
        "is not a date, though the column starts with one like 20240131; if the column holds "
        "epochs, give --time-format epoch-s or epoch-ms");
}

}  // namespace support
