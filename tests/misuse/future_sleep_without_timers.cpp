// A sleep on an executor that has no clock.
// expect: needs an executor with now() and execute_at()
#include <tidegate/future.hpp>

auto pause_inline() { return tidegate::sleep_for(tidegate::inline_executor{}, {}); }
