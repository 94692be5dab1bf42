// A task of a `keyed_runner` may need its key, more work in its own epoch, or a timer. The task
// gets these from its context.
//
//     using runner = tidegate::keyed_runner<std::string>;
//     accounts.submit("alice", [&](runner::context& task) {
//         balances[task.key()] -= 10;
//         task.derive("bob", [&] { balances["bob"] += 10; });  // before bob's later tasks
//     });
#pragma once

#include <concepts>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/order/detail/runner/runner_job.hpp>
#include <tidegate/order/epoch.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

/// What a task, trigger or action may take as its argument. It stays valid until the future that
/// the callable returned has settled, so continuations on the runner's executor may use it too.
///
/// Name it as `keyed_runner<Key, Policy>::context`.
template <class Types>
class runner_context {
public:
    using key_type = typename Types::key;

    explicit runner_context(detail::runner_job<Types>& job) noexcept : job_(job) {}
    runner_context(const runner_context&) = delete;
    runner_context& operator=(const runner_context&) = delete;
    ~runner_context() = default;

    /// The key that the task holds. Throws `errc::no_state` in a trigger or an action.
    [[nodiscard]] const key_type& key() const { return held_key().key; }

    [[nodiscard]] epoch_id epoch() const noexcept { return job_.epoch->id; }

    /// Queues a task that belongs to this one's epoch and goes before every task of `key` that was
    /// submitted later than this one. It skips admission; beyond `max_derived` it throws
    /// `errc::queue_full`.
    template <std::move_constructible F>
    void derive(key_type key, F callable) {
        auto& core = *job_.core;
        core.derive(job_, std::move(key), detail::make_job<Types>(core, std::move(callable)));
    }

    // These need `with_event_timers`.

    /// Sets a timer for the task's key. Returns false if there is one at that time already. If the
    /// time is not above `watermark()`, it fires as soon as this task has finished.
    bool set_timer(event_time time) { return job_.core->timers().set(held_key(), time); }

    /// Returns false if the key has no timer at that time.
    bool delete_timer(event_time time) { return job_.core->timers().erase(held_key(), time); }

    /// The watermark that this task would see if everything ran one at a time.
    [[nodiscard]] event_time watermark() const { return job_.core->timers().watermark_of(job_); }

private:
    [[nodiscard]] typename Types::active_key& held_key() const {
        if (job_.own_key == nullptr) {
            detail::raise(errc::no_state, "a trigger or an action holds no key");
        }
        return *job_.own_key;
    }

    detail::runner_job<Types>& job_;
};

}  // namespace tidegate
