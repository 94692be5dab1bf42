// A batcher whose policy names no executor.
// expect: tidegate::batcher: Policy must name a serial `executor_type`
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

struct empty {};

template class tidegate::batcher<int, int, empty>;
