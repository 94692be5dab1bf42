// A mailbox waits for futures, but futures are built on executors. This concept is all that an
// executor needs to know of a future in order to wait for it.
//
//     static_assert(tidegate::waitable<tidegate::future<int>>);
//     const int answer = main.run_until(tidegate::make_ready_future(42));
#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/executor/inline_executor.hpp>

namespace tidegate {

/// A result that may come later. `handle` calls a function with it once it has.
template <class W>
concept waitable = requires(W pending, void (*receive)(result<typename W::value_type>)) {
    { pending.is_ready() } -> std::same_as<bool>;
    { std::move(pending).get() } -> std::same_as<typename W::value_type>;
    std::move(pending).handle(inline_executor{}, receive);
};

namespace detail {

/// Calls `receive` with the result. One that is ready is received before this returns, which
/// `handle` alone does not promise deep in inline work.
template <waitable W, std::invocable<result<typename W::value_type>> Receive>
void receive_at_once(W pending, Receive receive) {
    if (pending.is_ready()) {
        receive(result<typename W::value_type>::of([&] { return std::move(pending).get(); }));
    } else {
        (void)std::move(pending).handle(inline_executor{}, std::move(receive));
    }
}

/// Calls `wait`, which must not return before `signal` has been called. That happens on the
/// completing thread, once the result has been stored for this one.
template <waitable W, std::invocable Signal, std::invocable Wait>
typename W::value_type wait_for(W pending, Signal signal, Wait wait) {
    using outcome = result<typename W::value_type>;
    std::optional<outcome> slot;
    (void)std::move(pending).handle(inline_executor{}, [&slot, signal](outcome&& arrived) {
        store_or_fail(slot, std::move(arrived));
        signal();
    });
    wait();
    return std::move(*slot).value();
}

}  // namespace detail
}  // namespace tidegate
