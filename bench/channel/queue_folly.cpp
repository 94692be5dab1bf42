// The workload Q1 on folly's unbounded queue for many producers and one consumer.
#include <cstddef>

#include <folly/concurrency/UnboundedQueue.h>

#include "channel/queue_workload.hpp"

namespace bench {
namespace {

class folly_queue {
public:
    explicit folly_queue(std::size_t /*producers*/) {}

    void push(std::size_t /*producer*/, const message& sent) { queue_.enqueue(sent); }
    void take(message_sink& sink) { sink(queue_.dequeue()); }

private:
    folly::UMPSCQueue<message, /*MayBlock=*/true> queue_;
};

[[maybe_unused]] const bool folly_queue_registered =
    register_queue<folly_queue>("/folly") && register_queue<folly_queue>("/small/folly");

}  // namespace
}  // namespace bench
