// Many subtasks send requests to one consumer. In one shared queue, a subtask that is busy or waits
// for data would hold up the others. Here each subtask has its own order, and they take turns.
//
//     tidegate::request_queue<std::string> queue;
//     auto subtask = queue.join();
//     subtask.push("hello");
//     queue.close();
//     queue.run([](tidegate::subtask_id, const std::string& text) { std::puts(text.c_str()); });
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/channel/detail/queue/consumer.hpp>
#include <tidegate/channel/mutex_transport.hpp>
#include <tidegate/channel/queue_policy.hpp>
#include <tidegate/channel/queue_subtask.hpp>
#include <tidegate/core/callback.hpp>

namespace tidegate {

/// Keeps each subtask's requests in order, and lets the subtasks take turns.
///
/// The consumer is a thread in `run`, or has no thread: the waker posts a task that calls `drain`.
/// Either way it is given `on_request(subtask_id, Request&&)` for each request, and
/// `on_left(subtask_id)` once for each subtask, after its last request. What a handler throws
/// leaves the call that ran it; that request counts as taken, and the consumer must call again.
/// A failed `result` counts as thrown. A handler cannot be a coroutine or return a future.
///
/// Thread safety: one consumer at a time, on any thread. `join`, `close`, `cancel` and `status`
/// may be called from anywhere, handlers included.
/// Lifetime: destruction cancels, without calling the waker. Each request is destroyed once.
template <class Request, class Policy = default_queue_policy>
class request_queue {
    static_assert(detail::check_queue_arguments<Request, Policy>());

public:
    using subtask = queue_subtask<Request, Policy>;

    /// `waker` is called once each time that an idle consumer has something to do, and the
    /// consumer starts idle. It runs with no lock held, on the thread that pushed, left, closed or
    /// completed a future; such a call may still be under way when the queue is destroyed. It is
    /// let go when the consumer has finished. What it throws goes to the hook for unread failures.
    explicit request_queue(queue_options options = {}, callback<void()> waker = {})
        : state_(std::make_shared<state>(checked(options), std::move(waker))) {}

    request_queue(const request_queue&) = delete;
    request_queue& operator=(const request_queue&) = delete;
    ~request_queue() { state_->shared.cancel(false); }

    /// Adds a subtask. Throws `errc::closed` after `close` or `cancel`.
    [[nodiscard]] subtask join() {
        auto joiner =
            std::make_shared<detail::queue_subtask_state<Request, Policy>>(state_->capacity);
        state_->shared.join(joiner);
        return {{state_, &state_->shared}, std::move(joiner)};
    }

    /// Takes what is ready, up to `drain_limit` requests. Never waits for a request or a future.
    template <std::invocable<subtask_id, Request> OnRequest,
              std::invocable<subtask_id> OnLeft = detail::ignore_departure>
    [[nodiscard]] drain_result drain(OnRequest&& on_request, OnLeft&& on_left = {}) {
        const detail::any_request all;
        return hold()->consumer.drain(visitor(all, on_request, on_left));
    }

    /// Blocks while the consumer is idle. Throws `errc::would_deadlock` inside a task or a
    /// handler, and on a thread that owns an open mailbox.
    void wait() { wait_in(*hold()); }

    /// Waits and drains until the queue has finished.
    template <std::invocable<subtask_id, Request> OnRequest,
              std::invocable<subtask_id> OnLeft = detail::ignore_departure>
    void run(OnRequest&& on_request, OnLeft&& on_left = {}) {
        const detail::any_request all;
        const auto held = hold();
        do {
            wait_in(*held);
        } while (held->consumer.drain(visitor(all, on_request, on_left)) != drain_result::finished);
    }

    /// Takes every request whose push happened before this call, except those at or behind a
    /// pending future. Later pushes cannot prolong it, and it leaves the waker's state alone.
    ///
    /// A handler may call it. It then passes over the subtask whose request is being handled,
    /// unless that request is urgent, so that the subtask's order holds.
    template <std::invocable<subtask_id, Request> OnRequest,
              std::invocable<subtask_id> OnLeft = detail::ignore_departure>
    void flush(OnRequest&& on_request, OnLeft&& on_left = {}) {
        flush_while(detail::any_request{}, on_request, on_left);
    }

    /// The same, but stops for each subtask, and for the urgent requests, at the first request
    /// for which `wanted(subtask_id, const Request&)` is false. That request stays queued.
    template <std::predicate<subtask_id, const Request&> Wanted,
              std::invocable<subtask_id, Request> OnRequest,
              std::invocable<subtask_id> OnLeft = detail::ignore_departure>
    void flush_while(Wanted&& wanted, OnRequest&& on_request, OnLeft&& on_left = {}) {
        hold()->consumer.flush(visitor(wanted, on_request, on_left));
    }

    /// Makes every subtask leave and lets none join. The consumer gets the rest, then `finished`.
    void close() noexcept { hold()->shared.close(); }

    /// Closes, and destroys what is queued: at once, or when a running handler has returned. The
    /// consumer gets nothing more, not even departures.
    void cancel() noexcept { hold()->shared.cancel(true); }

    [[nodiscard]] queue_status status() const { return state_->shared.status(); }

private:
    struct state {
        state(const queue_options& options, callback<void()> waker)
            : shared(std::move(waker)), consumer(shared, options), capacity(options.capacity) {}

        detail::queue_shared_state<Request, Policy> shared;
        detail::queue_consumer<Request, Policy> consumer;
        std::size_t capacity;
    };

    static queue_options checked(queue_options options) {
        detail::require_positive(options.capacity, "queue_options::capacity");
        detail::require_positive(options.turn, "queue_options::turn");
        detail::require_positive(options.drain_limit, "queue_options::drain_limit");
        if (options.capacity > queue_options::max_capacity) {
            detail::raise(errc::invalid_argument, "queue_options::capacity must be at most " +
                                                      std::to_string(queue_options::max_capacity));
        }
        return options;
    }

    template <class... Parts>
    static detail::queue_visitor<Parts...> visitor(Parts&... parts) noexcept {
        return {parts...};
    }

    static void wait_in(state& held) {
        if (detail::in_task() || held.shared.is_consuming_here() || detail::owns_open_mailbox()) {
            detail::raise(errc::would_deadlock,
                          "a task, a handler or a mailbox's thread may not wait for requests; give "
                          "the queue a waker that posts a call of drain()");
        }
        if (!held.shared.is_awake()) held.consumer.wait();
    }

    /// A handler, a waker or a request's destructor may destroy the queue during a call.
    [[nodiscard]] std::shared_ptr<state> hold() const noexcept { return state_; }

    std::shared_ptr<state> state_;
};

}  // namespace tidegate
