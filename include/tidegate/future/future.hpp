// A continuation that runs on whichever thread finishes first is a data race waiting to happen. A
// future holds a result that may come later, and each continuation names the executor that it runs
// on.
//
//     auto shown = tidegate::async(pool.get_executor(), [] { return download("/index"); })
//                      .recover(pool.get_executor(), [](std::exception_ptr) { return "offline"; })
//                      .then(main.get_executor(), [](const std::string& text) { log(text); });
//     main.run_until(std::move(shown));
#pragma once

#include <concepts>
#include <exception>
#include <type_traits>
#include <utility>

#include <tidegate/core/result.hpp>
#include <tidegate/executor/concepts.hpp>
#include <tidegate/future/detail/blocking_wait.hpp>
#include <tidegate/future/detail/call_node.hpp>
#include <tidegate/future/detail/state.hpp>
#include <tidegate/future/detail/traits.hpp>

namespace tidegate {
namespace detail {

template <class F, class T>
concept takes_value = (std::is_void_v<T> && std::invocable<F>) || std::invocable<F, T>;

template <class...>
inline constexpr bool never = false;

/// Checked first by every call that takes an executor, so that this is the first error.
template <class Executor>
consteval bool check_executor() {
    static_assert(!check_not_asio<Executor>() || executor<Executor>,
                  "tidegate: an executor must be copyable and have execute(tidegate::task). If you "
                  "passed a mailbox or a thread pool, pass its get_executor() instead.");
    return executor<Executor>;
}

}  // namespace detail

/// The reading end of a promise or of an asynchronous call. It has one consumer: `get`, `then`,
/// `recover` and `handle` each use it up.
///
/// A continuation runs on the executor it names, whether the future was ready or pending and
/// whether it holds a value or a failure. What the callable throws fails the returned future, and
/// a future, a `shared_future` or a coroutine that it returns is waited for. A closed executor
/// fails the returned future with `errc::executor_closed`.
///
/// Thread safety: one thread at a time; the producer may be on any other.
/// Lifetime: destruction never blocks and cancels nothing. A failure that is dropped unread goes
/// to the hook for unread failures.
template <class T, class Policy>
class [[nodiscard]] future {
    static_assert(detail::check_future_arguments<T, Policy>());

public:
    using value_type = T;
    using policy_type = Policy;

    future() noexcept = default;

    /// False if default-constructed, moved from or used up. Other calls then throw `no_state`.
    [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

    [[nodiscard]] bool is_ready() const {
        check_valid();
        return state_->is_ready();
    }

    /// Returns the value or throws the failure. On a pending future it blocks an ordinary thread.
    /// Inside a task, or on a thread that owns an open mailbox, it throws `errc::would_deadlock`
    /// instead and leaves the future as it was.
    T get() && {
        if (is_ready()) [[likely]] {
            return std::move(*detail::read_outcome(state_)).value();
        }
        detail::check_may_block(Policy::synchronisation::crosses_threads);
        return detail::block_on(std::move(*this));
    }

    /// Calls `callable` with the value. A failure passes it by.
    template <class Executor, std::move_constructible F>
    auto then(Executor&& place, F callable) && {
        if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
            static_assert(detail::takes_value<F, T>,
                          "tidegate::future::then: the callable must take the future's value as "
                          "an rvalue, or nothing for future<void>.");
            return chain<detail::takes::value>(std::forward<Executor>(place), callable);
        }
    }

    /// Calls `callable` with the failure, a `std::exception_ptr`, for a value to go on with.
    template <class Executor, std::move_constructible F>
    future recover(Executor&& place, F callable) && {
        if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
            static_assert(
                std::invocable<F, std::exception_ptr>,
                "tidegate::future::recover: the callable must take a std::exception_ptr.");
            using returned = std::invoke_result_t<F, std::exception_ptr>;
            static_assert(detail::check_work<std::decay_t<Executor>, returned>());
            static_assert(std::same_as<detail::unwrapped_t<returned>, T> ||
                              (!detail::any_work<returned> && std::convertible_to<returned, T>),
                          "tidegate::future::recover: the callable must return the future's value "
                          "type, or a future of it. To change the type, use handle().");
            return chain_to<detail::takes::failure, T>(std::forward<Executor>(place), callable);
        }
    }

    /// Calls `callable` with a `result<T>`, which holds either.
    template <class Executor, std::move_constructible F>
    auto handle(Executor&& place, F callable) && {
        if constexpr (detail::check_executor<std::decay_t<Executor>>()) {
            static_assert(
                std::invocable<F, result<T>>,
                "tidegate::future::handle: the callable must take a tidegate::result<T>.");
            return chain<detail::takes::either>(std::forward<Executor>(place), callable);
        }
    }

    // These exist to explain a mistake. They return `auto` so that the explanation comes first.
    auto then(auto&& callable) { return needs_executor(callable); }
    auto recover(auto&& callable) { return needs_executor(callable); }
    auto handle(auto&& callable) { return needs_executor(callable); }
    auto then(auto&& /*place*/, auto&& callable) & { return needs_move(callable); }
    auto recover(auto&& /*place*/, auto&& callable) & { return needs_move(callable); }
    auto handle(auto&& /*place*/, auto&& callable) & { return needs_move(callable); }
    template <class Self = future>
    auto get() & {
        return needs_move(std::type_identity<Self>{});
    }

private:
    friend detail::future_access;

    explicit future(detail::future_state<T, Policy>* state) noexcept : state_(state) {}

    void check_valid() const {
        if (!valid()) {
            detail::raise(errc::no_state, "this future is empty: it was used up or moved from");
        }
    }

    template <detail::takes Takes, class F>
    using returned_by =
        decltype(detail::call_with<Takes>(std::declval<F>(), std::declval<result<T>&>()));

    template <detail::takes Takes, class F>
    auto chain(auto&& place, F& callable) {
        if constexpr (detail::check_work<std::decay_t<decltype(place)>, returned_by<Takes, F>>()) {
            return chain_to<Takes, detail::unwrapped_t<returned_by<Takes, F>>>(
                std::forward<decltype(place)>(place), callable);
        }
    }

    template <detail::takes Takes, class Out, class Executor, class F>
    future<Out, Policy> chain_to(Executor place, F& callable) {
        check_valid();
        if constexpr (detail::indirect_work<returned_by<Takes, F>>) {
            detail::coroutine_call<Executor, F> call{place, std::move(callable)};
            return chain_to<Takes, Out>(std::move(place), call);
        } else {
            auto* node = new detail::then_node<Takes, T, Out, Policy, Executor, F>(
                std::move(place), std::move(callable));
            auto next = detail::future_access::adopt<future<Out, Policy>>(node);
            node->start(std::move(state_));
            return next;
        }
    }

    template <class F>
    static auto needs_executor(const F& /*callable*/) {
        static_assert(detail::never<F>,
                      "tidegate::future: a continuation must name its executor, or it would run on "
                      "whichever thread finishes first. Write then(main.get_executor(), f), or "
                      "then(tidegate::inline_executor{}, f) if any thread will do.");
    }

    template <class F>
    static auto needs_move(const F& /*callable*/) {
        static_assert(detail::never<F>,
                      "tidegate::future: this call uses the future up. Write std::move(f).get() or "
                      "std::move(f).then(executor, g).");
    }

    detail::state_reader<T, Policy> state_;
};

/// Calls `callable` on `place` and returns a future of its outcome.
template <class Policy = default_future_policy, class Executor, std::move_constructible F>
auto async(Executor&& place, F callable) {
    static_assert(detail::check_future_arguments<void, Policy>());
    static_assert(std::invocable<F>, "tidegate::async: the callable must take no arguments.");
    // g++ goes on after a failed assertion, and would recurse below until its limit.
    if constexpr (detail::check_executor<std::decay_t<Executor>>() && std::invocable<F>) {
        using value = detail::unwrapped_t<std::invoke_result_t<F>>;
        std::decay_t<Executor> target(std::forward<Executor>(place));
        if constexpr (!detail::check_work<decltype(target), std::invoke_result_t<F>>()) {
            return future<value, Policy>{};
        } else if constexpr (detail::indirect_work<std::invoke_result_t<F>>) {
            using call = detail::coroutine_call<decltype(target), F>;
            return tidegate::async<Policy>(target, call{target, std::move(callable)});
        } else {
            auto* node = new detail::async_node<value, Policy, F>(std::move(callable));
            auto outcome = detail::future_access::adopt<future<value, Policy>>(node);
            detail::post(std::move(target), node);
            return outcome;
        }
    }
}

}  // namespace tidegate
