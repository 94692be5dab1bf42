// Joins many futures into one.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <type_traits>
#include <utility>
#include <vector>

#include <tidegate/future/future.hpp>
#include <tidegate/future/state.hpp>

namespace tidegate {
namespace detail {

template <payload T>
using all_values_t = std::conditional_t<std::is_void_v<T>, void, std::vector<stored_t<T>>>;

/// One continuation and one counter, shared by every input.
template <payload T, future_policy Policy>
class all_node final : public future_state<all_values_t<T>, Policy>, public continuation {
public:
    explicit all_node(std::vector<state_reader<T, Policy>>&& inputs) noexcept
        : inputs_(std::move(inputs)), missing_(inputs_.size() + 1) {}

    void start() noexcept {
        std::size_t arrived = 1;  // the extra count keeps the inputs here until the loop ends
        for (auto& input : inputs_) {
            if (input->attach(this) != nullptr) ++arrived;
        }
        resume_chain(count_in(arrived));
    }

    continuation* resume() noexcept override { return count_in(1); }

private:
    continuation* count_in(std::size_t arrived) noexcept {
        // Release publishes this input's result; acquire shows all of them to the last to arrive.
        if (missing_.fetch_sub(arrived, std::memory_order_acq_rel) != arrived) return nullptr;
        store_values_or_first_failure(std::move(inputs_));
        return this->publish();
    }

    // Later failures are reported as unread when `inputs` goes.
    void store_values_or_first_failure(std::vector<state_reader<T, Policy>> inputs) noexcept {
        for (auto& input : inputs) {
            if (!input->outcome().has_value()) {
                return this->store_failure(read_outcome(input)->failure());
            }
        }
        this->store_outcome_of([&] {
            if constexpr (!std::is_void_v<T>) {
                std::vector<T> values;
                values.reserve(inputs.size());
                for (auto& input : inputs)
                    values.push_back(std::move(read_outcome(input)->value()));
                return values;
            }
        });
    }

    std::vector<state_reader<T, Policy>> inputs_;
    typename Policy::synchronisation::template cell<std::size_t> missing_;
};

}  // namespace detail

/// A future of all the values, in input order; `future<void>` for inputs of `void`.
///
/// It waits for every input even after one has failed, so that no work is still running when the
/// caller goes on. It then fails with the first failure in input order, and the others go to the
/// hook for unread failures.
template <payload T, future_policy Policy>
future<detail::all_values_t<T>, Policy> when_all(std::vector<future<T, Policy>> futures) {
    std::vector<detail::state_reader<T, Policy>> inputs;
    inputs.reserve(futures.size());
    for (auto& each : futures) inputs.push_back(detail::future_access::take(each));
    auto* node = new detail::all_node<T, Policy>(std::move(inputs));
    auto all = detail::future_access::adopt<future<detail::all_values_t<T>, Policy>>(node);
    node->start();
    return all;
}

}  // namespace tidegate
