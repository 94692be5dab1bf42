// An `async_map` needs to know which order its results keep, how many calls may overlap, and what
// to do about a call that fails.
//
//     const tidegate::map_options<int, std::string> options{
//         .order = tidegate::map_order::unordered,
//         .timeout = 2s,
//         .fallback = [](int /*id*/, std::exception_ptr) { return "unknown"; }};
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/executor/timer.hpp>
#include <tidegate/future/retry_options.hpp>

namespace tidegate {

/// The order of the results between two watermarks.
enum class map_order {
    ordered,    ///< That of the inputs.
    unordered,  ///< That in which the calls end.
    by_key,     ///< The same, but a key has one call at a time, so its results keep their order.
};

template <std::move_constructible In, std::move_constructible Out>
struct map_options {
    map_order order = map_order::ordered;
    /// Inputs whose results have not been emitted. As many watermarks may wait among them.
    std::size_t capacity = 100;
    /// For one input, from its first attempt to its last.
    std::optional<duration> timeout{};
    retry_options retry{.max_attempts = 1};
    std::function<bool(const result<Out>&)> should_retry = any_failure{};
    /// Gives the result of an input whose call has failed or timed out for good. Without it, or if
    /// it throws, the map stops.
    std::function<Out(const In&, std::exception_ptr)> fallback{};
    /// For `by_key`: the key, or a hash of it. Keys that collide merely take turns.
    std::function<std::size_t(const In&)> key_of{};
};

template <class P>
concept map_policy =
    serial_executor<typename P::executor_type> && timer_executor<typename P::executor_type>;

/// A runner's policy serves as well, if its executor has timers.
struct default_map_policy {
    using executor_type = mailbox_executor;
};

}  // namespace tidegate
