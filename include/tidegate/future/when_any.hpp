// A request that is sent to several replicas needs only the first answer. `when_any` gives the
// first of several futures to settle, and can ask the rest to stop.
//
//     std::stop_source losers;
//     std::vector<tidegate::future<std::string>> replies;
//     for (const char* url : {"/a", "/b"}) replies.push_back(fetch(url, losers.get_token()));
//     const auto [index, text] = main.run_until(tidegate::when_any(std::move(replies), losers));
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/future/detail/gather.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

template <payload T>
struct first_result {
    std::size_t index;           ///< Which input it was.
    detail::element_t<T> value;  ///< `std::monostate` for `void`.
};

namespace detail {

template <payload T, future_policy Policy>
struct any_race {
    void arrive(std::size_t index, result<T>&& outcome) {
        // Publishes nothing: the winner alone touches the promise.
        if (decided.exchange(true, std::memory_order_relaxed)) {
            const bool was_asked_to_stop =
                losers.stop_possible() && is_cancellation(outcome.failure());
            if (!outcome && !was_asked_to_stop) report_unread(outcome.failure());
            return;
        }
        losers.request_stop();
        if (!outcome) return winner.set_failure(std::move(outcome).failure());
        winner.set_outcome_of([&] { return first_result<T>{index, take_element(outcome)}; });
    }

    std::stop_source losers{std::nostopstate};
    state_writer<first_result<T>, Policy> winner;
    std::atomic<bool> decided{false};
};

}  // namespace detail

/// The value or the failure of whichever input settles first; among ready ones, the lowest index.
///
/// It does not wait for the rest, whose failures go to the hook. If `losers` is given, it is told
/// to stop once there is a winner, and `errc::cancelled` from the rest is expected and not
/// reported. With no inputs it throws `errc::invalid_argument`.
template <payload T, future_policy Policy>
future<first_result<T>, Policy> when_any(
    std::vector<future<T, Policy>> futures,
    std::stop_source losers = std::stop_source(std::nostopstate)) {
    detail::require_positive(futures.size(), "when_any: the number of futures");
    for (const auto& each : futures)
        (void)each.is_ready();  // refuses an empty one before any starts
    const auto race = std::make_shared<detail::any_race<T, Policy>>();
    race->losers.swap(losers);
    auto first = race->winner.open();
    for (std::size_t index = 0; index < futures.size(); ++index) {
        (void)std::move(futures[index])
            .handle(inline_executor{}, [race, index](result<T>&& outcome) {
                race->arrive(index, std::move(outcome));
            });
    }
    return first;
}

}  // namespace tidegate
