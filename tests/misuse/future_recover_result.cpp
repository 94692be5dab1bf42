// A failure handler that gives no value to go on with.
// expect: To change the type, use handle()
#include <tidegate/future.hpp>

int next(tidegate::future<int> f) {
    return std::move(f).recover(tidegate::inline_executor{}, [](std::exception_ptr) {}).get();
}
