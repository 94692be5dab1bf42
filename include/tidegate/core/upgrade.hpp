// When a stored type changes in a way that no rule covers, the program says how an old value
// becomes a new one. Keep the old struct under another name, and list the upgrade in the job's
// options. docs/3-guides/change-your-types.md has the rules.
//
//     struct price_v1 { std::int32_t cents = 0; TIDEGATE_FIELDS(cents); };
//     struct price { double euros = 0; TIDEGATE_FIELDS(euros); };
//
//     tidegate::run(flow, "checkpoints", {.upgrades = {tidegate::upgrade<price_v1>(
//         [](const price_v1& old) { return price{old.cents / 100.0}; })}});
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include <tidegate/core/shape.hpp>

namespace tidegate {

/// What `upgrade` makes.
struct type_upgrade {
    /// @cond
    std::string part;  // empty for all
    detail::described_type from;
    detail::described_type to;
    std::function<void(byte_reader&, byte_writer&)> convert;
    /// @endcond
};

/// Serves only the stage or sink named `part`, and there it goes before an upgrade with no name.
template <class Old, class Convert>
type_upgrade upgrade(std::string part, Convert convert) {
    static_assert(std::invocable<const Convert&, Old> && std::copy_constructible<Convert>,
                  "tidegate::upgrade<Old>: write the function as [](const Old& old) { return "
                  "New{...}; }. It must be copyable, and not mutable.");
    using result = std::remove_cvref_t<std::invoke_result_t<const Convert&, Old>>;
    static_assert(encodable<Old> && encodable<result>,
                  "tidegate::upgrade<Old>: the old type and the type that the function returns "
                  "need codecs. Give a struct TIDEGATE_FIELDS(a, b).");
    return {std::move(part), detail::describe_type<Old>(), detail::describe_type<result>(),
            [convert = std::move(convert)](byte_reader& in, byte_writer& out) {
                codec<result>{}.encode(std::invoke(convert, codec<Old>{}.decode(in)), out);
            }};
}

/// Calls `convert(old)` for each stored value, at any depth, that has exactly the shape of `Old`
/// where the program now has the type that `convert` returns. A value that has the present shape is
/// left alone, so the upgrade may stay in the program after it has run.
///
/// Thread safety: `convert` is called while the job starts, from several threads at once.
template <class Old, class Convert>
type_upgrade upgrade(Convert convert) {
    return tidegate::upgrade<Old>(std::string(), std::move(convert));
}

}  // namespace tidegate
