// A clock whose readings mean nothing after a restart.
// expect: a steady clock starts again at each boot
#include <chrono>

#include <tidegate/results/result_options.hpp>

const tidegate::result_store_options options{.clock = std::chrono::steady_clock{}};
