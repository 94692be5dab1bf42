// A ring holds memory for its whole capacity, even when it is empty. This transport keeps one
// subtask's requests in a deque under a mutex instead.
//
//     struct small_when_idle : tidegate::default_queue_policy {
//         template <class Request>
//         using transport = tidegate::mutex_transport<Request>;
//     };
//     tidegate::request_queue<std::string, small_when_idle> queue{{.capacity = 1'000'000}};
#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <utility>

namespace tidegate {

/// Slower than `lockfree_transport`, and it allocates as it goes, but it holds memory only for
/// what is queued. It suits a large capacity that is seldom used.
template <class Request>
class mutex_transport {
public:
    explicit mutex_transport(std::size_t capacity) : capacity_(capacity) {}

    bool try_push(Request& request) {
        const std::lock_guard lock(mutex_);
        if (requests_.size() == capacity_) return false;
        requests_.push_back(std::move(request));
        return true;
    }

    [[nodiscard]] std::size_t size() const noexcept {
        const std::lock_guard lock(mutex_);
        return requests_.size();
    }

    /// The reference outlasts the lock, as a deque that grows leaves its elements in place.
    [[nodiscard]] Request& at(std::size_t index) noexcept {
        const std::lock_guard lock(mutex_);
        return requests_[index];
    }

    void pop(std::size_t count) noexcept {
        const std::lock_guard lock(mutex_);
        for (; count > 0; --count) requests_.pop_front();
    }

private:
    mutable std::mutex mutex_;
    std::deque<Request> requests_;
    std::size_t capacity_;
};

}  // namespace tidegate
