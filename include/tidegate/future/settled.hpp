// Awaiting a failed future throws. `settled` turns the failure into a value, for code that wants to
// look at the failure and not catch it.
//
//     const tidegate::result<std::string> outcome = tidegate::settled(std::move(page)).get();
//     if (!outcome) log(tidegate::describe(outcome.failure()));
#pragma once

#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// A future of the outcome of `pending`, whichever it is. The failure counts as read.
template <payload T, future_policy Policy>
future<result<T>, Policy> settled(future<T, Policy> pending) {
    return std::move(pending).handle(inline_executor{},
                                     [](result<T>&& outcome) { return std::move(outcome); });
}

}  // namespace tidegate
