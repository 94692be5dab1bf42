// A failure handler that takes an exception, not a pointer to one.
// expect: the callable must take a std::exception_ptr
#include <tidegate/future.hpp>

void next(tidegate::future<void> f) {
    std::move(f).recover(tidegate::inline_executor{}, [](const std::exception&) {}).get();
}
