// A key with no hash.
// expect: Key must be copyable and have std::hash and ==
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

struct point {
    int x;
    bool operator==(const point&) const = default;
};

void misuse(tidegate::mailbox& main) { const tidegate::keyed_runner<point> runner{main}; }
