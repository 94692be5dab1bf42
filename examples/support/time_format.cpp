// The names of the formats.
#include "support/time_format.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "support/time_pattern.hpp"

namespace support {
namespace {

struct named_format {
    std::string_view name;
    number_meaning numbers;
};

constexpr auto named_formats =
    std::to_array<named_format>({{"auto", number_meaning::undecided},
                                 {"epoch-s", number_meaning::epoch_s},
                                 {"epoch-ms", number_meaning::epoch_ms},
                                 {"epoch-us", number_meaning::epoch_us},
                                 {"epoch-ns", number_meaning::epoch_ns},
                                 {"serial", number_meaning::serial_date}});

}  // namespace

time_format::time_format(std::string name)
    : name_(std::move(name)), is_pattern_(name_.find('%') != std::string::npos) {
    if (is_pattern_) {
        check_time_pattern(name_);
        return;
    }
    const auto* found = std::ranges::find(named_formats, name_, &named_format::name);
    if (found == named_formats.end()) {
        throw std::invalid_argument(
            "is not auto, epoch-s, epoch-ms, epoch-us, epoch-ns, serial or a pattern such as "
            "'%d/%m/%Y %H:%M'");
    }
    numbers_ = found->numbers;
}

}  // namespace support
