// A future has one reader. A shared future can be copied, and gives one result to several readers.
//
//     const tidegate::shared_future<std::string> config{std::move(page)};
//     auto logged = config.then(main.get_executor(), [](const std::string& text) { log(text); });
//     tidegate::future<std::string> copy = config.get_future();
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/future/detail/shared_result.hpp>
#include <tidegate/future/future.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/future/spawn.hpp>

namespace tidegate {

/// A future that can be copied. Readers see the one value by const reference, so it need not be
/// copyable, and each gets the failure in its own future. If none does, it goes to the hook.
///
/// Thread safety: any thread. Readers who wait are resumed in the order they came.
template <payload T = void>
class shared_future {
public:
    using value_type = T;

    template <future_policy Policy>
    explicit shared_future(future<T, Policy> source) {
        (void)std::move(source).handle(inline_executor{}, [state = state_](result<T>&& outcome) {
            state->set(std::move(outcome));
        });
    }

    shared_future(const shared_future&) = default;  // and no move, so that none is ever empty
    shared_future& operator=(const shared_future&) = default;
    ~shared_future() = default;

    [[nodiscard]] bool is_ready() const noexcept { return state_->is_ready(); }

    /// The value, which lives as long as any copy of this. Waits as `future::get` does.
    decltype(auto) get() const {
        if (!is_ready()) state_->arrival().get();
        return state_->read().value();
    }

    /// A future of a copy of the value: for `co_await`, `recover` and the combinators.
    future<T> get_future() const
        requires std::copy_constructible<detail::stored_t<T>>
    {
        return state_->arrival().then(inline_executor{},
                                      [state = state_]() -> T { return state->read().value(); });
    }

    /// As `future::then`, but `callable` takes a `const T&`, valid until the returned future is
    /// ready.
    template <class Executor, std::move_constructible F>
    auto then(Executor&& place, F callable) const {
        auto outcome =
            state_->arrival().then(std::forward<Executor>(place),
                                   [state = state_, callable = std::move(callable)]() mutable {
                                       if constexpr (std::is_void_v<T>) {
                                           state->read().value();
                                           return std::move(callable)();
                                       } else {
                                           return std::move(callable)(state->read().value());
                                       }
                                   });
        return std::move(outcome).handle(
            inline_executor{}, [state = state_](auto ended) { return std::move(ended).value(); });
    }

private:
    std::shared_ptr<detail::shared_result<T>> state_ = std::make_shared<detail::shared_result<T>>();
};

namespace detail {

template <class T>
inline constexpr bool runs_unattended<shared_future<T>> = runs_unattended<future<T>>;

/// A callable that returns a `shared_future` gives a copy of its value, or nothing if the value
/// cannot be copied.
template <class T>
struct work_adapter<shared_future<T>> {
    using value_type = std::conditional_t<std::is_copy_constructible_v<T>, T, void>;

    static future<value_type> start(const auto& /*place*/, const shared_future<T>& work) {
        if constexpr (std::same_as<value_type, T>) {
            return work.get_future();
        } else {
            return work.then(inline_executor{}, [](const T& /*value*/) {});
        }
    }
};

}  // namespace detail
}  // namespace tidegate
