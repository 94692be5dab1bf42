// Chooses how each cell is parsed, and explains one that cannot be.
#include "support/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "support/calendar.hpp"
#include "support/iso_time.hpp"
#include "support/text.hpp"
#include "support/time_pattern.hpp"

namespace support {
namespace {

using namespace std::string_view_literals;

bool is_missing(std::string_view text) {
    constexpr std::array words{""sv, "NA"sv, "N/A"sv, "n/a"sv, "#N/A"sv, "NULL"sv, "null"sv};
    return std::ranges::find(words, text) != words.end();
}

/// A date such as 01/02/2024 or 1.2.24 is refused with the patterns that fit it. So is
/// 13/01/2024, or else a file would be read or refused according to the day on which it starts.
[[noreturn]] void refuse_time(std::string_view text) {
    const std::string_view date = text.substr(0, text.find_first_of(" T,"));
    for (const char mark : {'/', '.', '-'}) {
        for (const char year : {'Y', 'y'}) {
            const auto day_first = fmt::format("%d{0}%m{0}%{1}", mark, year);
            const auto month_first = fmt::format("%m{0}%d{0}%{1}", mark, year);
            std::string fitting;
            for (const std::string& pattern : {day_first, month_first}) {
                if (!parse_time_as(pattern, date)) continue;
                fitting += fmt::format("{}'{}'", fitting.empty() ? "" : " or ", pattern);
            }
            if (fitting.empty()) continue;
            throw std::invalid_argument(fmt::format(
                "is ambiguous: such dates may start with the day or the month; give --time-format "
                "{}{}",
                fitting, date == text ? "" : ", with the time of day added, as in ' %H:%M:%S'"));
        }
    }
    throw std::invalid_argument(
        "is not a time; write it as 2024-01-31, 2024-01-31T09:30:00Z or an epoch, or give its "
        "pattern, as in --time-format '%d %b %Y %H:%M'");
}

bool is_plain_number(std::string_view text, double& number) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    return error == std::errc{} && end == text.end() && !text.ends_with(')');
}

std::optional<double> parse_number(std::string_view text) {
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    // from_chars would take nan(anything).
    if (error == std::errc::invalid_argument || end != text.end() || text.ends_with(')')) {
        return std::nullopt;
    }
    // Only strtod says which way the number left the range: towards zero or infinity.
    if (error != std::errc{}) return std::strtod(std::string{text}.c_str(), nullptr);
    return number;
}

std::string with_points(std::string_view text) {
    std::string changed{text};
    std::ranges::replace(changed, ',', '.');
    return changed;
}

/// Spreadsheets in some languages write the minus sign of Unicode.
constexpr std::string_view minus_sign = "\u2212";

/// What may separate thousands beside either decimal mark: a space, a no-break one or a narrow one.
constexpr std::array spaces{" "sv, "\u00a0"sv, "\u202f"sv};

bool is_first_group(std::string_view digits) {
    return !digits.empty() && digits.size() <= 3 && digits[0] != '0';
}

constexpr char no_mark = '\0';

char mark_in(std::string_view number) {
    for (const char each : number) {
        if (each == '.' || each == ',') return each;
    }
    return no_mark;
}

bool may_separate_thousands(std::string_view number, char mark) {
    if (number.size() < 5 || number[number.size() - 4] != mark) return false;
    if (number.starts_with('+')) number.remove_prefix(1);
    const auto parts = split_decimal(number, decimal_commas::on);
    return parts && is_first_group(parts->whole);
}

/// Without the separators that follow its first digits and each have three digits after them.
std::string without_thousands(std::string_view text, std::string_view separator) {
    const auto end_of_digits = [&](std::size_t from) {
        return std::min(text.find_first_not_of("0123456789", from), text.size());
    };
    const std::size_t start = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
    std::size_t end = end_of_digits(start);
    if (!is_first_group(text.substr(start, end - start))) return std::string{text};
    std::string plain{text.substr(0, end)};
    while (text.substr(end).starts_with(separator)) {
        const std::size_t group = end + separator.size();
        if (end_of_digits(group) != group + 3) break;
        plain += text.substr(group, 3);
        end = group + 3;
    }
    return plain += text.substr(end);
}

std::optional<double> parse_grouped(std::string_view text, decimal_mark mark) {
    const std::string_view separator = mark == decimal_mark::point ? "," : ".";
    std::string plain = without_thousands(text, separator);
    for (const std::string_view space : spaces) {
        if (plain.size() == text.size()) plain = without_thousands(text, space);
    }
    if (plain.find(separator) != std::string::npos) return std::nullopt;
    return parse_number(with_points(plain));
}

/// Names each --decimal-mark that would read the text.
[[noreturn]] void refuse_number(std::string_view text) {
    const bool with_point = parse_grouped(text, decimal_mark::point).has_value();
    const bool with_comma = parse_grouped(text, decimal_mark::comma).has_value();
    if (!with_point && !with_comma) {
        throw std::invalid_argument(
            "is not a number; write it as -1234.5, or leave the cell empty");
    }
    throw std::invalid_argument(fmt::format(
        "is not a number unless you give --decimal-mark {}{}{}", with_point ? "point" : "",
        with_point && with_comma ? " or " : "", with_comma ? "comma" : ""));
}

}  // namespace

cell_reader::cell_reader(cell_formats formats, char separator)
    : formats_(std::move(formats)),
      commas_(decimal_commas{formats_.decimals == decimal_mark::automatic
                                 ? separator == ';'
                                 : formats_.decimals == decimal_mark::comma}) {}

std::optional<std::int64_t> cell_reader::read_time(std::string_view text) {
    // Nearly every cell of a column of numbers is one more number, with no padding.
    const auto number =
        forms.times == number_meaning::undecided ? std::nullopt : split_decimal(text, commas_);
    const auto time = number ? time_of(*number, forms.times) : parse_time(trim(text));
    if (!time) return std::nullopt;
    if (!in_calendar(*time)) throw std::invalid_argument("is outside the years 1 to 9999");
    return time->time_since_epoch().count();
}

std::optional<moment> cell_reader::parse_time(std::string_view text) {
    if (is_missing(text)) return std::nullopt;
    if (formats_.times.is_pattern()) {
        if (const auto time = parse_time_as(formats_.times.name(), text)) return time;
        throw std::invalid_argument("is not a time in the --time-format " +
                                    excerpt(formats_.times.name()));
    }
    if (const auto number = split_decimal(text, commas_)) {
        if (forms.times == number_meaning::undecided) forms.times = formats_.times.numbers();
        if (forms.times == number_meaning::undecided) forms.times = meaning_of(*number);
        return time_of(*number, forms.times);
    }
    if (const auto time = parse_iso_time(text)) return time;
    refuse_time(text);
}

std::optional<double> cell_reader::read_number(std::string_view text) {
    // Nearly every cell is a number that needs no mending.
    double number = 0;
    if (formats_.decimals != decimal_mark::automatic || !is_plain_number(text, number)) {
        return parse_value(trim(text));
    }
    if (commas_ == decimal_commas::on) note_decimal_mark(text);
    return number;
}

std::optional<double> cell_reader::parse_value(std::string_view cell) {
    if (is_missing(cell)) return std::nullopt;
    std::string text{cell};
    if (text.starts_with(minus_sign)) text.replace(0, minus_sign.size(), "-");
    if (formats_.decimals != decimal_mark::automatic) {
        if (const auto number = parse_grouped(text, formats_.decimals)) return number;
        refuse_number(text);
    }
    const bool commas = commas_ == decimal_commas::on;
    const auto number = parse_number(commas ? with_points(text) : text);
    if (!number) refuse_number(text);
    if (commas) note_decimal_mark(text);
    return number;
}

/// Either mark is a decimal mark, but in a column that has both, 1.234 may well be 1234.
void cell_reader::note_decimal_mark(std::string_view number) {
    const char mark = mark_in(number);
    if (mark == no_mark) return;
    const bool is_point = mark == '.';
    const bool may_group = may_separate_thousands(number, mark);
    (is_point ? forms.has_point : forms.has_comma) = true;
    forms.may_group |= may_group;
    forms.point_is_decimal |= is_point && !may_group;
    if (forms.has_point && forms.has_comma && forms.may_group) {
        throw std::invalid_argument(
            "is ambiguous: the column has both points and commas, and one of them may separate "
            "thousands; give --decimal-mark point or comma");
    }
}

void cell_reader::check_points() const {
    if (!forms.has_point || forms.point_is_decimal) return;
    throw std::invalid_argument(
        "is ambiguous: each point in it has three digits after it, as in 1.500, and may separate "
        "thousands; give --decimal-mark point to read that as 1.5, or comma for 1500");
}

}  // namespace support
