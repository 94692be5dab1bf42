// `map`, `filter` and `flat_map` as nested calls, which the compiler fuses into one loop.
//
// A chain is called with a value of its `root` type and with `next`, which gets each result. Values
// go by reference, with a flag that says whether the receiver may move from them. The flag is false
// while another reader of the stream has still to see the value.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/droppable.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail {

template <class T>
[[gnu::always_inline]] inline T moved_or_copied(T& value, [[maybe_unused]] bool may_move) {
    if constexpr (!std::copy_constructible<T>) {
        if (!may_move)
            raise(errc::invalid_argument, "two readers of a stream must copy its records");
    } else if constexpr (!std::is_trivially_copyable_v<T>) {
        if (!may_move) return value;
    }
    return std::move(value);
}

template <class F, class T>
concept reads = std::invocable<F&, const T&>;

template <class F, class T>
concept reads_or_takes = reads<F, T> || std::invocable<F&, T>;

template <class F, class T>
using result_for =
    std::remove_cvref_t<std::invoke_result_t<F&, std::conditional_t<reads<F, T>, const T&, T>>>;

template <class F, class T>
[[gnu::always_inline]] inline decltype(auto) read_with(F& function, const T& value) {
    if constexpr (std::is_member_pointer_v<F>) {
        return std::invoke(function, value);
    } else {
        return function(value);
    }
}

template <class F, class T>
[[gnu::always_inline]] inline result_for<F, T> call_with_value(F& function, T& value,
                                                               bool may_move) {
    if constexpr (!reads<F, T>) {
        return std::invoke(function, moved_or_copied(value, may_move));
    } else {
        if constexpr (!std::is_trivially_copyable_v<T> && std::invocable<F&, T>) {
            if (may_move) return std::invoke(function, std::move(value));
        }
        return read_with(function, value);
    }
}

template <class Root>
struct empty_chain {
    using root = Root;

    [[gnu::always_inline]] void operator()(root& value, bool may_move, auto&& next) const {
        next(value, may_move);
    }
};

template <class Before, class F>
struct map_chain {
    using root = typename Before::root;

    [[gnu::always_inline]] void operator()(root& first, bool may_move_first, auto&& next) {
        before(first, may_move_first, [&](auto& value, bool may_move) {
            auto mapped = call_with_value(function, value, may_move);
            next(mapped, true);
        });
    }

    Before before;
    F function;
};

template <class Before, class F>
struct filter_chain {
    using root = typename Before::root;

    [[gnu::always_inline]] void operator()(root& first, bool may_move_first, auto&& next) {
        before(first, may_move_first, [&](auto& value, bool may_move) {
            if (read_with(keeps, value)) next(value, may_move);
        });
    }

    Before before;
    F keeps;
};

template <class Items>
concept list_of_items = requires(Items& items) { items.begin() != items.end(); };

template <class Items>
concept optional_item = !list_of_items<Items> && requires(Items& item) { item.has_value(), *item; };

template <class Items>
struct item_of : std::remove_cvref<decltype(*std::declval<Items&>())> {};
template <list_of_items Items>
struct item_of<Items> : std::remove_cvref<decltype(*std::declval<Items&>().begin())> {};

template <class Before, class F>
struct flat_map_chain {
    using root = typename Before::root;

    [[gnu::always_inline]] void operator()(root& first, bool may_move_first, auto&& next) {
        // The function may return a view of its argument, so the argument is never moved from.
        before(first, may_move_first, [&](auto& value, bool /*may_move*/) {
            auto items = read_with(function, value);
            using items_type = decltype(items);
            if constexpr (optional_item<items_type>) {
                if (items.has_value()) next(*items, true);
            } else {
                for (auto&& each : items) {
                    // Only a container is sure to own its items.
                    constexpr bool owns = requires { items.clear(); };
                    using given =
                        std::conditional_t<owns, decltype(std::move(each)), decltype(each)>;
                    typename item_of<items_type>::type item(static_cast<given>(each));
                    next(item, true);
                }
            }
        });
    }

    Before before;
    F function;
};

}  // namespace tidegate::detail
