// Reading a future that was not moved.
// expect: this call uses the future up
#include <tidegate/future.hpp>

int read(tidegate::future<int> f) { return f.get(); }
