// std::function for callables that can only be moved.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/detail/droppable.hpp>

namespace tidegate::detail {

template <class Signature>
class unique_function;

/// One pointer to a pooled node. If `R` is void, its callable is called as by `call_to_end`.
template <class R, class... Args>
class unique_function<R(Args...)> {
public:
    unique_function() noexcept = default;

    template <class F>
        requires(!std::same_as<F, unique_function> && std::is_invocable_r_v<R, F&, Args...>)
    unique_function(F callable) : target_(new holder<F>(std::move(callable))) {}

    explicit operator bool() const noexcept { return target_ != nullptr; }
    R operator()(Args... args) { return target_->call(std::forward<Args>(args)...); }

private:
    struct target : pooled {
        virtual ~target() = default;
        virtual R call(Args&&... args) = 0;
    };

    template <class F>
    struct holder final : target {
        explicit holder(F&& f) : callable(std::move(f)) {}
        R call(Args&&... args) override {
            if constexpr (std::is_void_v<R>) {
                call_to_end(callable, std::forward<Args>(args)...);
            } else {
                return static_cast<R>(callable(std::forward<Args>(args)...));
            }
        }
        F callable;
    };

    std::unique_ptr<target> target_;
};

}  // namespace tidegate::detail
