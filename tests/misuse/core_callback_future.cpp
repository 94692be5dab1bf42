// A future returned to an option that does not wait.
// expect: nothing waits for this callable
#include <future>

#include <tidegate/core/callback.hpp>

tidegate::callback<void()> misuse() {
    return [] { return std::future<void>(); };
}
