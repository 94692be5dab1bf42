// Users of a `request_queue` differ in how requests are held, how threads wait, and what a full
// subtask does. A policy chooses those at compile time, and `queue_options` sets the sizes.
//
//     struct never_waits : tidegate::default_queue_policy {
//         static constexpr auto on_overflow = tidegate::overflow_mode::refuse;
//     };
//     tidegate::request_queue<std::string, never_waits> queue{{.capacity = 64}};
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <vector>

#include <tidegate/channel/lockfree_transport.hpp>
#include <tidegate/executor/wait_policy.hpp>

namespace tidegate {

/// Counts from 0 in the order of joining, and is never used again in that queue.
using subtask_id = std::size_t;

/// Holds one subtask's requests, up to the capacity it was made with, oldest first.
///
/// One thread at a time calls `try_push`, which moves from the request only if it returns true.
/// Meanwhile one other calls the rest, which do not throw. `at(i)` stays valid until it is popped,
/// and `pop(n)` destroys the oldest `n`, which have been moved from.
template <class T, class Request>
concept queue_transport =
    std::constructible_from<T, std::size_t> && requires(T& ring, Request& request, std::size_t n) {
        { ring.try_push(request) } -> std::same_as<bool>;
        { ring.size() } -> std::same_as<std::size_t>;
        { ring.at(n) } -> std::same_as<Request&>;
        ring.pop(n);
    };

/// What `push` does when its subtask is full.
enum class overflow_mode {
    wait,    ///< Waits for room where that is allowed, and refuses elsewhere.
    refuse,  ///< Throws `errc::queue_full`, consuming nothing.
};

/// How many threads may push for one subtask at the same time.
enum class producer_mode {
    many,  ///< They take turns.
    one,   ///< A push never waits for a turn: one that meets another throws `errc::wrong_thread`.
};

/// Derive from it and replace what differs.
struct default_queue_policy {
    template <class Request>
    using transport = lockfree_transport<Request>;

    /// What the consumer does before it sleeps for work, and a producer before it sleeps for room.
    using waiting = adaptive_spin;

    static constexpr producer_mode producers = producer_mode::many;
    static constexpr overflow_mode on_overflow = overflow_mode::wait;
};

template <class P, class Request>
concept queue_policy =
    queue_transport<typename P::template transport<Request>, Request> &&
    wait_policy<typename P::waiting> && std::default_initializable<typename P::waiting> &&
    std::convertible_to<decltype(P::producers), producer_mode> &&
    std::convertible_to<decltype(P::on_overflow), overflow_mode>;

struct queue_options {
    static constexpr std::size_t max_capacity = std::size_t{1} << 30;

    /// Requests that one subtask may have queued. It may have as many futures besides.
    std::size_t capacity = 256;
    /// Requests of one subtask that the consumer takes before it turns to the next.
    std::size_t turn = 256;
    /// Requests that one call of `drain` takes at most.
    std::size_t drain_limit = 1024;
};

/// Why `drain` returned.
enum class drain_result {
    more,      ///< There may be more. Call again: the waker stays silent until `idle`.
    idle,      ///< Nothing is ready. The waker is called once when something is.
    finished,  ///< The queue is closed and empty, or cancelled.
};

struct subtask_status {
    subtask_id id = 0;
    std::size_t queued = 0;         ///< All but urgent requests.
    std::size_t futures = 0;        ///< Those of them that came as futures, ready or not.
    bool waits_for_future = false;  ///< The consumer found a pending future at the head.
    bool full = false;              ///< `try_push` would refuse.
    bool left = false;              ///< It has left, and the consumer has yet to finish with it.
};

/// Who holds what. Counts may trail the consumer by one turn.
struct queue_status {
    bool closed = false;
    bool consumer_idle = true;  ///< If it stays false, the consumer was woken and is not draining.
    std::size_t urgent = 0;
    std::vector<subtask_status> subtasks;  ///< In the order of joining.
};

namespace detail {

/// Instantiated first by the queue, so that this is the first error the user reads.
template <class Request, class Policy>
consteval bool check_queue_arguments() {
    static_assert(std::is_object_v<Request> && std::is_nothrow_move_constructible_v<Request>,
                  "tidegate::request_queue: Request must be an object type that moves without "
                  "throwing. Mark its move constructor noexcept, or queue a std::unique_ptr.");
    static_assert(queue_policy<Policy, Request>,
                  "tidegate::request_queue: Policy must name a `transport` (with try_push, size, "
                  "at and pop), `waiting`, `producers` and `on_overflow`. Derive it from "
                  "tidegate::default_queue_policy.");
    return true;
}

}  // namespace detail
}  // namespace tidegate
