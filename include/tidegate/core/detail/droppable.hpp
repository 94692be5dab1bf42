// Tells the results that may be thrown away from those that stand for work or for a failure.
//
// Other libraries' futures and coroutines are known by their members, so none has to be included.
#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include <tidegate/core/payload.hpp>

namespace tidegate {

template <payload T>
class result;

namespace detail {

template <class R>
inline constexpr bool is_result = false;
template <class T>
inline constexpr bool is_result<result<T>> = true;

template <class R>
concept any_result = is_result<std::remove_cvref_t<R>>;

template <class T>
concept coroutine_like =
    requires { typename T::promise_type; } || requires(T work) { work.await_ready(); } ||
    requires(T work) { std::move(work).operator co_await(); } ||
    requires(T work) { operator co_await(std::move(work)); };

/// A future of tidegate, the standard library, Boost, folly or Seastar, or a sender.
template <class T>
concept future_like = requires(T work) { work.wait(), std::move(work).get(); } || requires(T work) {
    work.is_ready(), std::move(work).get();
} || requires { typename T::sender_concept; };

/// Work that may not have run yet, whoever's type it is.
template <class R>
concept unfinished_work =
    std::is_class_v<std::remove_cvref_t<R>> &&
    (coroutine_like<std::remove_cvref_t<R>> || future_like<std::remove_cvref_t<R>>);

/// A `result`, an `exception_ptr`, an `error_code`, or the like of `std::expected`.
template <class R>
concept possible_failure =
    any_result<R> || std::same_as<std::remove_cvref_t<R>, std::exception_ptr> || requires(R code) {
        code.category(), code.value(), code.message();
    } || requires(R expected) { expected.has_value(), expected.error(); };

template <class T>
struct parts_of : std::type_identity<std::tuple<>> {};
template <class T>
struct parts_of<std::optional<T>> : std::type_identity<std::tuple<T>> {};
template <class First, class Second>
struct parts_of<std::pair<First, Second>> : std::type_identity<std::tuple<First, Second>> {};
template <class... Parts>
struct parts_of<std::tuple<Parts...>> : std::type_identity<std::tuple<Parts...>> {};
template <class Container>
    requires requires(Container& each) {
        each.begin(), std::declval<typename Container::value_type>();
    }
struct parts_of<Container> : std::type_identity<std::tuple<typename Container::value_type>> {};

/// `Depth` ends the search in a type that contains itself, as a path or a JSON value does.
template <class R, int Depth = 3>
consteval bool can_drop() {
    constexpr bool is_class = std::is_class_v<std::remove_cvref_t<R>>;
    if constexpr (is_class && (unfinished_work<R> || possible_failure<R>)) {
        return false;
    } else if constexpr (!is_class || Depth == 0 || std::is_lvalue_reference_v<R>) {
        return true;  // whoever owns a container still has what is in it
    } else {
        return []<class... Parts>(std::type_identity<std::tuple<Parts...>>) {
            return (can_drop<Parts, Depth - 1>() && ...);
        }(parts_of<std::remove_cvref_t<R>>{});
    }
}

/// Nothing is lost by ignoring an `R`: it is no unfinished work and no possible failure, nor an
/// optional, a tuple or a container of either.
template <class R>
concept droppable = std::is_void_v<R> || can_drop<R>();

/// Whoever gets an `R` can tell at once whether the call succeeded.
template <class R>
concept finished_outcome =
    droppable<R> || (any_result<R> && droppable<typename std::remove_cvref_t<R>::value_type>);

/// Instantiate it before anything else, so that this is the first error.
template <class Returned>
consteval bool check_finished() {
    static_assert(
        !unfinished_work<Returned>,
        "tidegate: nothing waits for this callable, so it cannot be a coroutine or return "
        "a future. Finish the work before it returns, or start the work with "
        "tidegate::async(executor, f), keep that future and return nothing.");
    static_assert(unfinished_work<Returned> || finished_outcome<Returned>,
                  "tidegate: what this callable returns would be dropped, and may hold a failure "
                  "or unfinished work. Return nothing or a tidegate::result<void>, or throw.");
    return finished_outcome<Returned>;
}

/// Calls what must have finished when it returns. Throws the failure in a `result`, ignores a plain
/// value, and does not compile for anything else.
template <class F, class... Args>
    requires std::invocable<F, Args...>
[[gnu::always_inline]] inline void call_to_end(F&& callable, Args&&... args) {
    using returned = std::invoke_result_t<F, Args...>;
    static_assert(check_finished<returned>());
    if constexpr (any_result<returned>) {
        (void)std::invoke(std::forward<F>(callable), std::forward<Args>(args)...).value();
    } else if constexpr (std::is_member_pointer_v<std::remove_cvref_t<F>>) {
        (void)std::invoke(callable, std::forward<Args>(args)...);
    } else {
        (void)std::forward<F>(callable)(std::forward<Args>(args)...);
    }
}

}  // namespace detail
}  // namespace tidegate
