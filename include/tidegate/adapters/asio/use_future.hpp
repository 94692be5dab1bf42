// The completion token that makes an Asio operation return a tidegate::future.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <stop_token>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/async_result.hpp>
#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>

#include <tidegate/adapters/asio/canceller.hpp>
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
/// The other arguments become the value: `void`, the only one, or a `std::tuple`.
inline constexpr use_future_t use_future;

namespace detail {

template <class T>
concept asio_status =
    std::same_as<T, boost::system::error_code> || std::same_as<T, std::exception_ptr>;

inline std::exception_ptr to_failure(const std::exception_ptr& failure) noexcept { return failure; }

inline std::exception_ptr to_failure(const boost::system::error_code& code) {
    return std::make_exception_ptr(std::system_error(code));
}

inline bool is_aborted(const boost::system::error_code& code) noexcept {
    return code == boost::asio::error::operation_aborted;
}

inline bool is_aborted(const std::exception_ptr& failure) noexcept {
    try {
        std::rethrow_exception(failure);
    } catch (const boost::system::system_error& thrown) {
        return is_aborted(thrown.code());
    } catch (...) {
        return false;
    }
}

template <class... Values>
struct packed : std::type_identity<std::tuple<Values...>> {};
template <class Value>
struct packed<Value> : std::type_identity<Value> {};
template <>
struct packed<> : std::type_identity<void> {};

/// Turns the arguments of a handler into the outcome of a future.
template <class... Values>
struct asio_completion {
    using value = typename packed<Values...>::type;

    static void settle(state_writer<value>& writer, bool /*stopped*/, Values... values) {
        writer.set_outcome_of([&] { return value(std::move(values)...); });
    }
};

template <asio_status Status, class... Values>
struct asio_completion<Status, Values...> {
    using value = typename packed<Values...>::type;

    static void settle(state_writer<value>& writer, bool stopped, const Status& status,
                       Values... values) {
        if (!status) return writer.set_outcome_of([&] { return value(std::move(values)...); });
        writer.set_failure(stopped && is_aborted(status) ? stock_failure<errc::cancelled>()
                                                         : to_failure(status));
    }
};

/// In place of a canceller, for an operation that has no stop token.
struct never_cancelled {
    static bool finish() noexcept { return false; }
};

template <class Canceller, class... Args>
class future_handler {
    using completion = asio_completion<Args...>;

public:
    using value = typename completion::value;

    future_handler(state_writer<value> writer, std::shared_ptr<Canceller> canceller) noexcept
        : writer_(std::move(writer)), canceller_(std::move(canceller)) {}
    future_handler(future_handler&&) noexcept = default;

    // A context that shuts down destroys its handlers without calling them.
    ~future_handler() {
        if (!writer_) return;
        finish();
        writer_.set_failure(stock_failure<errc::executor_closed>());
    }

    void operator()(Args... args) {
        const task_scope scope;  // an inline continuation must not block the context's thread
        completion::settle(writer_, finish(), std::move(args)...);
    }

    /// Starts the operation with a new handler. If that throws, the caller gets the exception.
    template <std::invocable<future_handler> Start>
    static future<value> launch(std::shared_ptr<Canceller> canceller, Start start) {
        state_writer<value> writer;
        future<value> outcome = writer.open();
        try {
            start(future_handler(std::move(writer), std::move(canceller)));
        } catch (...) {
            // Read the failure that the dropped handler left, as it is not the cause.
            if (outcome.is_ready())
                (void)result<value>::of([&] { return std::move(outcome).get(); });
            throw;
        }
        return outcome;
    }

private:
    bool finish() noexcept { return canceller_ && canceller_->finish(); }

    state_writer<value> writer_;
    std::shared_ptr<Canceller> canceller_;
};

}  // namespace detail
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
