// An asynchronous call that wants an argument.
// expect: the callable must take no arguments
#include <tidegate/future.hpp>

auto start() {
    return tidegate::async(tidegate::inline_executor{}, [](int) {});
}
