// The state of a `keyed_runner`: its epochs, its keys and its counts of tasks, and whether they
// leave room for another task.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/order/detail/epochs/epoch_queue.hpp>
#include <tidegate/order/detail/runner/callable_job.hpp>
#include <tidegate/order/detail/runner/key_queue.hpp>
#include <tidegate/order/detail/runner/key_table.hpp>
#include <tidegate/order/detail/runner/promise_registry.hpp>
#include <tidegate/order/detail/runner/runner_waiters.hpp>
#include <tidegate/order/detail/runner/submission_queue.hpp>
#include <tidegate/order/detail/timers/timer_fields.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

template <runner_policy Policy, class T>
using if_timers = std::conditional_t<policy_with_event_timers<Policy>, T, absent<0>>;

/// This class starts no job. `Core` derives from it, and starts them.
template <class Core, std::copy_constructible Key, runner_policy Policy>
class runner_state {
protected:
    using job = runner_job<Core>;

    /// An epoch's trigger or action, as the queue calls it.
    struct action {
        void operator()() {
            job& started = *held.release();
            started.core->start_action(started);
        }

        job_ptr<Core> held;
    };

    struct key_state : key_queue<job>, if_timers<Policy, active_key_timers> {
        typename runner_waiters<Key>::parked waiters;
        parked_key* parked = nullptr;  // its tasks that are still in the submission_queue
    };

    using hash = typename Policy::template hash<Key>;
    using key_equal = typename Policy::template key_equal<Key>;
    using epoch_queue_type =
        epoch_queue<action, typename Policy::observer, if_timers<Policy, epoch_times>>;
    using table = key_table<Key, key_state, hash, key_equal>;

public:
    using epoch = typename epoch_queue_type::epoch;
    /// A key that has work. The entry is erased when its last task ends.
    using active_key = typename table::entry;
    using position = typename table::position;
    using status_type = std::conditional_t<policy_with_event_timers<Policy>,
                                           timed_runner_status<Key>, runner_status<Key>>;

    [[nodiscard]] promise_registry& promises() noexcept { return promises_; }
    [[nodiscard]] const runner_options& options() const noexcept { return options_; }
    [[nodiscard]] epoch_queue_type& epochs() noexcept { return epochs_; }
    [[nodiscard]] bool is_closed() const noexcept { return closed_; }
    [[nodiscard]] bool is_running() const noexcept { return running_ != 0; }

    [[nodiscard]] position find(const Key& key) const { return active_keys_.find(key); }

    /// What keeps a new task out, if anything. `target` is the task's key, or null if the key has
    /// no work.
    [[nodiscard]] admission gate(const active_key* target) const noexcept {
        // A task that a trigger or an action submits joins the oldest epoch. The limits on epochs
        // wait for that epoch, so applying them to the task would deadlock.
        const bool acting = epochs_.acting();
        if (acting ? epochs_.has_failed(epochs_.oldest()) : epochs_.has_failed()) {
            return admission::failed;
        }
        if (!acting) {
            if (closed_) return admission::closed;
            if (epochs_.awaits_serial()) return admission::serial_epoch;
            if (epochs_.pending() >= options_.max_pending_epochs) {
                return admission::max_pending_epochs;
            }
        }
        if (in_flight_ >= slots_for_newcomers_ &&
            (!acting || in_flight_ >= options_.max_in_flight)) {
            return admission::max_in_flight;
        }
        if (target != nullptr &&
            (target->depth() >= options_.max_per_key || target->parked != nullptr)) {
            return admission::max_per_key;
        }
        return admission::open;
    }

    /// Whether a task from `async_submit` has to wait until another task of its key has ended. A
    /// longer backlog would not make the key faster, so by default a key leaves as many slots free
    /// as it holds.
    [[nodiscard]] bool has_its_share(const active_key* target) const noexcept {
        constexpr std::size_t least_share = 16;
        if (target == nullptr) return false;
        const std::size_t depth = target->depth();
        if (options_.max_per_key != runner_options{}.max_per_key)
            return depth >= options_.max_per_key;
        return depth >= least_share && depth + in_flight_ >= options_.max_in_flight;
    }

    /// Why no more work is taken, or null.
    [[nodiscard]] std::exception_ptr refusal() {
        if (epochs_.has_failed()) return pumping_ ? epochs_.failure() : epochs_.read_failure();
        if (closed_) return make_failure(errc::closed, "this keyed_runner is closed to new work");
        return nullptr;
    }

    [[nodiscard]] status_type status() const {
        status_type now{};
        now.gate = gate(nullptr);
        now.in_flight = in_flight_;
        now.derived = derived_;
        now.waiting = waiting();
        now.keys = active_keys_.size();
        now.epochs = epochs_.status();
        const active_key* deepest = nullptr;
        const active_key* oldest = nullptr;
        active_keys_.for_each([&](const active_key& each) {
            if (deepest == nullptr || each.depth() > deepest->depth()) deepest = &each;
            if (oldest == nullptr || each.holder_record() < oldest->holder_record()) oldest = &each;
        });
        if (deepest == nullptr) return now;
        now.deepest_key.emplace(deepest->key);
        now.deepest_backlog = deepest->depth();
        now.oldest_key.emplace(oldest->key);
        return now;
    }

protected:
    runner_state(runner_options options, typename Policy::observer observer)
        : options_(options), epochs_(std::move(observer), {}) {}

    void close_epoch(epoch_mode mode, job_ptr<Core> last, job_ptr<Core> trigger) {
        std::optional<action> first;
        if (trigger) {
            trigger->rank = {.record = ++submissions_};
            first.emplace(action{std::move(trigger)});
        }
        last->rank = {.record = ++submissions_};
        epochs_.seal(mode, action{std::move(last)}, std::move(first));
        if (mode == epoch_mode::serial) after_last_serial_ = epochs_.open().id;
    }

    /// The epoch of a task that is submitted now.
    [[nodiscard]] epoch& joined_epoch() const noexcept {
        return epochs_.acting() ? epochs_.oldest() : epochs_.open();
    }

    /// Which epoch must have become the oldest before a task that is submitted now is admitted.
    [[nodiscard]] epoch_id oldest_epoch_for_admission() const noexcept {
        if (epochs_.acting()) return 0;
        const epoch_id epochs = epochs_.open().id + 1;
        return std::max(after_last_serial_,
                        epochs - std::min<epoch_id>(epochs, options_.max_pending_epochs));
    }

    void keep_slots_for_waiting_tasks(bool keep) noexcept {
        slots_for_newcomers_ = keep ? 0 : options_.max_in_flight;
    }

    [[nodiscard]] std::size_t waiting() const noexcept { return queue_ ? queue_->size() : 0; }

    const runner_options options_;
    promise_registry promises_;  // before the jobs, whose destruction takes their promises out
    epoch_queue_type epochs_;
    table active_keys_;
    std::unique_ptr<any_submission_queue> queue_;  // made when async_submit first has to wait
    std::size_t slots_for_newcomers_ = options_.max_in_flight;
    epoch_id after_last_serial_ = 0;
    std::uint64_t submissions_ = 0;
    std::size_t in_flight_ = 0;
    std::size_t derived_ = 0;
    std::size_t running_ = 0;  // tasks and actions
    bool pumping_ = false;
    bool closed_ = false;
};

}  // namespace tidegate::detail
