// Reads the cells of a column of times and a column of numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <tidegate/core/field_names.hpp>

#include "support/numeric_time.hpp"
#include "support/time_format.hpp"

namespace support {

/// Where the user names the decimal mark, the other mark or a space may separate thousands.
enum class decimal_mark : std::uint8_t { automatic, point, comma };

/// What the user has said of how the columns are written.
struct cell_formats {
    time_format times{};
    decimal_mark decimals = decimal_mark::automatic;
};

/// What the cells so far have shown of how the columns are written. It decides how later cells are
/// read, so a reader that resumes needs it.
struct column_forms {
    number_meaning times = number_meaning::undecided;
    // These are noted only where either mark may be the decimal mark.
    bool has_point = false;
    bool has_comma = false;
    bool may_group = false;         ///< a value such as 1.234, whose mark may separate thousands
    bool point_is_decimal = false;  ///< a value such as 1.5, whose point cannot

    TIDEGATE_FIELDS(times, has_point, has_comma, may_group, point_is_decimal);
    friend bool operator==(const column_forms&, const column_forms&) = default;
};

/// An empty cell gives no value, nor does a word such as NA. Any other text that is not understood
/// throws std::invalid_argument, whose message continues a sentence that starts with the text.
class cell_reader {
public:
    /// A file whose `separator` is a semicolon may have decimal commas.
    explicit cell_reader(cell_formats formats = {}, char separator = ',');

    /// Milliseconds since 1970. Unless the format says what numbers mean, the first number decides.
    [[nodiscard]] std::optional<std::int64_t> read_time(std::string_view text);

    /// Takes a decimal mark, an exponent, inf and nan.
    [[nodiscard]] std::optional<double> read_number(std::string_view text);

    /// For the end of the column, since any value could have settled it: throws if each point in
    /// the numbers may as well have separated thousands. The message continues the column's name.
    void check_points() const;

    column_forms forms;

private:
    std::optional<moment> parse_time(std::string_view text);
    std::optional<double> parse_value(std::string_view cell);
    void note_decimal_mark(std::string_view number);

    cell_formats formats_;
    decimal_commas commas_;
};

}  // namespace support
