// The state of a `keyed_runner`: its epochs, the keys that have work, and its counts of tasks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/order/detail/runner/runner_types.hpp>

namespace tidegate::detail {

/// The other pieces of the runner share this record. It starts no job.
template <class Types>
struct runner_state {
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;
    using epoch = typename Types::epoch;
    using active_key = typename Types::active_key;

    runner_state(runner_options limits, typename Types::policy::observer observer)
        : options(limits), epochs(std::move(observer), {}) {}

    /// The epoch of a task that is submitted now.
    [[nodiscard]] epoch& joined_epoch() const noexcept {
        return epochs.acting() ? epochs.oldest() : epochs.open();
    }

    /// Puts a task in its epoch and behind its key. Returns true if the task holds the key.
    [[nodiscard]] static bool join(job& task, active_key& key, epoch& during) noexcept {
        task.own_key = &key;
        task.epoch = &during;
        ++during.outstanding;
        if constexpr (keys_only_share_slots<typename Types::policy>) {
            key.join_as_holder(task);
            return true;
        } else {
            return key.join(task);
        }
    }

    /// Puts a job that holds no key in the oldest epoch.
    job& join_oldest(job& action) const noexcept {
        action.epoch = &epochs.oldest();
        ++action.epoch->outstanding;
        return action;
    }

    /// The count that a task belongs to.
    [[nodiscard]] std::size_t& count_of(const job& task) noexcept {
        return task.rank.ancestors == 0 ? in_flight : derived;
    }

    void close_epoch(epoch_mode mode, job_ptr last, job_ptr trigger) {
        using action = typename Types::action;
        std::optional<action> first;
        if (trigger) {
            trigger->rank = {.record = ++submissions};
            first.emplace(action{std::move(trigger)});
        }
        last->rank = {.record = ++submissions};
        open_below = 0;
        epochs.seal(mode, action{std::move(last)}, std::move(first));
        if (mode == epoch_mode::serial) after_last_serial = epochs.open().id;
    }

    void close() noexcept {
        open_below = 0;
        is_closed = true;
    }

    /// The next step of the runner's loop discards the tasks from that epoch on.
    [[gnu::noinline]] void fail_from(epoch& first, const std::exception_ptr& cause,
                                     bool was_read) noexcept {
        open_below = 0;
        has_new_failure = has_new_failure || !epochs.has_failed(first);
        epochs.fail(first, cause, was_read);
    }

    /// The same for every epoch, with a reason that needs no report.
    void cancel(const std::exception_ptr& reason) noexcept {
        open_below = 0;
        has_new_failure = true;
        epochs.cancel(reason);
    }

    /// Why no more work is taken, or null.
    [[nodiscard]] std::exception_ptr refusal() {
        if (epochs.has_failed()) return is_in_loop ? epochs.failure() : epochs.read_failure();
        if (is_closed) return make_failure(errc::closed, "this keyed_runner is closed to new work");
        return nullptr;
    }

    /// All but the gate and the timers.
    [[nodiscard]] typename Types::status status() const {
        typename Types::status now{};
        now.in_flight = in_flight;
        now.derived = derived;
        now.waiting = waiting;
        now.keys = keys.size();
        now.epochs = epochs.status();
        using key_type = typename Types::key;
        const key_type* deepest = nullptr;
        const key_type* oldest = nullptr;
        std::uint64_t oldest_record = 0;
        keys.for_each_key([&](const key_type& key, std::size_t depth, std::uint64_t record) {
            if (depth > now.deepest_backlog) {
                deepest = std::addressof(key);
                now.deepest_backlog = depth;
            }
            if (oldest == nullptr || record < oldest_record) {
                oldest = std::addressof(key);
                oldest_record = record;
            }
        });
        if (deepest != nullptr) now.deepest_key.emplace(*deepest);
        if (oldest != nullptr) now.oldest_key.emplace(*oldest);
        return now;
    }

    const runner_options options;
    promise_registry promises;  // before the jobs, whose destruction takes their promises out
    typename Types::epochs epochs;
    typename Types::table keys;
    task_queue runnable;  // jobs that hold their key and have not started

    std::uint64_t submissions = 0;
    std::size_t in_flight = 0;
    std::size_t derived = 0;
    std::size_t waiting = 0;     // tasks of async_submit that are neither admitted nor refused
    std::size_t running = 0;     // tasks and actions
    std::size_t unanswered = 0;  // callers of ready, drain and async_submit
    epoch_id after_last_serial = 0;

    /// Nothing but a key's own limit keeps a task out while `in_flight` is below this. Whatever
    /// else could keep one out sets it to 0, and gate_for() works it out again.
    std::size_t open_below = 0;
    bool keeps_slots = false;  // for the tasks of async_submit that wait
    bool is_closed = false;
    bool is_in_loop = false;
    bool has_new_failure = false;
};

}  // namespace tidegate::detail
