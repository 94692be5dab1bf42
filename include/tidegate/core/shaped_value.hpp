// A tool that shows stored values does not have their types. It can read them by their shapes.
//
//     const tidegate::shaped_value page =
//         tidegate::read_by_shape("{name: string, count: int32}", stored_bytes);
//     const auto& fields = std::get<tidegate::shaped_value::fields>(page.held);
//     std::cout << fields[1].name << " is " << std::get<std::int64_t>(fields[1].value.held);
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <tidegate/core/detail/codec/shaped_reader.hpp>

namespace tidegate {

/// | Stored | `held` |
/// |---|---|
/// | An optional, a variant | What it holds, or `std::monostate` |
/// | An enum, a duration, a time point | Its number |
/// | A struct with names | `fields` |
/// | A list, set, array, tuple or date | `list` |
/// | A map | A `list` with a `list` of key and value for each entry |
template <class = detail::on_use>
struct basic_shaped_value {
    struct field;
    using list = std::vector<basic_shaped_value>;
    using fields = std::vector<field>;

    std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, list,
                 fields>
        held;
};

template <class Use>
struct basic_shaped_value<Use>::field {
    std::string name;
    basic_shaped_value value;
};

using shaped_value = basic_shaped_value<>;

/// Throws `errc::incompatible` if the value has a part that only its own codec can read or `shape`
/// is no shape, and `errc::damaged` if the bytes are not of that shape.
template <class Use = detail::on_use>
basic_shaped_value<Use> read_by_shape(std::string_view shape, std::string_view bytes) {
    return detail::shaped_reader<basic_shaped_value<Use>>(shape, bytes).read_all();
}

}  // namespace tidegate
