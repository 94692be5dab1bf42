// Tells futures from plain values, and lets the library's other parts reach a future's state.
#pragma once

#include <type_traits>
#include <utility>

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

/// Wraps a callable that returns a coroutine. Defined with `lazy`, so only its users pay for it.
template <class Executor, class F>
struct coroutine_call;

template <class R>
concept any_future = unwrap<std::remove_cvref_t<R>>::is_future;

/// What a callable that returns `R` gives in the end: `T` for `T`, `future<T>` and `lazy<T>`.
template <class R>
using unwrapped_t = typename unwrap<std::remove_cvref_t<R>>::type;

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
