// An await that would use up a named future without saying so.
// expect: Write co_await std::move(f)
#include <tidegate/future.hpp>

tidegate::lazy<int> read(tidegate::future<int> pending) { co_return co_await pending; }
