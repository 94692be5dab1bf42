// Asio's coroutines and handlers wait for operations, while tidegate's parts give futures. This
// function makes a future into an operation, which takes any completion token.
//
//     boost::asio::awaitable<void> print(tidegate::future<int> rows) {
//         const int count = co_await tidegate::async_wait(std::move(rows), asio::use_awaitable);
//         log(std::to_string(count));
//     }
#pragma once

#include <exception>
#include <stop_token>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/async_result.hpp>

#include <tidegate/adapters/asio/detail/future_operation.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate {

/// Like the other `async_wait`, for work that follows a token of `stop`. Asio's cancellation then
/// requests a stop and waits on, so the work has ended when the handler runs. The handler gets the
/// work's own outcome, with `operation_aborted` in place of `errc::cancelled`.
template <payload T, future_policy Policy, class Token>
auto async_wait(future<T, Policy> source, std::stop_source stop, Token&& token) {
    (void)source.is_ready();  // an empty future throws here, and not inside Asio
    return boost::asio::async_initiate<Token, typename detail::asio_signature<T>::type>(
        detail::start_future_operation{}, token, std::move(source), std::move(stop));
}

/// Completes with `void(std::exception_ptr, T)`, or `void(std::exception_ptr)` for a future of
/// nothing. If `T` has no default constructor, the value comes as a `std::optional<T>`.
///
/// The handler must have an executor. It is posted there, even if the future is ready, and that
/// executor's context has work until then.
///
/// From Boost 1.77, a terminal cancellation ends the wait with `operation_aborted`. The work behind
/// the future runs on unseen; if that fails, the hook for unread failures hears of it.
template <payload T, future_policy Policy, class Token>
auto async_wait(future<T, Policy> source, Token&& token) {
    return tidegate::async_wait(std::move(source), std::stop_source(std::nostopstate),
                                std::forward<Token>(token));
}

}  // namespace tidegate
