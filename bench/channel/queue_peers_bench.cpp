// The workload Q1 on a mutex and a deque, on moodycamel's queue and on boost::lockfree::queue.
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>

#include <boost/lockfree/queue.hpp>
#include <concurrentqueue/blockingconcurrentqueue.h>

#include <tidegate/core/detail/spin_lock.hpp>

#include "channel/queue_workload.hpp"

namespace bench {
namespace {

// Flink's design: a lock and a notification for each request, and a lock to take each.
class mutex_queue {
public:
    explicit mutex_queue(std::size_t /*producers*/) {}

    void push(std::size_t /*producer*/, const message& sent) {
        std::unique_lock lock(mutex_);
        messages_.push_back(sent);
        lock.unlock();
        filled_.notify_one();
    }

    void take(message_sink& sink) {
        std::unique_lock lock(mutex_);
        filled_.wait(lock, [this] { return !messages_.empty(); });
        const message got = messages_.front();
        messages_.pop_front();
        lock.unlock();
        sink(got);
    }

private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::deque<message> messages_;
};

// With tokens and bulk dequeue, which are its fastest way.
class moodycamel_queue {
public:
    explicit moodycamel_queue(std::size_t producers) {
        while (producers_.size() < producers) producers_.emplace_back(queue_);
    }

    void push(std::size_t producer, const message& sent) {
        queue_.enqueue(producers_[producer], sent);
    }

    void take(message_sink& sink) {
        std::array<message, 256> got;
        const std::size_t count = queue_.wait_dequeue_bulk(consumer_, got.data(), got.size());
        for (std::size_t i = 0; i < count; ++i) sink(got[i]);
    }

private:
    moodycamel::BlockingConcurrentQueue<message> queue_{queue_capacity};
    std::deque<moodycamel::ProducerToken> producers_;
    alignas(128) moodycamel::ConsumerToken consumer_{queue_};
};

// It cannot block, so the consumer polls for a while and then sleeps on a flag.
class boost_queue {
public:
    explicit boost_queue(std::size_t /*producers*/) {}

    void push(std::size_t /*producer*/, const message& sent) {
        while (!queue_.bounded_push(sent)) std::this_thread::yield();
        // The push ended in a sequentially consistent exchange, which orders this load after it.
        if (asleep_.load() != 0 && asleep_.exchange(0) != 0) asleep_.notify_one();
    }

    void take(message_sink& sink) {
        for (int poll = 0; poll < 64; ++poll) {
            for (int pause = 0; pause < 32; ++pause) tidegate::detail::relax_cpu();
            if (queue_.consume_all(sink) > 0) return;
        }
        asleep_.store(1);
        if (queue_.consume_all(sink) == 0) asleep_.wait(1);
        asleep_.store(0);
    }

private:
    boost::lockfree::queue<message> queue_{queue_capacity};
    alignas(128) std::atomic<int> asleep_{0};
};

[[maybe_unused]] const bool queue_peers_registered =
    register_queue<mutex_queue>("/mutex") && register_queue<moodycamel_queue>("/moodycamel") &&
    register_queue<boost_queue>("/boost");

}  // namespace
}  // namespace bench
