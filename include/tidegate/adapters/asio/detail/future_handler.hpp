// The Asio completion handler that turns its arguments into the outcome of a future.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>

#include <tidegate/adapters/asio/partial_transfer.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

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

std::exception_ptr failure_of(bool was_cancelled, const asio_status auto& status,
                              const auto&... /*values*/) {
    return was_cancelled ? stock_failure<errc::cancelled>() : to_failure(status);
}

/// Of a read or a write.
inline std::exception_ptr failure_of(bool was_cancelled, const boost::system::error_code& code,
                                     const std::size_t& bytes) {
    if (bytes == 0) return failure_of(was_cancelled, code);
    return was_cancelled ? std::make_exception_ptr(failed_transfer(error(errc::cancelled), bytes))
                         : std::make_exception_ptr(failed_transfer(std::system_error(code), bytes));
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
        writer.set_failure(failure_of(stopped && is_aborted(status), status, values...));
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

}  // namespace tidegate::detail
