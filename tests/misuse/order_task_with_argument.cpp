// A task that expects its key as an argument.
// expect: a task or an action must be callable with no arguments
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

void misuse(tidegate::keyed_runner<int>& runner) {
    runner.submit(1, [](int) {});
}
