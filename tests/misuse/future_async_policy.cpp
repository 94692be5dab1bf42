// A policy whose allocator is not one.
// expect: Derive it from tidegate::default_future_policy
#include <tidegate/future.hpp>

struct policy : tidegate::default_future_policy {
    using allocation = std::allocator<char>;
};

auto start() {
    return tidegate::async<policy>(tidegate::inline_executor{}, [] {});
}
