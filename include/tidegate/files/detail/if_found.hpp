// For a caller to whom a missing file is an answer, and not a failure.
#pragma once

#include <concepts>
#include <optional>
#include <type_traits>

#include <tidegate/core/error.hpp>

namespace tidegate::detail {

/// What `look` returns, or none if it throws `errc::not_found`.
template <std::invocable Look>
std::optional<std::invoke_result_t<Look>> if_found(Look look) {
    try {
        return look();
    } catch (const error& failure) {
        if (failure.code() != errc::not_found) throw;
        return std::nullopt;
    }
}

}  // namespace tidegate::detail
