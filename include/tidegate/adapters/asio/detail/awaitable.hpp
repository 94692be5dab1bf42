// Lets a callable that runs on an Asio executor return an asio::awaitable, and a `lazy` await one.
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

template <class T>
class awaiter_of<boost::asio::awaitable<T>> : public future_awaiter<reader_of<future<T>>> {
    using awaitable = boost::asio::awaitable<T>;

public:
    awaiter_of(awaitable& work, chain_orders& orders)
        : future_awaiter<reader_of<future<T>>>(future_access::take(start(work, orders)), orders) {}

private:
    static future<T> start(awaitable& work, const chain_orders& orders) {
        lent_executor lent;
        orders.host->lend_executor(lent);
        if (!lent.executor) {
            raise(errc::invalid_argument,
                  "this coroutine awaits an asio::awaitable but does not run on an asio_executor; "
                  "await asio::co_spawn(executor, awaitable, tidegate::use_future) instead");
        }
        return work_adapter<awaitable>::start(asio_executor{*lent.executor}, std::move(work));
    }
};

}  // namespace tidegate::detail

#endif
