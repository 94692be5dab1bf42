// The Asio operation that waits for a future, and passes its outcome to a completion handler.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/associated_executor.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>
#include <boost/system/system_error.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 107700
#include <boost/asio/associated_cancellation_slot.hpp>
#endif

#include <tidegate/adapters/asio/detail/wait_race.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// Asio passes a value along with a failure, so there must be one to make up.
template <payload T>
struct asio_signature {
    using value = std::conditional_t<std::default_initializable<T>, T, std::optional<T>>;
    using type = void(std::exception_ptr, value);

    static void call(auto&& handler, result<T>&& outcome) {
        if (!outcome) return std::forward<decltype(handler)>(handler)(outcome.failure(), value());
        std::forward<decltype(handler)>(handler)(std::exception_ptr(),
                                                 value(std::move(outcome).value()));
    }
};

template <>
struct asio_signature<void> {
    using type = void(std::exception_ptr);

    static void call(auto&& handler, result<void>&& outcome) {
        std::forward<decltype(handler)>(handler)(std::move(outcome).failure());
    }
};

/// Asio gives a handler with no executor whichever one it is offered.
template <class Handler>
concept names_its_executor = std::same_as<
    boost::asio::associated_executor_t<Handler, boost::asio::system_executor>,
    boost::asio::associated_executor_t<Handler, boost::asio::io_context::executor_type>>;

/// The waiter of a `wait_race`. It keeps the handler's context running until it has posted the
/// handler.
template <payload T, names_its_executor Handler>
class future_operation {
public:
    explicit future_operation(Handler handler) : waiting_(std::in_place, std::move(handler)) {}

    static void start(Handler handler, any_future auto source, std::stop_source stop) {
        using race = wait_race<T, future_operation>;
        const auto self = std::make_shared<race>(std::move(handler), std::move(stop));
#if BOOST_VERSION >= 107700
        auto slot = boost::asio::get_associated_cancellation_slot(self->waiter.waiting_->handler);
        if (slot.is_connected()) {
            slot.assign([weak = std::weak_ptr(self)](boost::asio::cancellation_type how) {
                const auto alive = weak.lock();
                if (alive && !!(how & boost::asio::cancellation_type::terminal)) alive->cancel();
            });
        }
#endif
        race::start(self, std::move(source));
    }

    static result<T> aborted() {
        return result<T>(std::make_exception_ptr(
            boost::system::system_error(boost::asio::error::operation_aborted)));
    }

    void complete(result<T>&& outcome, bool must_be_read) {
        auto work = std::move(waiting_->work);
        outcome_on_its_way sent(std::move(outcome));
        if (must_be_read) sent.unread = sent.outcome.failure();
        auto deliver = [handler = std::move(waiting_->handler), sent = std::move(sent)]() mutable {
            sent.unread = nullptr;
#if BOOST_VERSION >= 107700
            boost::asio::get_associated_cancellation_slot(handler).clear();
#endif
            asio_signature<T>::call(std::move(handler), std::move(sent.outcome));
        };
        waiting_.reset();
        boost::asio::post(work.get_executor(), std::move(deliver));
    }

private:
    struct waiting_handler {
        explicit waiting_handler(Handler&& given)
            : handler(std::move(given)), work(boost::asio::get_associated_executor(handler)) {}

        Handler handler;
        boost::asio::executor_work_guard<boost::asio::associated_executor_t<Handler>> work;
    };

    /// A context that is destroyed drops the handlers that it has not run.
    struct outcome_on_its_way {
        explicit outcome_on_its_way(result<T>&& given) : outcome(std::move(given)) {}
        outcome_on_its_way(outcome_on_its_way&& other) noexcept(
            std::is_nothrow_move_constructible_v<result<T>>)
            : outcome(std::move(other.outcome)), unread(std::exchange(other.unread, nullptr)) {}
        ~outcome_on_its_way() {
            if (unread) report_unread(unread);
        }

        result<T> outcome;
        std::exception_ptr unread;
    };

    std::optional<waiting_handler> waiting_;
};

struct start_future_operation {
    template <class Handler, payload T, future_policy Policy>
    void operator()(Handler handler, future<T, Policy> source, std::stop_source stop) const {
        static_assert(names_its_executor<Handler>,
                      "tidegate::async_wait: this handler has no executor, so it would run on "
                      "whichever thread finishes the future. Write "
                      "asio::bind_executor(executor, handler).");
        if constexpr (names_its_executor<Handler>) {
            future_operation<T, Handler>::start(std::move(handler), std::move(source),
                                                std::move(stop));
        }
    }
};

}  // namespace tidegate::detail
