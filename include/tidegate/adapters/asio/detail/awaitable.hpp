// Lets a callable that runs on an Asio executor return an asio::awaitable, which is waited for.
#pragma once

#include <concepts>
#include <optional>
#include <type_traits>
#include <utility>  // before Asio 1.74, which uses this without including it

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>

#include <tidegate/adapters/asio/executor.hpp>
#include <tidegate/adapters/asio/use_future.hpp>
#include <tidegate/future/spawn.hpp>

// Boost 1.74 has no coroutines under clang with libstdc++.
#ifdef BOOST_ASIO_HAS_CO_AWAIT

namespace tidegate::detail {

template <class T, class AwaitableExecutor>
struct work_adapter<boost::asio::awaitable<T, AwaitableExecutor>> {
    template <class Value>
    using awaitable = boost::asio::awaitable<Value, AwaitableExecutor>;
    using value_type = T;

    template <std::convertible_to<AwaitableExecutor> Inner>
    static future<T> start(const asio_executor<Inner>& place, awaitable<T> work) {
        if (!work.valid())
            raise(errc::no_state, "this asio::awaitable is empty: it was moved from");
        if constexpr (std::is_void_v<T> || std::default_initializable<T>) {
            return boost::asio::co_spawn(place.inner(), std::move(work), use_future);
        } else {
            return boost::asio::co_spawn(place.inner(), as_optional(std::move(work)), use_future)
                .then(inline_executor{},
                      [](std::optional<T>&& value) { return std::move(*value); });
        }
    }

private:
    // co_spawn passes a default-constructed value along with a failure.
    template <class Value>
    static awaitable<std::optional<Value>> as_optional(awaitable<Value> work) {
        Value value = co_await std::move(work);
        co_return std::optional<Value>(std::move(value));
    }
};

}  // namespace tidegate::detail

#endif
