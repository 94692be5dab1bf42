// What --time-format says about the column of times.
#pragma once

#include <string>

#include "support/numeric_time.hpp"

namespace support {

class time_format {
public:
    time_format() = default;

    /// Takes auto, epoch-s, epoch-ms, epoch-us, epoch-ns, serial or a pattern. Throws
    /// std::invalid_argument, whose message continues a sentence that starts with the name.
    explicit time_format(std::string name);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] bool is_pattern() const { return is_pattern_; }
    [[nodiscard]] number_meaning numbers() const { return numbers_; }

    friend bool operator==(const time_format&, const time_format&) = default;

private:
    std::string name_ = "auto";
    bool is_pattern_ = false;
    number_meaning numbers_ = number_meaning::undecided;
};

}  // namespace support
