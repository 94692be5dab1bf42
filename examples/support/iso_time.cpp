// Reads the usual times with strptime, which costs a fraction of a parse from a stream.
#include "support/iso_time.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <ctime>
#include <span>

#include "support/text.hpp"

namespace support {
namespace {

namespace chrono = std::chrono;

/// One way to write a part of a time. In a shape, 9 stands for any digit. The shape is checked
/// first because strptime alone would take 01-02-03 as a day in the year 1.
struct layout {
    std::string_view shape;
    const char* format;

    [[nodiscard]] bool starts(std::string_view text) const {
        return std::ranges::equal(shape, text.substr(0, shape.size()), [](char wanted, char found) {
            return wanted == '9' ? is_digit(found) : wanted == found;
        });
    }
};

constexpr auto dates = std::to_array<layout>({{"9999-99-99", "%Y-%m-%d"},
                                              {"99999999", "%Y%m%d"},
                                              {"9999/99/99", "%Y/%m/%d"},
                                              {"9999.99.99", "%Y.%m.%d"}});
constexpr auto clocks_with_seconds =
    std::to_array<layout>({{"99:99:99", "%H:%M:%S"}, {"999999", "%H%M%S"}});
constexpr auto short_clocks =
    std::to_array<layout>({{"99:99", "%H:%M"}, {"9999", "%H%M"}, {"99", "%H"}});
constexpr auto zones = std::to_array<layout>({{"Z", "%z"},
                                              {"+99:99", "%z"},
                                              {"-99:99", "%z"},
                                              {"+9999", "%z"},
                                              {"-9999", "%z"},
                                              {"+99", "%z"},
                                              {"-99", "%z"}});

/// Moves the start of `text` into `fields`, if it has one of the layouts and is in range.
bool take(std::string_view& text, std::span<const layout> layouts, std::tm& fields) {
    const auto found =
        std::ranges::find_if(layouts, [&](const layout& one) { return one.starts(text); });
    if (found == layouts.end()) return false;
    std::array<char, 16> part{};
    const std::size_t size = text.copy(part.data(), found->shape.size());
    if (::strptime(part.data(), found->format, &fields) != &part.at(size)) return false;
    text.remove_prefix(size);
    return true;
}

/// Takes a fraction of a second, if `text` starts with one. Finer digits are dropped.
chrono::milliseconds take_fraction(std::string_view& text) {
    if (text.size() < 2 || (text[0] != '.' && text[0] != ',') || !is_digit(text[1])) return {};
    const std::string_view digits{&text[1], std::find_if_not(&text[1], text.end(), is_digit)};
    text.remove_prefix(1 + digits.size());
    std::array thousandths{'0', '0', '0'};
    digits.copy(thousandths.data(), thousandths.size());
    int count = 0;
    std::from_chars(thousandths.begin(), thousandths.end(), count);
    return chrono::milliseconds{count};
}

/// A time of day and its zone, as the time since midnight in UTC.
std::optional<chrono::milliseconds> parse_clock(std::string_view text) {
    std::tm fields{};
    chrono::milliseconds fraction{};
    if (take(text, clocks_with_seconds, fields)) {
        fraction = take_fraction(text);
    } else if (fields = {}; !take(text, short_clocks, fields)) {
        return std::nullopt;
    }
    text = trim(text);
    if (text == "UTC") text = {};
    if (!text.empty() && !(take(text, zones, fields) && text.empty())) return std::nullopt;

    const chrono::seconds offset{fields.tm_gmtoff};
    if (fields.tm_sec > 59 || chrono::abs(offset) >= chrono::days{1}) return std::nullopt;
    return chrono::hours{fields.tm_hour} + chrono::minutes{fields.tm_min} +
           chrono::seconds{fields.tm_sec} + fraction - offset;
}

}  // namespace

std::optional<moment> parse_iso_time(std::string_view text) {
    std::tm fields{};
    if (!take(text, dates, fields)) return std::nullopt;
    const auto date = chrono::year{fields.tm_year + 1900} / (fields.tm_mon + 1) / fields.tm_mday;
    if (!date.ok()) return std::nullopt;
    if (text.empty()) return chrono::sys_days{date};
    if (text[0] != 'T' && text[0] != 't' && text[0] != ' ') return std::nullopt;
    const auto clock = parse_clock(text.substr(1));
    if (!clock) return std::nullopt;
    return chrono::sys_days{date} + *clock;
}

}  // namespace support
