// Waits for every one of several futures, with one continuation and one counter.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

// The inputs are a vector or a tuple of state readers.

template <class Reader>
void for_each_input(std::vector<Reader>& inputs, std::invocable<Reader&> auto visit) {
    for (Reader& input : inputs) visit(input);
}

template <class... Readers>
void for_each_input(std::tuple<Readers...>& inputs, auto visit) {
    std::apply([&](Readers&... input) { (visit(input), ...); }, inputs);
}

template <class Reader>
auto map_inputs(std::vector<Reader>& inputs, std::invocable<Reader&> auto convert) {
    std::vector<decltype(convert(inputs.front()))> outputs;
    outputs.reserve(inputs.size());
    for (Reader& input : inputs) outputs.push_back(convert(input));
    return outputs;
}

template <class... Readers>
auto map_inputs(std::tuple<Readers...>& inputs, auto convert) {
    return std::apply(
        [&](Readers&... input) {
            return std::tuple<decltype(convert(input))...>{convert(input)...};
        },
        inputs);
}

template <payload T, future_policy Policy>
std::vector<state_reader<T, Policy>> take_all(std::vector<future<T, Policy>>& futures) {
    return map_inputs(futures, [](future<T, Policy>& each) { return future_access::take(each); });
}

/// `Gather::store(state, inputs)` makes the result once all are ready. Any failure that it leaves
/// in them is reported as unread.
template <payload Out, future_policy Policy, class Inputs, class Gather>
class join_node final : public future_state<Out, Policy>, public continuation {
public:
    static future<Out, Policy> start(Inputs inputs, std::size_t count) {
        auto* node = new join_node(std::move(inputs), count);
        auto joined = future_access::adopt<future<Out, Policy>>(node);
        std::size_t arrived = 1;  // the extra count keeps the inputs here until the loop ends
        for_each_input(node->inputs_, [&](auto& input) {
            if (input->attach(node) != nullptr) ++arrived;
        });
        resume_chain(node->count_in(arrived));
        return joined;
    }

private:
    join_node(Inputs&& inputs, std::size_t count) noexcept
        : inputs_(std::move(inputs)), missing_(count + 1) {}

    continuation* resume() noexcept override { return count_in(1); }

    continuation* count_in(std::size_t arrived) noexcept {
        // Release publishes this input's result; acquire shows all of them to the last to arrive.
        if (missing_.fetch_sub(arrived, std::memory_order_acq_rel) != arrived) return nullptr;
        Gather::store(static_cast<future_state<Out, Policy>&>(*this), std::move(inputs_));
        return this->publish();
    }

    Inputs inputs_;
    typename Policy::synchronisation::template cell<std::size_t> missing_;
};

}  // namespace tidegate::detail
