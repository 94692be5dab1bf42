// A tracker whose policy names the executor of a pool.
// expect: tidegate::partition_tracker: Policy must name a serial `executor_type`
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/shuffle/partition_tracker.hpp>

struct on_pool {
    using executor_type = tidegate::pool_executor;
};

static_assert(sizeof(tidegate::partition_tracker<on_pool>) > 0);
