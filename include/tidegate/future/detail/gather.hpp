// How `when_all` and `when_all_settled` make one result of their inputs' results.
#pragma once

#include <cstddef>
#include <exception>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/future/detail/join_node.hpp>

namespace tidegate::detail {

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

}  // namespace tidegate::detail
