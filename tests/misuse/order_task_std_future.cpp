// A task that returns a future which cannot tell anybody that it is ready.
// expect: returns a future or a coroutine that tidegate cannot wait for
#include <future>

#include <tidegate/order/keyed_runner.hpp>

void misuse(tidegate::keyed_runner<int>& runner) {
    runner.submit(1, [] { return std::future<void>(); });
}
