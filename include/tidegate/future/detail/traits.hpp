// Tells futures from plain values, and lets the library's other parts reach a future's state.
#pragma once

#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/executor/task.hpp>
#include <tidegate/future/policy.hpp>

namespace tidegate {

template <class T = void, class Policy = default_future_policy>
class future;

template <payload T = void>
class lazy;

namespace detail {

template <class R>
struct unwrap {
    static constexpr bool is_future = false;
    static constexpr bool is_lazy = false;
    using type = R;
};

template <class T, class Policy>
struct unwrap<future<T, Policy>> {
    static constexpr bool is_future = true;
    static constexpr bool is_lazy = false;
    using type = T;
};

template <class T>
struct unwrap<lazy<T>> {
    static constexpr bool is_future = false;
    static constexpr bool is_lazy = true;
    using type = T;
};

template <class R>
concept any_lazy = unwrap<std::remove_cvref_t<R>>::is_lazy;

template <class R>
concept any_future = unwrap<std::remove_cvref_t<R>>::is_future;

template <class T, class Policy>
inline constexpr bool runs_unattended<future<T, Policy>> = droppable<T>;

/// Specialised beside each other type that can be waited for, with a `value_type` and a static
/// `start(executor, work)` that gives a future of it.
template <class Work>
struct work_adapter {};

template <class R>
concept adapted_work = requires { typename work_adapter<std::remove_cvref_t<R>>::value_type; };

template <adapted_work Work>
struct unwrap<Work> {
    static constexpr bool is_future = false;
    static constexpr bool is_lazy = false;
    using type = typename work_adapter<Work>::value_type;
};

/// Work that takes an executor to become a future: a coroutine, or a `shared_future`.
template <class R>
concept indirect_work = any_lazy<R> || adapted_work<R>;

/// What tidegate can wait for.
template <class R>
concept any_work = any_future<R> || indirect_work<R>;

/// Wraps a callable that returns `indirect_work`. Defined with `lazy`, so only its users pay for
/// it.
template <class Executor, class F>
struct coroutine_call;

/// What a callable that returns `R` gives in the end: `T` for `T`, and for any work that gives `T`.
template <class R>
using unwrapped_t = typename unwrap<std::remove_cvref_t<R>>::type;

template <class R, class Executor>
concept starts_on = requires(const Executor& place, R work) {
    work_adapter<std::remove_cvref_t<R>>::start(place, std::move(work));
};

/// Checked first wherever a callable's result is waited for, so that this is the first error.
template <class Executor, class R>
consteval bool check_work() {
    constexpr bool is_known = any_work<R> || !unfinished_work<R>;
    static_assert(is_known,
                  "tidegate: this callable returns a future or a coroutine that tidegate cannot "
                  "wait for. Return a tidegate::future, from tidegate::async or a "
                  "tidegate::promise, or a tidegate::lazy. For a std::future f, return "
                  "tidegate::async(pool.get_executor(), [f = std::move(f)]() mutable { return "
                  "f.get(); }). For an asio::awaitable, include <tidegate/adapters/asio.hpp>.");
    constexpr bool can_start = !adapted_work<R> || starts_on<R, Executor>;
    static_assert(can_start,
                  "tidegate: an asio::awaitable is waited for only on an Asio executor that it can "
                  "run on. Use tidegate::asio_executor or tidegate::asio_strand_policy, or return "
                  "asio::co_spawn(executor, awaitable, tidegate::use_future).");
    return is_known && can_start;
}

struct future_access {
    /// Takes the state out of a future. Throws `errc::no_state` if it has none.
    template <any_future Future>
    static auto take(Future&& source) {
        source.check_valid();
        return std::move(source.state_);
    }

    /// The future that reads `state`.
    template <any_future Future>
    static Future adopt(auto* state) noexcept {
        return Future(state);
    }
};

template <any_future Future>
using reader_of = decltype(future_access::take(std::declval<Future>()));

}  // namespace detail
}  // namespace tidegate
