// Joins many futures into one.
#pragma once

#include <exception>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/future/future.hpp>
#include <tidegate/future/join_node.hpp>

namespace tidegate {
namespace detail {

/// How a value stands in a tuple, which cannot hold `void`.
template <payload T>
using element_t = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <payload T>
using all_values_t = std::conditional_t<std::is_void_v<T>, void, std::vector<element_t<T>>>;

template <payload T>
element_t<T> take_element(result<T>& outcome) {
    if constexpr (std::is_void_v<T>) {
        return {};
    } else {
        return std::move(outcome).value();
    }
}

struct values_or_first_failure {
    template <payload Out, future_policy Policy>
    static void store(future_state<Out, Policy>& joined, auto inputs) noexcept {
        std::exception_ptr first;
        for_each_input(inputs, [&](auto& input) {
            if (!input->outcome().has_value() && !first) first = read_outcome(input)->failure();
        });
        if (first) return joined.store_failure(std::move(first));
        joined.store_outcome_of([&] {
            if constexpr (!std::is_void_v<Out>) {
                return map_inputs(inputs,
                                  [](auto& input) { return take_element(*read_outcome(input)); });
            }
        });
    }
};

struct every_outcome {
    static void store(auto& joined, auto inputs) noexcept {
        joined.store_outcome_of([&] {
            return map_inputs(inputs, [](auto& input) { return std::move(*read_outcome(input)); });
        });
    }
};

template <payload Out, future_policy Policy, class Gather, class Inputs>
future<Out, Policy> join(Inputs inputs, std::size_t count) {
    return join_node<Out, Policy, Inputs, Gather>::start(std::move(inputs), count);
}

}  // namespace detail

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
