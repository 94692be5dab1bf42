// A wrong task, where the type of its result is needed first.
// expect: a task or an action must be callable with no arguments
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

auto misuse(tidegate::keyed_runner<int>& runner) {
    return runner.submit_with_result(1, [](int key) { return key; });
}
