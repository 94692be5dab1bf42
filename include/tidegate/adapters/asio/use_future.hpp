// An Asio operation takes a handler, while tidegate's parts wait for futures. This completion token
// makes the operation return a `tidegate::future`.
//
//     tidegate::future<std::size_t> read = socket.async_read_some(space, tidegate::use_future);
//     auto logged = std::move(read).then(place, [](std::size_t n) { log(std::to_string(n)); });
#pragma once

#include <exception>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/async_result.hpp>

#include <tidegate/adapters/asio/cancellable_io_object.hpp>
#include <tidegate/adapters/asio/detail/canceller.hpp>
#include <tidegate/adapters/asio/detail/future_handler.hpp>
#include <tidegate/adapters/asio/partial_transfer.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// What `use_future(object, stop)` returns.
template <cancellable_io_object Object>
struct stoppable_use_future_t {
    Object& object;
    std::stop_token stop;
};

struct use_future_t {
    /// A token whose operation a request on `stop` cancels, through `object.cancel()` on the
    /// object's executor. That aborts the object's other pending operations too.
    ///
    /// The future then fails with `errc::cancelled`, unless the operation had its outcome already.
    /// If the request was made earlier, the operation is not started. `object` must stay where it
    /// is until the future is ready, and is never touched after that.
    template <cancellable_io_object Object>
    stoppable_use_future_t<Object> operator()(Object& object, std::stop_token stop) const noexcept {
        return {object, std::move(stop)};
    }
};

/// Passed in place of a handler, it starts the operation and makes it return a `future`.
///
/// A leading `error_code` or `exception_ptr` becomes the failure; a code as a `std::system_error`.
/// The other arguments become the value: `void`, the only one, or a `std::tuple`. If a read or a
/// write fails, `bytes_transferred` gives its length.
inline constexpr use_future_t use_future;

}  // namespace tidegate

/// @cond
template <class R, class... Args>
class boost::asio::async_result<tidegate::use_future_t, R(Args...)> {
    using handler =
        tidegate::detail::future_handler<tidegate::detail::never_cancelled, std::decay_t<Args>...>;

public:
    using return_type = tidegate::future<typename handler::value>;

    template <class Initiation, class... Inputs>
    static return_type initiate(Initiation start, tidegate::use_future_t /*token*/,
                                Inputs&&... inputs) {
        return handler::launch(nullptr, [&](handler done) {
            std::move(start)(std::move(done), std::forward<Inputs>(inputs)...);
        });
    }
};

template <tidegate::cancellable_io_object Object, class R, class... Args>
class boost::asio::async_result<tidegate::stoppable_use_future_t<Object>, R(Args...)> {
    using canceller = tidegate::detail::asio_canceller<Object>;
    using handler = tidegate::detail::future_handler<canceller, std::decay_t<Args>...>;

public:
    using return_type = tidegate::future<typename handler::value>;

    template <class Initiation, class... Inputs>
    static return_type initiate(Initiation start,
                                const tidegate::stoppable_use_future_t<Object>& token,
                                Inputs&&... inputs) {
        if (token.stop.stop_requested()) {
            return tidegate::make_failed_future<typename handler::value>(
                tidegate::detail::stock_failure<tidegate::errc::cancelled>());
        }
        const auto watcher = std::make_shared<canceller>(token.object, token.stop);
        return_type outcome = handler::launch(watcher, [&](handler done) {
            std::move(start)(std::move(done), std::forward<Inputs>(inputs)...);
        });
        watcher->watch();
        return outcome;
    }
};
/// @endcond
