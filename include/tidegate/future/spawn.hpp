// A `lazy` does nothing until it is started. `spawn` starts the coroutine on an executor, and gives
// its result as a future.
//
//     tidegate::lazy<int> body = count_rows();
//     tidegate::future<int> rows = tidegate::spawn(main.get_executor(), std::move(body));
#pragma once

#include <type_traits>
#include <utility>

#include <tidegate/future/detail/coroutine_driver.hpp>
#include <tidegate/future/lazy.hpp>

namespace tidegate {

/// Starts a coroutine as a task on `place`.
///
/// For a coroutine lambda, write `async(place, lambda)`, which keeps its captures alive.
template <class Executor, payload T>
future<T> spawn(Executor&& place, lazy<T> body) {
    if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
        return detail::coroutine_driver<T, std::decay_t<Executor>>::start(
            std::forward<Executor>(place), std::move(body), false);
    }
}

}  // namespace tidegate
