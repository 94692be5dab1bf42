// Which task of a `keyed_runner` starts next, who gets a key when its task ends, and which tasks
// are discarded after a failure.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/runner/runner_waiters.hpp>
#include <tidegate/order/detail/runner/submission_queue.hpp>
#include <tidegate/order/detail/timers/no_timers.hpp>
#include <tidegate/order/detail/timers/runner_timers.hpp>

namespace tidegate::detail {

/// It moves jobs between queues, and starts none. A discarded task leaves the counts and queues at
/// once, but is destroyed later, because its destructor and its continuations are the user's code.
template <class Types>
class task_schedule {
    using key_type = typename Types::key;
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;
    using epoch = typename Types::epoch;
    using active_key = typename Types::active_key;
    using position = typename Types::position;

    static constexpr bool tasks_overlap = keys_only_share_slots<typename Types::policy>;

public:
    using timer_part =
        std::conditional_t<Types::has_timers, runner_timers<Types>, no_timers<Types>>;

    task_schedule(runner_options options, typename Types::policy::observer observer)
        : state_(options, std::move(observer)) {}

    [[nodiscard]] runner_state<Types>& state() noexcept { return state_; }
    [[nodiscard]] timer_part& timers() noexcept { return timers_; }
    [[nodiscard]] runner_waiters<Types>& waiters() noexcept { return waiters_; }

    // Tasks come in. These two take the job out of `task`, unless they throw. They return true if
    // the job holds its key, for the caller to start or to make runnable.

    template <std::derived_from<job> Job>
    [[gnu::always_inline]] bool admit(position where, key_type&& key, owned_job<Job>& task) {
        epoch& during = state_.joined_epoch();
        // A key's timers hang on its entry.
        if (Types::has_timers || Job::sees_key || where.found != nullptr) {
            active_key& target = activate(where, std::move(key), during);
            return state_.join(count_in(*task.release()), target, during);
        }
        state_.keys.insert_lone(*task, std::move(key), where.hash);
        count_in(*task.release()).epoch = &during;
        ++during.outstanding;
        return true;
    }

    bool derive(const job& parent, key_type&& key, job_ptr& task) {
        active_key& target = activate(state_.keys.find(key), std::move(key), *parent.epoch);
        task->rank = {.record = parent.rank.record, .ancestors = parent.rank.ancestors + 1};
        ++state_.derived;
        return state_.join(*task.release(), target, *parent.epoch);
    }

    /// Keeps a task until there is room. A template, so that only its users compile the queue.
    template <class Queue = submission_queue<Types, timer_part>>
    future<void> add_waiting(key_type&& key, active_key* own, job_ptr task) {
        if (!queue_) queue_ = std::make_unique<Queue>(state_, timers_);
        return static_cast<Queue&>(*queue_).add(std::move(key), own, std::move(task));
    }

    /// Admits one of those tasks, if there is room and no timer needs it.
    bool admit_waiting() noexcept {
        return queue_ && !timers_.can_fire_next() && queue_->admit_one();
    }

    /// Answers one caller whose wait is over, if there is one.
    bool answer_one() noexcept {
        return state_.unanswered != 0 && ((queue_ && queue_->answer_one()) || waiters_.wake_one());
    }

    // Tasks start and end.

    [[nodiscard]] bool has_next() const noexcept {
        return !state_.runnable.empty() || timers_.can_fire_next();
    }

    /// The job to start. Null if the step only tidied the timers up.
    job* take_next() noexcept {
        if (state_.runnable.empty()) return timers_.take_next();
        // Only a derived task can rank before a task that has been given its key, and a timer never
        // gives its key up.
        job& holder = *static_cast<job*>(state_.runnable.pop());
        if (state_.derived == 0 || holder.is_lone || timer_part::is_firing(*holder.own_key)) {
            return &holder;
        }
        return &holder.own_key->first_to_start(holder);
    }

    /// Frees the slot and the key of a job that has ended, if it is a task.
    [[gnu::always_inline]] void release(job& ended) noexcept {
        if (!Types::has_timers && ended.is_lone) {
            --state_.in_flight;
            state_.keys.erase_lone(ended);
        } else if (ended.own_key != nullptr) {
            release_entry(ended);
        }
    }

    // The runner stops.

    void release_waiters() noexcept {
        state_.keys.for_each_entry([this](active_key& each) { waiters_.release(each); });
    }

    [[nodiscard]] bool has_unstarted_work() const noexcept {
        const auto& epochs = state_.epochs;
        const bool last_action_started = epochs.pending() == 1 && !epochs.oldest().action;
        const std::size_t tasks = state_.in_flight + state_.derived + timers_.borrowing();
        const bool waits_for_key = !tasks_overlap && tasks > state_.keys.size();
        return waits_for_key || timers_.has_due() || !state_.runnable.empty() ||
               state_.waiting != 0 || (epochs.pending() != 0 && !last_action_started);
    }

    /// Sets aside every task of a failed epoch that has not started.
    [[gnu::noinline]] void set_aside_failed_work() noexcept {
        state_.has_new_failure = false;
        state_.keys.for_each_entry([this](active_key& each) {
            each.remove_waiting([this](job& waiting) { return set_aside_if_failed(waiting); });
            waiters_.release(each);
        });
        if (queue_) queue_->refuse_failed();
        for (task_queue holders = std::move(state_.runnable); task_node* node = holders.pop();) {
            job& holder = *static_cast<job*>(node);
            if (set_aside_if_failed(holder)) {
                holder.is_lone ? state_.keys.erase_lone(holder) : free_key(holder);
            } else {
                state_.runnable.push(node);
            }
        }
    }

    /// Destroys one task that was set aside, if there is one.
    bool discard_one() noexcept {
        if (set_aside_.empty()) return false;
        static_cast<job*>(set_aside_.pop())->discard();
        return true;
    }

private:
    [[gnu::always_inline]] active_key& activate(position where, key_type&& key,
                                                const epoch& during) {
        if (where.found != nullptr) return *where.found;
        return timers_.activate_key(state_, std::move(key), where.hash, during);
    }

    job& count_in(job& task) noexcept {
        task.rank = {.record = ++state_.submissions};
        ++state_.in_flight;
        return task;
    }

    [[gnu::noinline]] void release_entry(const job& ended) noexcept {
        count_out(ended);
        free_key(ended);
    }

    void count_out(const job& task) noexcept {
        if (!timers_.count_out(task)) --state_.count_of(task);
    }

    [[gnu::always_inline]] void free_key(const job& holder) noexcept {
        active_key& held = *holder.own_key;
        if (timers_.hand_over(holder)) return;
        if (state_.unanswered != 0) [[unlikely]] {
            release_waiters_of(held);
        }
        if (job* successor = held.pass_on()) {
            state_.runnable.push(successor);
        } else if (!tasks_overlap || held.depth() == 0) {
            state_.keys.erase(held);
        }
    }

    [[gnu::noinline]] void release_waiters_of(active_key& held) noexcept {
        waiters_.release(held);
        if (held.parked != nullptr) queue_->unpark(*held.parked);
    }

    bool set_aside_if_failed(job& task) noexcept {
        if (!state_.epochs.has_failed(*task.epoch)) return false;
        count_out(task);
        --task.epoch->outstanding;
        set_aside_.push(&task);
        return true;
    }

    runner_state<Types> state_;
    [[no_unique_address]] timer_part timers_{state_};
    runner_waiters<Types> waiters_{state_};
    std::unique_ptr<any_submission_queue> queue_;  // made when async_submit first has to wait
    task_queue set_aside_;
};

}  // namespace tidegate::detail
