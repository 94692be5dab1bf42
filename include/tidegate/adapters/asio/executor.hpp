// A program that has an Asio event loop should not need a second one. This wrapper runs tidegate's
// tasks and timers on an Asio executor.
//
//     boost::asio::io_context context;
//     const tidegate::asio_executor place{context.get_executor()};
//     auto answer = tidegate::async(place, [] { return 42; });
//     context.run();
#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <optional>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/execution/executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/is_executor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>

#include <tidegate/adapters/asio/timer.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/executor/timer.hpp>

namespace tidegate {
namespace detail {

template <class E>
concept native_asio_executor =
    boost::asio::execution::is_executor<E>::value || boost::asio::is_executor<E>::value;

// By type, as an io_context's executor has running_in_this_thread() too, and is not serial.
template <class E>
inline constexpr bool is_asio_strand = std::same_as<E, boost::asio::io_context::strand>;
template <class E>
inline constexpr bool is_asio_strand<boost::asio::strand<E>> = true;

template <class E>
concept native_asio_strand = is_asio_strand<E>;

/// Where a `lazy` gets the executor on which to run an `asio::awaitable`.
struct lent_executor {
    std::optional<boost::asio::any_io_executor> executor;
};

}  // namespace detail

/// An Asio executor as a `timer_executor`, and a strand as a `serial_executor` too.
///
/// A task is always posted, never run inside `execute`. One that is still queued when the context
/// is destroyed fails its future with `errc::executor_closed`.
///
/// Thread safety: any thread.
/// Lifetime: as in Asio, nothing may be posted once the context is destroyed, and every copy of a
/// strand must be destroyed before it. Futures and parts that were given one may hold a copy.
template <detail::native_asio_executor Inner = boost::asio::io_context::executor_type>
class asio_executor {
public:
    using inner_type = Inner;

    // Implicit, so that a part whose policy names this type takes the strand itself. A template, as
    // a copy would else try converting to an any_io_executor, which asks whether this can be
    // copied.
    template <class E>
        requires(!std::same_as<E, asio_executor>) && std::convertible_to<E, Inner>
    asio_executor(E inner) : inner_(std::move(inner)) {}

    void execute(task work) const {
        boost::asio::post(inner_, [work = std::move(work)]() mutable { work(); });
    }

    [[nodiscard]] time_point now() const noexcept { return std::chrono::steady_clock::now(); }

    asio_timer<Inner> execute_at(time_point deadline, task work) const {
        return {inner_, deadline, std::move(work)};
    }

    [[nodiscard]] bool running_in_this_thread() const noexcept
        requires detail::native_asio_strand<Inner>
    {
        return inner_.running_in_this_thread();
    }

    /// Asio's own executor, to make sockets with.
    [[nodiscard]] const Inner& inner() const noexcept { return inner_; }

    [[nodiscard]] bool operator==(const asio_executor& other) const noexcept {
        return inner_ == other.inner_;
    }

    /// @cond
    void lend_to(detail::lent_executor& borrower) const
        requires std::convertible_to<Inner, boost::asio::any_io_executor>
    {
        borrower.executor.emplace(inner_);
    }
    /// @endcond

private:
    Inner inner_;
};

template <detail::native_asio_executor Inner>
asio_executor(Inner) -> asio_executor<Inner>;

namespace detail {
// Asio drops a handler only when its context is destroyed.
template <native_asio_strand Inner>
struct serial_traits<asio_executor<Inner>> : strand_traits<asio_executor<Inner>> {};
}  // namespace detail

}  // namespace tidegate
