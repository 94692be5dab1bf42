// A timer set on a runner whose policy has none.
// expect: tidegate::keyed_runner: this runner has no event timers
#include <tidegate/order.hpp>

void misuse(tidegate::keyed_runner<int>::context& task) { task.set_timer(5); }
