// A std::function<void()> accepts a coroutine and never runs it, and takes a failed result for
// success. A callback refuses the first at compile time, and throws the second.
//
//     tidegate::callback<void(int)> on_row = [](int row) {
//         return tidegate::result<void>::of([&] { store(row); });
//     };
//     on_row(7);  // throws what store() threw
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/result.hpp>

namespace tidegate {

template <class Signature>
class callback;

/// A `std::function` for code that must have finished when it returns. A callable that returns a
/// failed `result` throws that failure. A coroutine, or one that returns a future, does not
/// compile.
template <class... Args>
class callback<void(Args...)> {
public:
    callback() noexcept = default;
    callback(std::nullptr_t /*none*/) noexcept {}

    /// A null pointer and an empty `std::function` make an empty callback.
    template <class F>
        requires(!std::same_as<F, callback> && std::invocable<F&, Args...>)
    callback(F callable) {
        static_assert(detail::check_finished<std::invoke_result_t<F&, Args...>>());
        if constexpr (std::is_assignable_v<F&, std::nullptr_t> &&
                      std::is_constructible_v<bool, F>) {
            if (!callable) return;
        }
        if constexpr (detail::any_result<std::invoke_result_t<F&, Args...>>) {
            target_ = [callable = std::move(callable)](Args... args) mutable {
                detail::call_to_end(callable, std::forward<Args>(args)...);
            };
        } else {
            target_ = std::move(callable);
        }
    }

    explicit operator bool() const noexcept { return static_cast<bool>(target_); }
    bool operator==(std::nullptr_t /*none*/) const noexcept { return !target_; }

    void operator()(Args... args) const { target_(std::forward<Args>(args)...); }

private:
    std::function<void(Args...)> target_;
};

}  // namespace tidegate
