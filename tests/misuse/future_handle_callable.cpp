// A handler that takes the bare value.
// expect: the callable must take a tidegate::result<T>
#include <tidegate/future.hpp>

auto next(tidegate::future<int> f) {
    return std::move(f).handle(tidegate::inline_executor{}, [](int) {});
}
