// A snapshot may build on earlier files only if they are in the store that it goes to.
#pragma once

#include <cstddef>
#include <string_view>

#include <tidegate/files/detail/path_parts.hpp>

namespace tidegate::detail {

/// Whether two directories are one, or the `state-NUMBER` of two writers of one checkpoint store.
constexpr bool is_same_store(std::string_view one, std::string_view other) noexcept {
    constexpr std::string_view prefix = "state-";
    constexpr std::size_t digits = 12;
    const auto is_of_a_writer = [&](std::string_view directory) {
        const std::string_view name = directory.substr(folder_of(directory).size());
        return name.size() == prefix.size() + digits && name.starts_with(prefix) &&
               name.find_first_not_of("0123456789", prefix.size()) == std::string_view::npos;
    };
    if (one.ends_with('/')) one.remove_suffix(1);
    if (other.ends_with('/')) other.remove_suffix(1);
    return one == other ||
           (is_of_a_writer(one) && is_of_a_writer(other) && folder_of(one) == folder_of(other));
}

}  // namespace tidegate::detail
