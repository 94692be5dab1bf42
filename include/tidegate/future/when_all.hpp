// A caller that has started several pieces of work must not go on while any still runs, even after
// a failure. `when_all` joins their futures into one.
//
//     auto both = tidegate::when_all(fetch("/a"), fetch("/b"));
//     const auto [a, b] = main.run_until(std::move(both));
#pragma once

#include <tuple>
#include <vector>

#include <tidegate/future/detail/gather.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// A future of all the values, in input order; `future<void>` for inputs of `void`.
///
/// It waits for every input even after one has failed, so that no work is still running when the
/// caller goes on. It then fails with the first failure in input order, and the others go to the
/// hook for unread failures.
template <payload T, future_policy Policy>
future<detail::all_values_t<T>, Policy> when_all(std::vector<future<T, Policy>> futures) {
    return detail::join<detail::all_values_t<T>, Policy, detail::values_or_first_failure>(
        detail::take_all(futures), futures.size());
}

/// The same for futures of different types. A `void` input gives a `std::monostate`.
template <future_policy Policy, payload... Ts>
future<std::tuple<detail::element_t<Ts>...>, Policy> when_all(future<Ts, Policy>... futures) {
    return detail::join<std::tuple<detail::element_t<Ts>...>, Policy,
                        detail::values_or_first_failure>(
        std::tuple{detail::future_access::take(futures)...}, sizeof...(Ts));
}

/// A future of every outcome, in input order. The failures among them count as read.
template <payload T, future_policy Policy>
future<std::vector<result<T>>, Policy> when_all_settled(std::vector<future<T, Policy>> futures) {
    return detail::join<std::vector<result<T>>, Policy, detail::every_outcome>(
        detail::take_all(futures), futures.size());
}

template <future_policy Policy, payload... Ts>
future<std::tuple<result<Ts>...>, Policy> when_all_settled(future<Ts, Policy>... futures) {
    return detail::join<std::tuple<result<Ts>...>, Policy, detail::every_outcome>(
        std::tuple{detail::future_access::take(futures)...}, sizeof...(Ts));
}

}  // namespace tidegate
