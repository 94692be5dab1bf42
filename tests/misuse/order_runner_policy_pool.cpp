// A runner whose policy names an executor that is not serial.
// expect: tidegate::keyed_runner: Policy must name a serial `executor_type`
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

struct on_pool : tidegate::default_runner_policy {
    using executor_type = tidegate::pool_executor;
};

void misuse(tidegate::thread_pool& pool) {
    const tidegate::keyed_runner<int, on_pool> runner{pool};
}
