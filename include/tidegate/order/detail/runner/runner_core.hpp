// The one flat loop that advances a `keyed_runner`.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/owner_task.hpp>
#include <tidegate/order/detail/runner/callable_job.hpp>
#include <tidegate/order/detail/runner/runner_failures.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/runner/runner_waiters.hpp>
#include <tidegate/order/detail/runner/submission_queue.hpp>
#include <tidegate/order/detail/timers/runner_timers.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

/// A call from outside only changes the `runner_state` and then calls pump(), which runs the loop.
/// User code runs from that loop alone, when the state is consistent. A call that user code makes
/// finds the loop running, and leaves the next steps to the loop.
///
/// The `keyed_runner` and each job with a pending future hold a reference. Only the executor may
/// use this class, except for get_executor(), request_cancel(), on_executor_closed() and the
/// destructor.
template <std::copy_constructible Key, runner_policy Policy>
class runner_core : public ref_counted<runner_core<Key, Policy>>,
                    public runner_state<runner_core<Key, Policy>, Key, Policy> {
    using base = runner_state<runner_core, Key, Policy>;
    using job = runner_job<runner_core>;
    using timer_part =
        runner_timers<runner_core, Key, typename base::hash, typename base::key_equal>;
    using queue_part =
        submission_queue<runner_core, Key, typename base::hash, typename base::key_equal>;
    friend timer_part;
    friend queue_part;
    friend runner_failures<runner_core>;
    template <class, class>
    friend class timer_checkpoint;
    friend typename base::action;

    using base::closed_, base::epochs_, base::active_keys_, base::options_, base::promises_;
    using base::derived_, base::in_flight_, base::pumping_, base::running_, base::submissions_;
    using base::queue_;

    static constexpr bool has_timers = policy_with_event_timers<Policy>;

public:
    using key_type = Key;
    using executor_type = typename Policy::executor_type;
    using typename base::epoch, typename base::active_key, typename base::position;

    /// Steps taken in a row before the executor's other tasks get a turn.
    static constexpr unsigned max_run = 128;

    runner_core(executor_type place, runner_options options, typename Policy::observer observer)
        : base(options, std::move(observer)), executor_(std::move(place)) {}

    runner_core(const runner_core&) = delete;
    runner_core& operator=(const runner_core&) = delete;

    // Work is left only if the executor closed, and then every promise has been failed.
    ~runner_core() {
        if constexpr (has_timers) {
            const bool has_other_cause =
                epochs_.has_failed() || promises_.abandoned() || std::uncaught_exceptions() != 0;
            if (!has_other_cause) timers_.checkpoint().report_loss();
        }
        failures_.destroy_all();
    }

    [[nodiscard]] const executor_type& get_executor() const noexcept { return executor_; }
    [[nodiscard]] bool on_owner() const { return owner_.running_in_this_thread(); }

    [[nodiscard]] auto& timers() {
        static_assert(check_event_timers<Policy>());
        enter();
        return timers_;
    }

    void enter() {
        if (!on_owner()) [[unlikely]] {
            raise(errc::wrong_thread,
                  "a keyed_runner belongs to its executor; hop there first with "
                  "then(runner.get_executor(), f)");
        }
        if (promises_.abandoned() && !pumping_) [[unlikely]] {
            pump();
        }
    }

    /// A task for this core was dropped, so nothing can be delivered any more. Any thread.
    void on_executor_closed() noexcept { promises_.abandon(); }

    /// gate() has returned `open`, and no key has been added or erased since find() gave `where`.
    void admit(position where, Key&& key, job_ptr<runner_core> task) {
        epoch& during = this->joined_epoch();
        active_key& target = find_or_activate(where, std::move(key), during);
        task->rank = {.record = ++submissions_};
        ++in_flight_;
        enqueue(*task.release(), target, during);
    }

    /// Admits the task now, or when its turn comes. A template, so that only its users compile it.
    template <class Queue = queue_part>
    future<void> admit_in_turn(Key&& key, job_ptr<runner_core> task) {
        const position where = this->find(key);
        const admission gate = this->gate(where.found);
        if (gate == admission::open && !this->has_its_share(where.found)) {
            admit(where, std::move(key), std::move(task));
            return make_ready_future();
        }
        if (gate == admission::closed || gate == admission::failed) {
            return make_failed_future(this->refusal());
        }
        if (this->waiting() >= options_.max_waiting) {
            return make_failed_future(
                error(errc::queue_full,
                      std::to_string(this->waiting()) +
                          " tasks wait for room in a keyed_runner, which is max_waiting; "
                          "wait for async_submit's future before submitting more"));
        }
        if (!queue_) queue_ = std::make_unique<Queue>(*this);
        future<void> admitted =
            static_cast<Queue&>(*queue_).add(std::move(key), where.found, std::move(task));
        pump();
        return admitted;
    }

    void derive(const job& parent, Key&& key, job_ptr<runner_core> task) {
        enter();
        if (epochs_.has_failed(*parent.epoch)) std::rethrow_exception(epochs_.failure());
        if (derived_ >= options_.max_derived) {
            raise(errc::queue_full, std::to_string(derived_) +
                                        " derived tasks are unfinished, which is max_derived; "
                                        "raise it, or derive the rest from the last of them");
        }
        active_key& target = find_or_activate(this->find(key), std::move(key), *parent.epoch);
        task->rank = {.record = parent.rank.record, .ancestors = parent.rank.ancestors + 1};
        ++derived_;
        enqueue(*task.release(), target, *parent.epoch);
    }

    void seal(epoch_mode mode, job_ptr<runner_core> final_action, job_ptr<runner_core> trigger) {
        this->close_epoch(mode, std::move(final_action), std::move(trigger));
        pump();
    }

    future<void> ready(std::optional<Key> key) {
        if (key) (void)this->find(*key);  // refuses a NaN
        return wait(awaited_state::room, key ? std::addressof(*key) : nullptr);
    }
    future<void> drain() { return wait(awaited_state::drain, nullptr); }

    /// Settles when an epoch has finished, the runner has stopped, or its executor is gone.
    future<void> epoch_room() { return wait(awaited_state::epoch_room, nullptr); }

    void close() {
        closed_ = true;
        active_keys_.for_each([this](active_key& each) { waiters_.release(each.waiters); });
        pump();
    }

    void request_cancel() noexcept { failures_.request_cancel(); }

    void cancel() {
        request_cancel();
        close();
    }

    /// The user's call of `cancel()` lets pending timers be dropped without a report. The
    /// destructor's does not.
    void give_up_timers() noexcept {
        if constexpr (has_timers) timers_.checkpoint().allow_dropping();
    }

    [[nodiscard]] auto status() const {
        auto now = base::status();
        if constexpr (has_timers) now.timers = timers_.status();
        return now;
    }

    /// The future of a job has settled.
    void resume(job& ended) noexcept {
        const bool nested = std::exchange(pumping_, true);
        finish(ended);
        pumping_ = nested;
        pump();
    }

    [[gnu::always_inline]] void pump() noexcept {
        if (!pumping_ && (has_work() || has_upkeep())) take_steps();
    }

    /// Posts a task that calls pump(). A closed executor drops the task, which is how the runner
    /// learns of the close.
    void post_pump() noexcept {
        if (std::exchange(pump_posted_, true)) return;
        post(executor_, make_owner_task(*this, [](runner_core& core) {
                 core.pump_posted_ = false;
                 core.pump();
             }));
    }

private:
    [[nodiscard]] bool has_work() const noexcept {
        return has_timer_to_start() || !runnable_.empty() || epochs_.is_due();
    }

    [[nodiscard]] bool has_timer_to_start() const noexcept {
        if constexpr (has_timers) return timers_.can_fire_next();
        return false;
    }

    [[nodiscard, gnu::always_inline]] bool is_stopping() const noexcept {
        return failures_.is_cancelling() || promises_.abandoned();
    }

    [[nodiscard]] bool has_upkeep() const noexcept {
        return !waiters_.empty() || failures_.has_discarded() || is_stopping();
    }

    [[gnu::noinline]] void take_steps() noexcept {
        const task_scope tasks_may_not_wait;
        pumping_ = true;
        for (unsigned steps = 0; take_step(steps < max_run);) ++steps;
        pumping_ = false;
    }

    /// Takes the most urgent step. Returns false if there is none, or if the next step would start
    /// work and `may_start` is false.
    bool take_step(bool may_start) noexcept {
        if (is_stopping()) [[unlikely]] {
            failures_.stop_everything();
        }
        if (failures_.has_discarded()) {
            failures_.destroy_one();
            return true;
        }
        // Admit waiting tasks before starting any task. Otherwise what the started task submits
        // would be refused, because the free slots are kept for the waiting tasks.
        if (queue_ && !has_timer_to_start() && queue_->admit_one()) return true;
        if (has_work()) {
            if (!may_start) {
                post_pump();
            } else if (epochs_.is_due()) {
                step_epoch();
            } else {
                start_next();
            }
            return may_start;
        }
        return !waiters_.empty() && ((queue_ && queue_->answer_one()) || waiters_.wake_one(*this));
    }

    void step_epoch() noexcept {
        if constexpr (has_timers) {
            if (timers_.step_before_action()) return;
        }
        epochs_.step();
    }

    void start_next() noexcept {
        if constexpr (has_timers) {
            if (runnable_.empty()) return timers_.fire_next();
        }
        // Only a derived task can rank before a task that has been given its key, and a timer never
        // gives its key up.
        job& holder = *static_cast<job*>(runnable_.pop());
        bool keeps_key = derived_ == 0;
        if constexpr (has_timers) keeps_key = keeps_key || holder.own_key->firing != nullptr;
        start(keeps_key ? holder : holder.own_key->first_to_start(holder));
    }

    active_key& find_or_activate(position where, Key&& key, [[maybe_unused]] const epoch& during) {
        if (where.found != nullptr) return *where.found;
        if constexpr (has_timers) {
            return timers_.activate_key(std::move(key), where.hash, during);
        } else {
            return active_keys_.insert(std::move(key), where.hash);
        }
    }

    /// Runs the user's code while the loop takes no step.
    void run_while_paused(std::invocable auto work) {
        const task_scope work_may_not_wait;
        const bool nested = std::exchange(pumping_, true);
        const auto done = result<void>::of(work);
        pumping_ = nested;
        pump();
        done.value();
    }

    void enqueue(job& task, active_key& target, epoch& during) noexcept {
        task.own_key = &target;
        task.epoch = &during;
        ++during.outstanding;
        if constexpr (keys_only_share_slots<Policy>) {
            target.join_as_holder(task);
            start_soon(task);
        } else if (target.join(task)) {
            start_soon(task);
        }
        pump();
    }

    void start_soon(job& holder) noexcept {
        if (pumping_ || pump_posted_ || is_stopping()) return runnable_.push(&holder);
        // The loop is at rest, so nothing is ahead of this task.
        const task_scope tasks_may_not_wait;
        pumping_ = true;
        start(holder);
        pumping_ = false;
    }

    void start_action(job& started) noexcept {
        started.epoch = &epochs_.oldest();
        ++started.epoch->outstanding;
        start(started);
    }

    void start(job& started) noexcept {
        ++running_;
        if (started.start()) finish(started);
    }

    [[gnu::always_inline]] void finish(job& ended) noexcept {
        epoch& during = *ended.epoch;
        --running_;
        if (ended.own_key != nullptr) {
            count_out(ended);
            free_key(ended);
        }
        const auto [failure, was_delivered] = ended.finish();
        --during.outstanding;
        if (!failure) [[likely]] {
            return;
        }
        if constexpr (Policy::on_failure == failure_mode::stop) {
            failures_.fail_from(during, failure, was_delivered);
        } else if (!was_delivered) {
            report_unread(failure);
        }
    }

    void count_out(const job& task) noexcept {
        if constexpr (has_timers) {
            if (timers_.count_out(task)) return;
        }
        --(task.rank.ancestors == 0 ? in_flight_ : derived_);
    }

    void free_key(const job& holder) noexcept {
        active_key& held = *holder.own_key;
        if constexpr (has_timers) {
            if (timers_.hand_over(holder)) return;
        }
        if (!waiters_.empty()) {
            waiters_.release(held.waiters);
            if (held.parked != nullptr) queue_->unpark(*held.parked);
        }
        if (job* successor = held.pass_on()) {
            runnable_.push(successor);
        } else if (!keys_only_share_slots<Policy> || held.depth() == 0) {
            active_keys_.erase(held);
        }
    }

    [[nodiscard]] bool has_unstarted_work() const noexcept {
        const bool last_action_started = epochs_.pending() == 1 && !epochs_.oldest().action;
        std::size_t tasks = in_flight_ + derived_;
        if constexpr (has_timers) {
            if (timers_.has_due()) return true;
            tasks += timers_.borrowing();
        }
        const bool waits_for_key = !keys_only_share_slots<Policy> && tasks > active_keys_.size();
        return waits_for_key || !runnable_.empty() || this->waiting() != 0 ||
               (epochs_.pending() != 0 && !last_action_started);
    }

    future<void> wait(awaited_state what, Key* key) {
        future<void> settled = waiters_.add(what, key, promises_);
        pump();
        // If the executor is closed, it drops the posted task, and that fails the future.
        if (!settled.is_ready()) post_pump();
        return settled;
    }

    const executor_type executor_;
    const owner_of_t<executor_type> owner_ = owner_of(executor_);
    [[no_unique_address]] if_timers<Policy, timer_part> timers_{*this};
    runner_failures<runner_core> failures_{*this};
    task_queue runnable_;  // hold their key, and have not started
    runner_waiters<Key> waiters_;
    bool pump_posted_ = false;
};

}  // namespace tidegate::detail
