// A thread pool where its executor belongs.
// expect: pass its get_executor() instead
#include <tidegate/future.hpp>

auto next(tidegate::future<int> f, tidegate::thread_pool& pool) {
    return std::move(f).then(pool, [](int n) { return n + 1; }).get();
}
