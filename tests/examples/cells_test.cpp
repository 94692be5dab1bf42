// Times and numbers, read from a cell and printed again. The expected values are Python's.
#include "support/cells.hpp"

#include <stdexcept>
#include <string>

#include "support/catch.hpp"
#include "support/format.hpp"

using support::cell_reader;
using support::format_number;
using support::format_time;

namespace {

auto parse_time(const std::string& text, const std::string& format = "auto") {
    return cell_reader{{.times = support::time_format{format}}}.read_time(text);
}

auto parse_number(const std::string& text) { return cell_reader{}.read_number(text); }

cell_reader with_semicolons() { return cell_reader{{}, ';'}; }

}  // namespace

TEST_CASE("a time is read in every usual form", "[cells]") {
    const auto [text, expected] = GENERATE(table<std::string, std::string>({
        {"2024-02-29", "2024-02-29T00:00:00Z"},
        {"2024-02-29T09", "2024-02-29T09:00:00Z"},
        {"2024-02-29 09:30", "2024-02-29T09:30:00Z"},
        {" 2024-02-29 09:30:15 ", "2024-02-29T09:30:15Z"},
        {"20240229T093015Z", "2024-02-29T09:30:15Z"},
        {"2024-02-29T09:30:15.5Z", "2024-02-29T09:30:15.500Z"},
        {"2024-02-29T09:30:15,05", "2024-02-29T09:30:15.050Z"},
        {"2024-02-29T09:30:59.99999999999999999999999", "2024-02-29T09:30:59.999Z"},
        {"1969-12-31T23:59:59.9999", "1969-12-31T23:59:59.999Z"},
        {"2024-02-29T09:30+05:30", "2024-02-29T04:00:00Z"},
        {"2024-02-29T23:30:00.25-0045", "2024-03-01T00:15:00.250Z"},
        {"2024-02-29 09:30:00 +01", "2024-02-29T08:30:00Z"},
        {"0001-01-01", "0001-01-01T00:00:00Z"},
        {"9999-12-31T23:59:59.999Z", "9999-12-31T23:59:59.999Z"},
        {"-1", "1969-12-31T23:59:59Z"},
        {"99999999999", "5138-11-16T09:46:39Z"},
        {"100000000000", "1973-03-03T09:46:40Z"},
        {"-100000000001", "1966-10-31T14:13:19.999Z"},
        {"253402300799000", "9999-12-31T23:59:59Z"},
        {"1709199015123456", "2024-02-29T09:30:15.123Z"},
        {"1709199015123999999", "2024-02-29T09:30:15.123Z"},
        {"1709199015.1239", "2024-02-29T09:30:15.123Z"},
        {"1709199015123.9", "2024-02-29T09:30:15.123Z"},
        {"-0.0001", "1969-12-31T23:59:59.999Z"},
        {"-1000000000000001", "1938-04-24T22:13:19.999Z"},
        {"0000000000001709199015", "2024-02-29T09:30:15Z"},
        {"19999", "1970-01-01T05:33:19Z"},
        {"60001", "1970-01-01T16:40:01Z"},
        {"86400000", "1972-09-27T00:00:00Z"},
        {"946601010101", "1999-12-31T00:43:30.101Z"},
        {"2000000000", "2033-05-18T03:33:20Z"},
        {"20240229", "2024-02-29T00:00:00Z"},
        {"20240229.0", "2024-02-29T00:00:00Z"},
        {"22040229", "2204-02-29T00:00:00Z"},
        {"202402290930", "2024-02-29T09:30:00Z"},
        {"20240229093015", "2024-02-29T09:30:15Z"},
        {"20240229093015.25", "2024-02-29T09:30:15.250Z"},
        {"20240229093015123", "2024-02-29T09:30:15.123Z"},
        {"2024/02/29 09:30:15", "2024-02-29T09:30:15Z"},
        {"2024-02-29 09:30:15 UTC", "2024-02-29T09:30:15Z"},
    }));
    CAPTURE(text);
    CHECK(format_time(parse_time(text).value_or(0)) == expected);
}

TEST_CASE("a time that is impossible or followed by more is refused", "[cells]") {
    const std::string text = GENERATE(
        "1.", "1,5", "1.7e9", "2024-02", "-", "2023-02-29", "2024-13-01", "2024-00-10",
        "2024-01-00", "2024-01-011", "2024-01-01T", "2024-01-01T24:00", "2024-01-01T3015",
        "2024-01-01T09:60", "2024-01-01T09:30:60", "2024-01-01T09:30.5", "2024-01-01T09:30:00.",
        "2024-01-01 09:30 PM", "2024-01-01 09:30 EST", "2024-01-01T09:30+24:00",
        "2024-01-01T09:30+01:60", "2024-01-01T09:30Z+01", "never");
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_time(text), StartsWith("is not a time"));
}

TEST_CASE("an ambiguous time is refused with the formats that would read it", "[cells]") {
    const auto [text, formats] = GENERATE(table<std::string, std::string>({
        {"20000", "serial, epoch-s or epoch-ms"},
        {"45351.5", "serial, epoch-s or epoch-ms"},
        {"60000", "serial, epoch-s or epoch-ms"},
        {"01/02/2024", "'%d/%m/%Y' or '%m/%d/%Y'"},
        {"01-02-03", "'%d-%m-%y' or '%m-%d-%y'"},
        {"31.1.2024 09:30", "'%d.%m.%Y', with the time of day"},
        {"1/13/2024", "'%m/%d/%Y'"},
        {"01022024", "'%d%m%Y', '%m%d%Y', epoch-s"},
        {"202402", "'%Y%m', epoch-s"},
        {"240229", "'%y%m%d', epoch-s"},
        {"2024022909", "'%Y%m%d%H', epoch-s"},
    }));
    CHECK_THROWS_WITH(parse_time(text),
                      StartsWith("is ambiguous") && Contains("--time-format " + formats));
}

TEST_CASE("the first number decides what a column's numbers mean", "[cells]") {
    cell_reader epochs;
    CHECK(epochs.read_time("1970-01-01") == 0);
    CHECK(epochs.read_time("10") == 10'000);
    CHECK(epochs.read_time("45352") == 45'352'000);
    CHECK(epochs.read_time("20240131") == 20'240'131'000);

    cell_reader dates;
    CHECK_FALSE(dates.read_time("NA"));
    CHECK(dates.read_time("19700102") == 86'400'000);
    CHECK(dates.read_time("19700101000001") == 1000);
    for (const char* text : {"1706010112", "20240231", "20240131.5", "-20240131"}) {
        CHECK_THROWS_WITH(dates.read_time(text), StartsWith("is not a date"));
    }
    CHECK_THROWS_WITH(parse_time("20240231"), StartsWith("is not a date"));
}

TEST_CASE("a time format says how a time is read", "[cells]") {
    const auto [format, text, expected] = GENERATE(table<std::string, std::string, std::string>({
        {"epoch-s", "20240131", "1970-08-23T06:15:31Z"},
        {"epoch-s", "2024-02-29", "2024-02-29T00:00:00Z"},
        {"epoch-ms", "45352", "1970-01-01T00:00:45.352Z"},
        {"epoch-us", "45352", "1970-01-01T00:00:00.045Z"},
        {"epoch-ns", "-1", "1969-12-31T23:59:59.999Z"},
        {"serial", "61", "1900-03-01T00:00:00Z"},
        {"serial", "45352", "2024-03-01T00:00:00Z"},
        {"serial", "45352.33333", "2024-03-01T08:00:00Z"},
        {"serial", "45352.3333391204", "2024-03-01T08:00:00.500Z"},
        {"%d/%m/%Y", "1/2/2024", "2024-02-01T00:00:00Z"},
        {"%m/%d/%y %I:%M %p", "01/02/24 12:30 AM", "2024-01-02T00:30:00Z"},
        {"%d/%b/%Y:%T %z", "29/Feb/2024:09:30:59.9999 +0100", "2024-02-29T08:30:59.999Z"},
        {"%Y%m", "202402", "2024-02-01T00:00:00Z"},
    }));
    CAPTURE(format, text);
    CHECK(format_time(parse_time(text, format).value_or(0)) == expected);
}

TEST_CASE("a time that does not fit the format is refused", "[cells]") {
    const auto [format, text] = GENERATE(table<std::string, std::string>({
        {"%d/%m/%Y", "01/02/24"},
        {"%d/%m/%Y", "30/02/2024"},
        {"%d/%m/%Y", "00/02/2024"},
        {"%d/%m/%Y", "01/02/2024 09:30"},
        {"%d/%m/%Y %H:%M", "01/02/2024"},
        {"%d/%m/%Y %H:%M", "01/02/2024 24:00"},
        {"serial", "60"},
        {"serial", "1709199015"},
        {"epoch-s", "1709199015123999999"},
    }));
    CAPTURE(format, text);
    CHECK_THROWS_AS(parse_time(text, format), std::invalid_argument);
}

TEST_CASE("a time outside the years 1 to 9999 is neither read nor printed", "[cells]") {
    const std::string text =
        GENERATE("0000-12-31", "0001-01-01T00:00+01:00", "99999999999999999999.5", "-99999999999",
                 "99999999999999999999");
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_time(text), "is outside the years 1 to 9999");
    CHECK_THROWS_AS(format_time(-62'135'596'800'001), std::out_of_range);
}

TEST_CASE("a number is read and printed as Python does", "[cells]") {
    const auto [text, expected] = GENERATE(table<std::string, std::string>({
        {"12.0", "12"},
        {" +.5 ", "0.5"},
        {"010", "10"},
        {"-0", "-0"},
        {"0.30000000000000004", "0.30000000000000004"},
        {"1E-4", "0.0001"},
        {"0.00001", "1e-05"},
        {"1e15", "1000000000000000"},
        {"1e16", "1e+16"},
        {"123456789012345678", "1.2345678901234568e+17"},
        {"5e-324", "5e-324"},
        {"-1e-999", "-0"},
        {"1e999", "inf"},
        {"-Infinity", "-inf"},
        {"-NaN", "nan"},
    }));
    CAPTURE(text);
    CHECK(format_number(parse_number(text).value_or(7)) == expected);
}

TEST_CASE("a number in a form that could be misread is refused", "[cells]") {
    const std::string text = GENERATE("1,5", "1,234.5", "1 234", "(5)", "5-", "5%", "0x10", "+",
                                      "+-1", "1e", "nan(1)", "none", "#DIV/0!");
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_number(text), StartsWith("is not a number"));
}

TEST_CASE("a file with semicolons may have decimal commas", "[cells]") {
    cell_reader commas = with_semicolons();
    CHECK(commas.read_number("-2,5") == -2.5);
    CHECK(commas.read_number("1,234") == 1.234);
    CHECK(commas.read_number("1,5E3") == 1500);
    CHECK_THROWS_WITH(commas.read_number("1.234,5"), StartsWith("is not a number"));
    CHECK(with_semicolons().read_number("1.234") == 1.234);
}

TEST_CASE("points and commas may mix, unless one could separate thousands", "[cells]") {
    cell_reader mixed = with_semicolons();
    CHECK(mixed.read_number("2,5") == 2.5);
    CHECK(mixed.read_number("0.125") == 0.125);
    CHECK_THROWS_WITH(mixed.read_number("1.234"), StartsWith("is ambiguous"));
}

TEST_CASE("where the decimal mark is named, the other mark separates thousands", "[cells]") {
    cell_reader commas{{.decimals = support::decimal_mark::comma}};
    CHECK(commas.read_number("-1.234.567,5") == -1'234'567.5);
    CHECK(commas.read_number("1.500") == 1500);
    CHECK(commas.read_number("1234,5") == 1234.5);
    for (const char* text : {"1.5", "0.500", "1234.567", "1.2345", "1,234.567", "1.234.", "-"}) {
        CHECK_THROWS_WITH(commas.read_number(text), StartsWith("is not a number"));
    }

    cell_reader points{{.decimals = support::decimal_mark::point}, ';'};
    CHECK(points.read_number("1.500") == 1.5);
    CHECK(points.read_number("1,500") == 1500);
    CHECK_NOTHROW(points.check_points());
}

TEST_CASE("where the decimal mark is named, spaces may separate thousands", "[cells]") {
    cell_reader commas{{.decimals = support::decimal_mark::comma}};
    CHECK(commas.read_number("1 234 567,5") == 1'234'567.5);
    CHECK(commas.read_number("\u22121\u00a0234,5") == -1234.5);
    CHECK(commas.read_number("12\u202f345") == 12'345);
    for (const char* text : {"1 23", "1234 567", "1 234.567", "1.234 567", "1,234 567"}) {
        CHECK_THROWS_WITH(commas.read_number(text), StartsWith("is not a number"));
    }
}

TEST_CASE("a refused number names each decimal mark that would read it", "[cells]") {
    const auto [text, ending] = GENERATE(table<std::string, std::string>({
        {"1,234.5", "--decimal-mark point"},
        {"1.234,5", "--decimal-mark comma"},
        {"1\u00a0234,5", "--decimal-mark comma"},
        {"1,234", "--decimal-mark point or comma"},
        {"1,2,3", "leave the cell empty"},
    }));
    CHECK_THROWS_WITH(parse_number(text), EndsWith(ending));
}

TEST_CASE("the minus sign of Unicode is a minus sign", "[cells]") {
    CHECK(parse_number("\u22122.5") == -2.5);
    CHECK(with_semicolons().read_number("\u22122,5") == -2.5);
    CHECK_THROWS_WITH(parse_number("\u2212-2"), StartsWith("is not a number"));
}

TEST_CASE("an empty cell and the usual words for one are missing", "[cells]") {
    const std::string text = GENERATE("", " ", "NA", "N/A", "n/a", "#N/A", "NULL", "null");
    CHECK_FALSE(parse_time(text).has_value());
    CHECK_FALSE(parse_number(text).has_value());
}
