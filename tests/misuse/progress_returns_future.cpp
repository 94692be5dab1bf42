// A progress function whose work nobody would wait for.
// expect: nothing waits for this callable
#include <tidegate/files/copy_options.hpp>
#include <tidegate/future.hpp>

tidegate::future<void> publish(const tidegate::copy_progress& now);

tidegate::progress_observer misuse() { return {tidegate::inline_executor{}, &publish}; }
