// Waits for whatever a user's callable returns: a future, a coroutine, a result or a plain value.
#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/future/detail/traits.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate::detail {

/// Whether nothing is lost if a call that returns `R` is waited for and its value is then ignored.
template <class R>
concept ends_without_value = finished_outcome<std::conditional_t<any_work<R>, unwrapped_t<R>, R>>;

/// For a part that waits on `Executor` for a callable that returns `R`, and has no use for a value.
template <class Executor, class R>
consteval bool check_work_without_value() {
    if constexpr (check_work<Executor, R>()) {
        static_assert(ends_without_value<R>,
                      "tidegate: the value that this callable gives would be dropped, and may hold "
                      "a failure or unfinished work. Give nothing or a tidegate::result<void>, or "
                      "throw. For several futures, return tidegate::when_all(futures).");
        return ends_without_value<R>;
    }
    return false;
}

// g++ 12 warns of a frame in a header that holds a caller's local lambda, which is harmless.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif

template <executor Executor, class F, class... Args>
lazy<void> await_end_of_call(Executor place, F callable, Args... args) {
    auto pending = future_of_work(place, std::invoke(std::move(callable), std::move(args)...));
    if constexpr (any_result<typename decltype(pending)::value_type>) {
        auto outcome = co_await std::move(pending);
        (void)std::move(outcome).value();
    } else {
        (void)co_await std::move(pending);
    }
}

#pragma GCC diagnostic pop

/// Calls `callable` from code that is on `place`, and keeps it and its arguments until the work
/// that it returns has ended.
template <executor Executor, class F, class... Args>
    requires any_work<std::invoke_result_t<F, Args...>>
future<void> end_of_call(const Executor& place, F callable, Args... args) {
    if constexpr (check_work_without_value<Executor, std::invoke_result_t<F, Args...>>()) {
        return start_here(place, await_end_of_call(place, std::move(callable), std::move(args)...));
    }
}

}  // namespace tidegate::detail
