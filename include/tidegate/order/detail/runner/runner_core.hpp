// The one flat loop that advances a `keyed_runner`.
#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/detail/owner_task.hpp>
#include <tidegate/order/detail/runner/admission_rules.hpp>
#include <tidegate/order/detail/runner/job_references.hpp>
#include <tidegate/order/detail/runner/runner_state.hpp>
#include <tidegate/order/detail/runner/task_schedule.hpp>

namespace tidegate::detail {

/// A call from outside only changes the `runner_state` and then calls pump(), which runs the loop.
/// Tasks and actions start from that loop alone, when the state is consistent. A call that they
/// make finds the loop running, and leaves the next steps to the loop.
///
/// The `keyed_runner` and each job that waits hold a reference. Only the executor may use this
/// class, except for get_executor(), request_cancel(), on_executor_closed(), on_dropped(), the
/// promises and the destructor.
template <class Types>
class runner_core
    : public job_references<runner_core<Types>,
                            serial_traits<typename Types::policy::executor_type>::drops_serially> {
    using policy = typename Types::policy;
    using key_type = typename Types::key;
    using job = typename Types::job;
    using job_ptr = typename Types::job_ptr;

public:
    using executor_type = typename policy::executor_type;

    /// Steps taken in a row before the executor's other tasks get a turn.
    static constexpr unsigned max_run = 128;

    runner_core(executor_type place, runner_options options, typename policy::observer observer)
        : executor_(std::move(place)), schedule_(options, std::move(observer)) {}

    runner_core(const runner_core&) = delete;
    runner_core& operator=(const runner_core&) = delete;

    // Work is left only if the executor closed, and then every promise has been failed.
    ~runner_core() {
        if constexpr (Types::has_timers) {
            const bool has_other_cause = state().epochs.has_failed() || is_executor_closed() ||
                                         std::uncaught_exceptions() != 0;
            if (!has_other_cause) schedule_.timers().checkpoint().report_loss();
        }
        state().epochs.stop_at(state().epochs.oldest());  // which tells the observer nothing
        schedule_.set_aside_failed_work();
        while (schedule_.discard_one()) {
        }
    }

    [[nodiscard]] const executor_type& get_executor() const noexcept { return executor_; }
    [[nodiscard]] bool on_owner() const { return owner_.running_in_this_thread(); }
    [[nodiscard]] runner_state<Types>& state() noexcept { return schedule_.state(); }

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
        if (is_executor_closed()) [[unlikely]] {
            pump();
        }
    }

    /// A task for this core was dropped, so nothing can be delivered any more. Any thread.
    void on_executor_closed() noexcept {
        stop_reasons_.fetch_or(executor_closed, std::memory_order_relaxed);
        state().promises.abandon();
    }

    /// Takes over what is left of a job that was dropped. May free this object. Any thread.
    void on_dropped(job& dropped) noexcept {
        state().keys.keep_dropped(dropped);
        this->release_shared();
    }

    /// The gate is open, and no key has been added or erased since `where` was found.
    template <std::derived_from<job> Job>
    [[gnu::always_inline]] void admit(typename Types::position where, key_type&& key,
                                      owned_job<Job> task) {
        Job& admitted = *task;
        schedule_.admit(where, std::move(key), task) ? start_soon(admitted) : pump();
    }

    /// Admits the task now, or when its turn comes.
    future<void> admit_in_turn(key_type&& key, job_ptr task) {
        const auto where = state().keys.find(key);
        const admission gate = gate_for(state(), where.found);
        if (gate == admission::open && !has_its_share(state(), where.found)) {
            admit(where, std::move(key), std::move(task));
            return make_ready_future();
        }
        if (gate == admission::closed || gate == admission::failed) {
            return make_failed_future(state().refusal());
        }
        if (state().waiting >= state().options.max_waiting) {
            return make_failed_future(
                error(errc::queue_full,
                      std::to_string(state().waiting) +
                          " tasks wait for room in a keyed_runner, which is max_waiting; "
                          "wait for async_submit's future before submitting more"));
        }
        future<void> admitted = schedule_.add_waiting(std::move(key), where.found, std::move(task));
        pump();
        return admitted;
    }

    void derive(const job& parent, key_type&& key, job_ptr task) {
        // A context may outlive both the runner and its mailbox. No job may start then, since
        // another thread may be giving up the reserve of references.
        if constexpr (serial_traits<executor_type>::drops_serially) {
            if (on_owner() && !executor_.running_in_this_thread()) on_executor_closed();
        }
        enter();
        if (state().epochs.has_failed(*parent.epoch)) rethrow(state().epochs.failure());
        if (state().derived >= state().options.max_derived) {
            raise(errc::queue_full, std::to_string(state().derived) +
                                        " derived tasks are unfinished, which is max_derived; "
                                        "raise it, or derive the rest from the last of them");
        }
        job& derived = *task;
        schedule_.derive(parent, std::move(key), task) ? start_soon(derived) : pump();
    }

    void seal(epoch_mode mode, job_ptr final_action, job_ptr trigger) {
        state().close_epoch(mode, std::move(final_action), std::move(trigger));
        pump();
    }

    future<void> ready(std::optional<key_type> key) {
        if (key) (void)state().keys.find(*key);  // refuses a NaN
        return wait(awaited_state::room, key ? std::addressof(*key) : nullptr);
    }
    future<void> drain() { return wait(awaited_state::drain, nullptr); }

    /// Settles when an epoch has finished, the runner has stopped, or its executor is gone.
    future<void> epoch_room() { return wait(awaited_state::epoch_room, nullptr); }

    void close() {
        state().close();
        schedule_.release_waiters();
        pump();
    }

    /// No more tasks start, even if the executor has work queued ahead of cancel(). Any thread.
    void request_cancel() noexcept { stop_reasons_.fetch_or(cancelled, std::memory_order_relaxed); }

    void cancel() {
        request_cancel();
        close();
    }

    [[nodiscard]] typename Types::status status() {
        auto now = state().status();
        now.gate = gate_for(state(), nullptr);
        if constexpr (Types::has_timers) now.timers = schedule_.timers().status();
        return now;
    }

    /// Runs the user's code while the loop takes no step.
    void run_while_paused(std::invocable auto work) {
        const task_scope work_may_not_wait;
        const bool nested = std::exchange(state().is_in_loop, true);
        const auto done = result<void>::of(work);
        state().is_in_loop = nested;
        pump();
        done.value();
    }

    void start_action(job& action) noexcept { start(state().join_oldest(action)); }

    /// A job that had to wait has ended.
    [[gnu::always_inline]] void on_ended(std::derived_from<job> auto& ended) noexcept {
        const bool nested = std::exchange(state().is_in_loop, true);
        finish(ended);
        state().is_in_loop = nested;
        pump();
    }

    [[gnu::always_inline]] void pump() noexcept {
        if (state().is_in_loop) {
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
    // The bits of `stop_reasons_`.
    static constexpr unsigned cancelled = 1;
    static constexpr unsigned executor_closed = 2;

    [[nodiscard, gnu::always_inline]] bool has_work() noexcept {
        return schedule_.has_next() || state().epochs.is_due();
    }

    [[nodiscard, gnu::always_inline]] bool is_stopping() const noexcept {
        return stop_reasons_.load(std::memory_order_relaxed) != 0;
    }

    [[nodiscard, gnu::always_inline]] bool is_executor_closed() const noexcept {
        return (stop_reasons_.load(std::memory_order_relaxed) & executor_closed) != 0;
    }

    [[nodiscard, gnu::always_inline]] bool has_upkeep() noexcept {
        return state().unanswered != 0 || state().has_new_failure || is_stopping();
    }

    [[gnu::noinline]] void take_steps() noexcept {
        const task_scope tasks_may_not_wait;
        state().is_in_loop = true;
        for (unsigned steps = 0; take_step(steps < max_run);) ++steps;
        state().is_in_loop = false;
    }

    /// Takes the most urgent step. Returns false if there is none, or if the next step would start
    /// work and `may_start` is false.
    bool take_step(bool may_start) noexcept {
        while (state().has_new_failure || (is_stopping() && cancel_everything())) [[unlikely]] {
            schedule_.set_aside_failed_work();
        }
        // Admit waiting tasks before starting any task. Otherwise what the started task submits
        // would be refused, because the free slots are kept for the waiting tasks.
        if (schedule_.discard_one() || schedule_.admit_waiting()) return true;
        if (!has_work()) return schedule_.answer_one();
        if (!may_start) {
            post_pump();
        } else if (job* next = state().epochs.is_due() ? step_epoch() : schedule_.take_next()) {
            start(*next);
        }
        return may_start;
    }

    /// Returns a job that has to run before the epoch's action, if there is one.
    job* step_epoch() noexcept {
        auto& timers = schedule_.timers();
        if (!timers.let_action_run()) return timers.take_next_before_action();
        state().epochs.step();
        return nullptr;
    }

    /// The runner is cancelled, or its executor has closed. Returns whether that fails any epoch.
    [[gnu::noinline]] bool cancel_everything() noexcept {
        if (state().epochs.has_failed(state().epochs.oldest())) return false;
        if (is_executor_closed()) {
            // The thread that found it closed may not have got this far, and a discarded task's
            // future must not fail as cancelled.
            state().promises.abandon();
            state().cancel(stock_failure<errc::executor_closed>());
        } else if (schedule_.has_unstarted_work()) {
            state().cancel(stock_failure<errc::cancelled>());
        }
        return state().has_new_failure;
    }

    /// `holder` is a new task that holds its key.
    [[gnu::always_inline]] void start_soon(std::derived_from<job> auto& holder) noexcept {
        if (state().is_in_loop || is_pump_posted_ || is_stopping()) [[unlikely]] {
            return start_later(holder);
        }
        // The loop is at rest, so nothing is ahead of this task. If the task waits and has not
        // called the runner, nothing comes after it either.
        const task_scope tasks_may_not_wait;
        state().is_in_loop = true;
        was_pumped_ = false;
        const bool has_ended = start(holder);
        state().is_in_loop = false;
        if (has_ended || was_pumped_ || is_stopping()) pump();
    }

    [[gnu::noinline]] void start_later(job& holder) noexcept {
        state().runnable.push(&holder);
        pump();
    }

    /// Returns whether the job has ended.
    [[gnu::always_inline]] bool start(std::derived_from<job> auto& started) noexcept {
        ++state().running;
        if (!started.start()) return false;
        finish_at_once(started);
        return true;
    }

    [[gnu::noinline]] void finish_at_once(job& ended) noexcept { finish(ended); }

    [[gnu::always_inline]] void finish(std::derived_from<job> auto& ended) noexcept {
        auto& during = *ended.epoch;
        --state().running;
        schedule_.release(ended);
        job_ending how = ended.finish();
        --during.outstanding;
        if (how.failure) [[unlikely]] {
            on_failed(during, std::move(how.failure), how.was_delivered);
        }
    }

    [[gnu::noinline]] void on_failed(typename Types::epoch& during, std::exception_ptr failure,
                                     bool was_delivered) noexcept {
        if constexpr (policy::on_failure == failure_mode::stop) {
            state().fail_from(during, failure, was_delivered);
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
    task_schedule<Types> schedule_;
    bool is_pump_posted_ = false;
    bool was_pumped_ = false;                // while the loop was running
    std::atomic<unsigned> stop_reasons_{0};  // publishes nothing else
};

}  // namespace tidegate::detail
