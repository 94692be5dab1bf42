// A continuation that does not take the value.
// expect: the callable must take the future
#include <tidegate/future.hpp>

auto next(tidegate::future<int> f) {
    return std::move(f).then(tidegate::inline_executor{}, [] {});
}
