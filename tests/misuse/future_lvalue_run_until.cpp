// Waiting for a future that was not moved.
// expect: run_until uses the future up
#include <tidegate/future.hpp>

int read(tidegate::mailbox& main, tidegate::future<int> f) { return main.run_until(f); }
