// The one flat loop that advances a `keyed_runner`.
#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/detail/ref_counted.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/owner_task.hpp>
#include <tidegate/order/detail/runner/admission_rules.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/runner/task_schedule.hpp>

namespace tidegate::detail {

/// A call from outside only changes the `runner_state` and then calls pump(), which runs the loop.
/// Tasks and actions start from that loop alone, when the state is consistent. A call that they
/// make finds the loop running, and leaves the next steps to the loop.
///
/// The `keyed_runner` and each job that waits hold a reference. Only the executor may use this
/// class, except for get_executor(), request_cancel(), on_executor_closed(), the promises and the
/// destructor.
template <class Types>
class runner_core : public ref_counted<runner_core<Types>> {
    using policy = typename Types::policy;
    using key_type = typename Types::key;
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;

public:
    using executor_type = typename policy::executor_type;

    /// Steps taken in a row before the executor's other tasks get a turn.
    static constexpr unsigned max_run = 128;

    runner_core(executor_type place, runner_options options, typename policy::observer observer)
        : executor_(std::move(place)), state_(options, std::move(observer)) {}

    runner_core(const runner_core&) = delete;
    runner_core& operator=(const runner_core&) = delete;

    // Work is left only if the executor closed, and then every promise has been failed.
    ~runner_core() {
        if constexpr (Types::has_timers) {
            const bool has_other_cause = state_.epochs.has_failed() ||
                                         state_.promises.abandoned() ||
                                         std::uncaught_exceptions() != 0;
            if (!has_other_cause) schedule_.timers().checkpoint().report_loss();
        }
        state_.epochs.stop_at(state_.epochs.oldest());  // which tells the observer nothing
        schedule_.set_aside_failed_work();
        while (schedule_.discard_one()) {
        }
    }

    [[nodiscard]] const executor_type& get_executor() const noexcept { return executor_; }
    [[nodiscard]] bool on_owner() const { return owner_.running_in_this_thread(); }
    [[nodiscard]] runner_state<Types>& state() noexcept { return state_; }

    [[nodiscard]] auto& timers() {
        static_assert(check_event_timers<policy>());
        enter();
        return schedule_.timers();
    }

    [[gnu::always_inline]] void enter() {
        if (!on_owner()) [[unlikely]] {
            raise(errc::wrong_thread,
                  "a keyed_runner belongs to its executor; hop there first with "
                  "then(runner.get_executor(), f)");
        }
        if (state_.promises.abandoned()) [[unlikely]] {
            pump();
        }
    }

    /// A task for this core was dropped, so nothing can be delivered any more. Any thread.
    void on_executor_closed() noexcept { state_.promises.abandon(); }

    /// The gate is open, and no key has been added or erased since `where` was found.
    [[gnu::always_inline]] void admit(typename Types::position where, key_type&& key,
                                      job_ptr task) {
        start_soon(schedule_.admit(where, std::move(key), std::move(task)));
    }

    /// Admits the task now, or when its turn comes.
    future<void> admit_in_turn(key_type&& key, job_ptr task) {
        const auto where = state_.keys.find(key);
        const admission gate = gate_for(state_, where.found);
        if (gate == admission::open && !has_its_share(state_, where.found)) {
            admit(where, std::move(key), std::move(task));
            return make_ready_future();
        }
        if (gate == admission::closed || gate == admission::failed) {
            return make_failed_future(state_.refusal());
        }
        if (state_.waiting >= state_.options.max_waiting) {
            return make_failed_future(
                error(errc::queue_full,
                      std::to_string(state_.waiting) +
                          " tasks wait for room in a keyed_runner, which is max_waiting; "
                          "wait for async_submit's future before submitting more"));
        }
        future<void> admitted = schedule_.add_waiting(std::move(key), where.found, std::move(task));
        pump();
        return admitted;
    }

    void derive(const job& parent, key_type&& key, job_ptr task) {
        enter();
        if (state_.epochs.has_failed(*parent.epoch)) rethrow(state_.epochs.failure());
        if (state_.derived >= state_.options.max_derived) {
            raise(errc::queue_full, std::to_string(state_.derived) +
                                        " derived tasks are unfinished, which is max_derived; "
                                        "raise it, or derive the rest from the last of them");
        }
        start_soon(schedule_.derive(parent, std::move(key), std::move(task)));
    }

    void seal(epoch_mode mode, job_ptr final_action, job_ptr trigger) {
        state_.close_epoch(mode, std::move(final_action), std::move(trigger));
        pump();
    }

    future<void> ready(std::optional<key_type> key) {
        if (key) (void)state_.keys.find(*key);  // refuses a NaN
        return wait(awaited_state::room, key ? std::addressof(*key) : nullptr);
    }
    future<void> drain() { return wait(awaited_state::drain, nullptr); }

    /// Settles when an epoch has finished, the runner has stopped, or its executor is gone.
    future<void> epoch_room() { return wait(awaited_state::epoch_room, nullptr); }

    void close() {
        state_.close();
        schedule_.release_waiters();
        pump();
    }

    /// No more tasks start, even if the executor has work queued ahead of cancel(). Any thread.
    void request_cancel() noexcept { is_cancelling_.store(true, std::memory_order_relaxed); }

    void cancel() {
        request_cancel();
        close();
    }

    [[nodiscard]] typename Types::status status() {
        auto now = state_.status();
        now.gate = gate_for(state_, nullptr);
        if constexpr (Types::has_timers) now.timers = schedule_.timers().status();
        return now;
    }

    /// Runs the user's code while the loop takes no step.
    void run_while_paused(std::invocable auto work) {
        const task_scope work_may_not_wait;
        const bool nested = std::exchange(state_.is_in_loop, true);
        const auto done = result<void>::of(work);
        state_.is_in_loop = nested;
        pump();
        done.value();
    }

    void start_action(job& action) noexcept { start(state_.join_oldest(action)); }

    /// A job that had to wait has ended.
    void on_ended(job& ended) noexcept {
        const bool nested = std::exchange(state_.is_in_loop, true);
        finish(ended);
        state_.is_in_loop = nested;
        pump();
    }

    [[gnu::always_inline]] void pump() noexcept {
        if (state_.is_in_loop) {
            was_pumped_ = true;
        } else if (has_work() || has_upkeep()) {
            take_steps();
        }
    }

    /// Posts a task that calls pump(). A closed executor drops the task, which is how the runner
    /// learns of the close.
    void post_pump() noexcept {
        if (std::exchange(is_pump_posted_, true)) return;
        post(executor_, make_owner_task(*this, [](runner_core& core) {
                 core.is_pump_posted_ = false;
                 core.pump();
             }));
    }

private:
    [[nodiscard]] bool has_work() const noexcept {
        return schedule_.has_next() || state_.epochs.is_due();
    }

    [[nodiscard, gnu::always_inline]] bool is_stopping() const noexcept {
        return is_cancelling_.load(std::memory_order_relaxed) || state_.promises.abandoned();
    }

    [[nodiscard, gnu::always_inline]] bool has_upkeep() const noexcept {
        return state_.unanswered != 0 || state_.has_new_failure || is_stopping();
    }

    [[gnu::noinline]] void take_steps() noexcept {
        const task_scope tasks_may_not_wait;
        state_.is_in_loop = true;
        for (unsigned steps = 0; take_step(steps < max_run);) ++steps;
        state_.is_in_loop = false;
    }

    /// Takes the most urgent step. Returns false if there is none, or if the next step would start
    /// work and `may_start` is false.
    bool take_step(bool may_start) noexcept {
        while (state_.has_new_failure || (is_stopping() && cancel_everything())) [[unlikely]] {
            schedule_.set_aside_failed_work();
        }
        // Admit waiting tasks before starting any task. Otherwise what the started task submits
        // would be refused, because the free slots are kept for the waiting tasks.
        if (schedule_.discard_one() || schedule_.admit_waiting()) return true;
        if (!has_work()) return schedule_.answer_one();
        if (!may_start) {
            post_pump();
        } else if (job* next = state_.epochs.is_due() ? step_epoch() : schedule_.take_next()) {
            start(*next);
        }
        return may_start;
    }

    /// Returns a job that has to run before the epoch's action, if there is one.
    job* step_epoch() noexcept {
        auto& timers = schedule_.timers();
        if (!timers.let_action_run()) return timers.take_next_before_action();
        state_.epochs.step();
        return nullptr;
    }

    /// The runner is cancelled, or its executor has closed. Returns whether that fails any epoch.
    [[gnu::noinline]] bool cancel_everything() noexcept {
        if (state_.epochs.has_failed(state_.epochs.oldest())) return false;
        if (state_.promises.abandoned()) {
            state_.cancel(stock_failure<errc::executor_closed>());
        } else if (schedule_.has_unstarted_work()) {
            state_.cancel(stock_failure<errc::cancelled>());
        }
        return state_.has_new_failure;
    }

    /// `holder` is null if the new task waits for its key.
    [[gnu::always_inline]] void start_soon(job* holder) noexcept {
        if (holder == nullptr) return pump();
        if (state_.is_in_loop || is_pump_posted_ || is_stopping()) {
            state_.runnable.push(holder);
            return pump();
        }
        // The loop is at rest, so nothing is ahead of this task. If the task waits and has not
        // called the runner, nothing comes after it either.
        const task_scope tasks_may_not_wait;
        state_.is_in_loop = true;
        was_pumped_ = false;
        const bool has_ended = start(*holder);
        state_.is_in_loop = false;
        if (has_ended || was_pumped_ || is_stopping()) pump();
    }

    /// Returns whether the job has ended.
    [[gnu::always_inline]] bool start(job& started) noexcept {
        ++state_.running;
        if (!started.start()) return false;
        finish_at_once(started);
        return true;
    }

    [[gnu::noinline]] void finish_at_once(job& ended) noexcept { finish(ended); }

    [[gnu::always_inline]] void finish(job& ended) noexcept {
        auto& during = *ended.epoch;
        --state_.running;
        if (ended.own_key != nullptr) schedule_.release(ended);
        const auto [failure, was_delivered] = ended.finish();
        --during.outstanding;
        if (!failure) [[likely]] {
            return;
        }
        if constexpr (policy::on_failure == failure_mode::stop) {
            state_.fail_from(during, failure, was_delivered);
        } else if (!was_delivered) {
            report_unread(failure);
        }
    }

    future<void> wait(awaited_state what, key_type* key) {
        future<void> settled = schedule_.waiters().add(what, key);
        pump();
        // If the executor is closed, it drops the posted task, and that fails the future.
        if (!settled.is_ready()) post_pump();
        return settled;
    }

    const executor_type executor_;
    const owner_of_t<executor_type> owner_ = owner_of(executor_);
    runner_state<Types> state_;
    task_schedule<Types> schedule_{state_};
    bool is_pump_posted_ = false;
    bool was_pumped_ = false;                 // while the loop was running
    std::atomic<bool> is_cancelling_{false};  // publishes nothing else
};

}  // namespace tidegate::detail
