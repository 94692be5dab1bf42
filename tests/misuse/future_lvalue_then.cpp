// A continuation on a future that was not moved.
// expect: this call uses the future up
#include <tidegate/future.hpp>

tidegate::future<void> next(tidegate::future<int> f) {
    return f.then(tidegate::inline_executor{}, [](int) {});
}
