// An exception cannot be thrown from one thread to another. A result holds the outcome of a piece
// of work, its value or its exception, until the reader asks for it.
//
//     const auto port = tidegate::result<int>::of([&] { return std::stoi(text); });
//     if (!port) log(tidegate::describe(port.failure()));
//     const int number = port.value();  // throws the failure, if there is one
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/payload.hpp>

namespace tidegate {
namespace detail {

/// Stands in for the value of a `result<void>`.
struct unit {};

template <class T>
using stored_t = std::conditional_t<std::is_void_v<T>, unit, T>;

struct from_call_t {};

}  // namespace detail

template <payload T>
class [[nodiscard]] result {
    using stored = detail::stored_t<T>;

public:
    using value_type = T;

    template <class... Args>
        requires std::constructible_from<stored, Args...>
    explicit result(std::in_place_t /*tag*/, Args&&... args)
        : value_(std::forward<Args>(args)...) {}

    explicit result(std::exception_ptr failure) : failure_(std::move(failure)) {
        if (!failure_) detail::raise(errc::invalid_argument, "a failure cannot be a null pointer");
    }

    result(const result& other)
        requires std::is_copy_constructible_v<stored>
        : failure_(other.failure_) {
        if (has_value()) std::construct_at(std::addressof(value_), other.value_);
    }

    // NOLINTNEXTLINE(performance-noexcept-move-constructor): it throws only if moving a T does
    result(result&& other) noexcept(std::is_nothrow_move_constructible_v<stored>)
        : failure_(other.take_failure()) {
        if (has_value()) std::construct_at(std::addressof(value_), std::move(other.value_));
    }

    result& operator=(result other) noexcept
        requires std::is_nothrow_move_constructible_v<stored>
    {
        std::destroy_at(this);
        std::construct_at(this, std::move(other));
        return *this;
    }

    ~result() {
        if (has_value()) value_.~stored();
    }

    /// The outcome of calling `work`: what it returns, or what it throws.
    template <std::invocable Work>
    static result of(Work&& work) noexcept {
        try {
            if constexpr (std::is_void_v<T>) {
                if constexpr (std::is_void_v<decltype(std::forward<Work>(work)())>) {
                    std::forward<Work>(work)();
                } else {
                    detail::call_to_end(std::forward<Work>(work));
                }
                return result(std::in_place);
            } else {
                return result(detail::from_call_t{}, std::forward<Work>(work));
            }
        } catch (...) {
            return result(std::current_exception());
        }
    }

    [[nodiscard]] bool has_value() const noexcept { return !failure_; }
    explicit operator bool() const noexcept { return has_value(); }

    /// Null if there is a value.
    [[nodiscard]] const std::exception_ptr& failure() const& noexcept { return failure_; }
    [[nodiscard]] std::exception_ptr failure() && noexcept { return take_failure(); }

    /// The value. Throws the failure if there is none.
    decltype(auto) value() & { return value_of(*this); }
    decltype(auto) value() const& { return value_of(*this); }
    T value() && {
        if (failure_) detail::rethrow(failure_);
        if constexpr (!std::is_void_v<T>) return std::move(value_);
    }

private:
    template <std::invocable Work>
    result(detail::from_call_t /*tag*/, Work&& work) : value_(std::forward<Work>(work)()) {}

    // Leaves a stand-in, since null would mean a value. A copy left on the sending thread would be
    // correct, but ThreadSanitizer cannot see the runtime's count and reports it as a race.
    std::exception_ptr take_failure() noexcept {
        if (has_value()) return nullptr;
        return std::exchange(failure_, detail::stock_failure<errc::no_state>());
    }

    static decltype(auto) value_of(auto& self) {
        if (self.failure_) detail::rethrow(self.failure_);
        if constexpr (!std::is_void_v<T>) return (self.value_);
    }

    std::exception_ptr failure_;
    union {
        stored value_;  // alive exactly when failure_ is null
    };
};

namespace detail {

/// Fills a slot whatever happens: if moving the value throws, that is the outcome.
template <payload T>
void store_or_fail(std::optional<result<T>>& slot, result<T>&& outcome) noexcept {
    try {
        slot.emplace(std::move(outcome));
    } catch (...) {
        slot.emplace(std::current_exception());
    }
}

}  // namespace detail
}  // namespace tidegate
