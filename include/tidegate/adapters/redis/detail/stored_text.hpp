// The names of seals and the stamps of values, as the server holds them.
// docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/core/detail/to_number.hpp>

namespace tidegate::detail::redis {

inline std::string seal_name(checkpoint_id id, key_group group) {
    return std::to_string(id) + ":" + std::to_string(group);
}

/// None unless `seal_name` gives exactly this name, by which the seal is later removed.
inline std::optional<std::pair<checkpoint_id, key_group>> seal_named(std::string_view name) {
    const std::size_t colon = name.find(':');
    const auto id = to_number<checkpoint_id>(name.substr(0, colon));
    const auto group = to_number<key_group>(name.substr(colon + 1));
    if (!id || !group || seal_name(*id, *group) != name) return std::nullopt;
    return std::pair(*id, *group);
}

/// A stamp is a number as `byte_writer` writes it, which ends at its first byte below 128.
inline std::optional<std::string_view> without_stamp(std::string_view stored) {
    for (std::size_t i = 0; i < stored.size(); ++i) {
        if (static_cast<unsigned char>(stored[i]) < 0x80) return stored.substr(i + 1);
    }
    return std::nullopt;
}

}  // namespace tidegate::detail::redis
