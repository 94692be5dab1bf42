// Times and numbers, read from a cell and printed again. The expected values are Python's.
#include "support/cells.hpp"

#include <stdexcept>
#include <string>

#include "support/catch.hpp"
#include "support/format.hpp"

using support::format_number;
using support::format_time;
using support::parse_number;
using support::parse_time;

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
    }));
    CAPTURE(text);
    CHECK(format_time(parse_time(text).value_or(0)) == expected);
}

TEST_CASE("a time that is ambiguous, impossible or followed by more is refused", "[cells]") {
    const std::string text = GENERATE(
        "01/02/2024", "01-02-03", "01-02-2024", "1.2.2024", "45351.5", "1.7e9", "2024-02", "-",
        "2023-02-29", "2024-13-01", "2024-00-10", "2024-01-00", "2024-01-011", "2024-01-01T",
        "2024-01-01T24:00", "2024-01-01T3015", "2024-01-01T09:60", "2024-01-01T09:30:60",
        "2024-01-01T09:30.5", "2024-01-01T09:30:00.", "2024-01-01 09:30 PM", "2024-01-01 09:30 EST",
        "2024-01-01T09:30+24:00", "2024-01-01T09:30+01:60", "2024-01-01T09:30Z+01", "null");
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_time(text), StartsWith("is not a time"));
}

TEST_CASE("a time outside the years 1 to 9999 is neither read nor printed", "[cells]") {
    const std::string text =
        GENERATE("0000-12-31", "0001-01-01T00:00+01:00", "253402300800000", "-99999999999",
                 "1709199015000000", "-9223372036854775808", "99999999999999999999");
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
                                      "+-1", "1e", "nan(1)", "n/a", "#DIV/0!");
    CAPTURE(text);
    CHECK_THROWS_WITH(parse_number(text), StartsWith("is not a number"));
}

TEST_CASE("an empty cell and NA are missing", "[cells]") {
    const std::string text = GENERATE("", " ", "NA");
    CHECK_FALSE(parse_time(text).has_value());
    CHECK_FALSE(parse_number(text).has_value());
}
