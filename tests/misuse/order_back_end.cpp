// A back end that returns its answers instead of replying.
// expect: the back end must take a tidegate::batch
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

void misuse(tidegate::mailbox& main) {
    const tidegate::batcher<int, int> reads{main, [](tidegate::batch<int, int>) { return 1; }};
}
