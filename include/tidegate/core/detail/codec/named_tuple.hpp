// A tuple of a struct's members that carries their names in its type.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>

namespace tidegate::detail {

/// A string literal as a template argument.
template <std::size_t Size>
struct literal {
    // NOLINTNEXTLINE(google-explicit-constructor): a template argument must convert by itself
    consteval literal(const char (&given)[Size]) : literal(std::string_view(given, Size - 1)) {}
    consteval explicit literal(std::string_view given) { given.copy(text, Size - 1); }

    [[nodiscard]] constexpr std::string_view view() const { return {text, Size - 1}; }

    char text[Size]{};
};

/// The name at `index` in a comma-separated `list`, without spaces around it. Empty past the last
/// name.
constexpr std::string_view name_at(std::string_view list, std::size_t index) {
    for (; index > 0; --index) {
        const std::size_t comma = list.find(',');
        if (comma == std::string_view::npos) return {};
        list.remove_prefix(comma + 1);
    }
    std::string_view name = list.substr(0, list.find(','));
    while (name.starts_with(' ')) name.remove_prefix(1);
    while (name.ends_with(' ')) name.remove_suffix(1);
    return name;
}

consteval bool names_each_once(std::string_view list, std::size_t members) {
    for (std::size_t index = 0; index < members; ++index) {
        const std::string_view name = name_at(list, index);
        if (name.empty()) return false;
        for (std::size_t earlier = 0; earlier < index; ++earlier) {
            if (name_at(list, earlier) == name) return false;
        }
    }
    return name_at(list, members).empty();
}

/// What `std::tie` gives, with the names in its type.
template <literal Names, class... Members>
struct named_tuple : std::tuple<Members&...> {
    static constexpr std::string_view names = Names.view();

    [[nodiscard]] const std::tuple<Members&...>& without_names() const { return *this; }
};

}  // namespace tidegate::detail
