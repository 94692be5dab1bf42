// The workload Q1 on request_queue, with the default policy.
#include <cstddef>
#include <vector>

#include <tidegate/channel/request_queue.hpp>

#include "channel/queue_workload.hpp"

namespace bench {
namespace {

template <std::size_t Capacity>
class tidegate_queue {
public:
    explicit tidegate_queue(std::size_t producers) {
        while (subtasks_.size() < producers) subtasks_.push_back(queue_.join());
    }

    void push(std::size_t producer, message sent) { subtasks_[producer].push(message{sent}); }

    void take(message_sink& sink) {
        queue_.wait();
        (void)queue_.drain([&sink](tidegate::subtask_id, const message& got) { sink(got); });
    }

private:
    tidegate::request_queue<message> queue_{{.capacity = Capacity}};
    std::vector<tidegate::queue_subtask<message>> subtasks_;
};

[[maybe_unused]] const bool queue_registered =
    register_queue<tidegate_queue<queue_capacity>>("/tidegate") &&
    register_queue<tidegate_queue<tidegate::queue_options{}.capacity>>("/small/tidegate");

}  // namespace
}  // namespace bench
