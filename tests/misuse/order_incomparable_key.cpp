// A key with a hash, but no equality.
// expect: Key must be copyable and have std::hash and ==
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

struct point {
    int x;
};

template <>
struct std::hash<point> {
    std::size_t operator()(point) const { return 0; }
};

void misuse(tidegate::mailbox& main) {
    tidegate::keyed_runner<point> runner{main};
    runner.submit({1}, [] {});
}
