// The types that the pieces of a `keyed_runner` share. Each piece uses only those above it:
//
//     runner_state           the epochs, the keys that have work, and the counts
//     admission_rules        whether that leaves room for another task
//     runner_timers          which event timer fires next
//     runner_waiters         the callers of ready() and drain()
//     submission_queue       the tasks of async_submit() that wait for room
//     task_schedule          which task starts next, and who gets its key when it ends
//     runner_core            the loop that runs the user's code on the executor
//     runner_back_pressure   how a producer waits for room
//     runner_farewell        how the runner is destroyed
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>

#include <tidegate/core/detail/intrusive_queue.hpp>
#include <tidegate/order/detail/epochs/epoch_queue.hpp>
#include <tidegate/order/detail/runner/active_keys.hpp>
#include <tidegate/order/detail/runner/key_queue.hpp>
#include <tidegate/order/detail/runner/promise_registry.hpp>
#include <tidegate/order/detail/runner/runner_job.hpp>
#include <tidegate/order/detail/timers/timer_fields.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

template <class Types>
class runner_core;

/// Takes the place of a member that has no use. `Slot` lets several share an address.
template <int Slot>
struct absent {
    absent() = default;
    explicit absent(auto& /*ignored*/) noexcept {}
};

/// A caller of ready() or drain().
template <std::copy_constructible Key>
struct runner_waiter : pooled {
    promise_registry::handle<void> promised = nullptr;
    std::optional<Key> key;
    runner_waiter* next = nullptr;
};

/// A key whose first waiting task is parked until one of the key's admitted tasks ends.
struct parked_key {};

template <std::copy_constructible Key, runner_policy Policy>
struct runner_types {
    static constexpr bool has_timers = policy_with_event_timers<Policy>;

    template <class T>
    using if_timers = std::conditional_t<has_timers, T, absent<0>>;

    using key = Key;
    using policy = Policy;
    using hash = typename Policy::template hash<Key>;
    using key_equal = typename Policy::template key_equal<Key>;
    using status = std::conditional_t<has_timers, timed_runner_status<Key>, runner_status<Key>>;

    using core = runner_core<runner_types>;
    using job = runner_job<runner_types>;
    using job_ptr = owned_job<job>;

    /// An epoch's trigger or action, as the queue calls it.
    struct action {
        void operator()() {
            job& started = *held.release();
            started.core->start_action(started);
        }

        job_ptr held;
    };

    using epochs = epoch_queue<action, typename Policy::observer, if_timers<epoch_times>>;
    using epoch = typename epochs::epoch;

    struct key_state : key_queue<job>, if_timers<active_key_timers> {
        // Callers of ready(key) who wait for this key alone. They are rare, so they cost a pointer.
        std::unique_ptr<intrusive_queue<runner_waiter<Key>>> waiters;
        parked_key* parked = nullptr;  // its tasks that are still in the submission_queue
    };

    using table = active_keys<Key, job, key_state, hash, key_equal>;
    /// The entry of a key that has work. It is erased when the key's last task ends.
    using active_key = typename table::entry;
    using position = typename table::position;
};

}  // namespace tidegate::detail
