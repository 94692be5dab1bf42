// A continuation that does not say where it runs.
// expect: a continuation must name its executor
#include <tidegate/future.hpp>

auto next(tidegate::future<int> f) {
    return std::move(f).then([](int n) { return n + 1; }).get();
}
