// A request that knows whether it is alive, and a consumer that writes down what it gets.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/channel/request_queue.hpp>
#include <tidegate/future.hpp>

namespace queue_test {

using tidegate::drain_result;
using tidegate::errc;
using tidegate::subtask_id;

inline std::atomic<int> alive{0};

struct count_out {
    void operator()(const int* number) const noexcept {
        --alive;
        delete number;
    }
};

using request = std::unique_ptr<int, count_out>;

inline request numbered(int number) {
    ++alive;
    return request(new int(number));
}

/// The request that the future brought, or -1 if it was given up, or -2 if it failed.
inline request or_negative(tidegate::result<request> data) {
    if (data) return std::move(data).value();
    return numbered(tidegate::error_code_of(data.failure()) == errc::cancelled ? -1 : -2);
}

using on_request = std::function<void(subtask_id, request)>;
using on_left = std::function<void(subtask_id)>;

struct locking_policy : tidegate::default_queue_policy {
    template <class Request>
    using transport = tidegate::mutex_transport<Request>;
    using waiting = tidegate::sleep_at_once;
};

/// Subtasks a and b. The log has "a1" for request 1 of a, and "a." for its departure.
template <class Policy = tidegate::default_queue_policy>
struct fixture {
    explicit fixture(tidegate::queue_options options = {.capacity = 4})
        : queue(options, [this] { ++wakes; }) {}

    /// Drains until there is no more, and returns the log since the last call.
    std::string drain() {
        do {
            last = queue.drain(take, note_left);
        } while (last == drain_result::more);
        return std::exchange(log, {});
    }

    std::string flush() {
        queue.flush(take, note_left);
        return std::exchange(log, {});
    }

    void note(subtask_id from, const std::string& what) {
        if (!log.empty()) log += ' ';
        log += static_cast<char>('a' + from) + what;
    }

    std::atomic<int> wakes{0};
    drain_result last = drain_result::more;
    std::string log;
    std::function<void(int)> react = [](int) {};  // runs in the handler, before it logs
    on_request take = [this](subtask_id from, request got) {
        react(*got);
        note(from, std::to_string(*got));
    };
    on_left note_left = [this](subtask_id from) { note(from, "."); };

    tidegate::request_queue<request, Policy> queue;
    tidegate::queue_subtask<request, Policy> a = queue.join();
    tidegate::queue_subtask<request, Policy> b = queue.join();
};

void push_all(auto& subtask, std::initializer_list<int> numbers) {
    for (const int number : numbers) subtask.push(numbered(number));
}

/// Queues a future and returns its promise.
tidegate::promise<request> push_pending(auto& subtask) {
    tidegate::promise<request> data;
    subtask.push_when(data.get_future(), &or_negative);
    return data;
}

}  // namespace queue_test
