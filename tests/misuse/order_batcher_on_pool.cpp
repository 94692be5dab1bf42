// A batcher given the executor of a pool to live on.
// expect: tidegate::batcher: it runs on a mailbox
#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

void misuse(tidegate::thread_pool& pool) {
    const tidegate::batcher<int, int> reads{pool.get_executor(), [](tidegate::batch<int, int>) {}};
}
