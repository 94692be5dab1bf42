// A runner given a pool to live on.
// expect: tidegate::keyed_runner: it runs on a mailbox
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

void misuse(tidegate::thread_pool& pool) {
    const tidegate::keyed_runner<int> runner{pool, {.max_in_flight = 8}};
}
