// If two members of one type change places, the stored bytes still decode, but wrongly. A struct
// therefore lists its members by name, and the names become part of its shape.
//
//     struct visits {
//         std::string name;
//         std::int64_t count = 0;
//         TIDEGATE_FIELDS(name, count);
//     };
#pragma once

#include <cstddef>
#include <tuple>

#include <tidegate/core/detail/codec/named_tuple.hpp>

namespace tidegate {

/// What `TIDEGATE_FIELDS` returns from `fields`. Call it yourself to keep the stored name of a
/// member that you have renamed:
///
///     static auto fields(auto& self) {
///         return tidegate::named_fields<"name, count">(self.name, self.visits);
///     }
template <detail::literal Names, class... Members>
constexpr detail::named_tuple<Names, Members...> named_fields(Members&... members) noexcept {
    static_assert(detail::names_each_once(Names.view(), sizeof...(Members)),
                  "tidegate: a struct's fields need one name for each member, with commas between "
                  "them, and no name twice.");
    return {std::tie(members...)};
}

/// The first error for a member that has no codec names one of these two types, which are never
/// defined. A static_assert cannot put a name in its message, but the error for an incomplete type
/// spells out the type's arguments.
template <class Struct, detail::literal Name, class Member>
struct member_needs_a_codec;

template <class Struct, std::size_t NumberFromOne, class Member>
struct numbered_member_needs_a_codec;

}  // namespace tidegate

/// Gives a struct a codec, which stores the listed members in the order of the list.
///
/// It is a macro so that a member and its name are one word, and no edit can move only one of them.
#define TIDEGATE_FIELDS(...)                                                                     \
    auto tidegate_fields() { return ::tidegate::named_fields<#__VA_ARGS__>(__VA_ARGS__); }       \
    auto tidegate_fields() const { return ::tidegate::named_fields<#__VA_ARGS__>(__VA_ARGS__); } \
    static auto fields(auto& self) { return self.tidegate_fields(); }                            \
    static_assert(true, "takes the semicolon")
