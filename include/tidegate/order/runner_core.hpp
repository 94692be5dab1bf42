// The one flat loop that advances a `keyed_runner`.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/ref_counted.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/event_timers.hpp>
#include <tidegate/order/owner_task.hpp>
#include <tidegate/order/runner_books.hpp>
#include <tidegate/order/runner_failures.hpp>
#include <tidegate/order/runner_job.hpp>
#include <tidegate/order/runner_policy.hpp>
#include <tidegate/order/runner_timers.hpp>
#include <tidegate/order/runner_waiters.hpp>

namespace tidegate::detail {

/// Calls from outside only change the books and then call pump(). User code runs from that loop
/// alone, when the books are in order, and a call made from user code leaves the rest to it.
///
/// The handle and each job with a pending future hold a reference. Everything but get_executor(),
/// request_cancel(), on_executor_closed() and the destructor belongs to the executor.
template <std::copy_constructible Key, runner_policy Policy>
class runner_core : public ref_counted<runner_core<Key, Policy>>,
                    public runner_books<runner_core<Key, Policy>, Key, Policy> {
    using books = runner_books<runner_core, Key, Policy>;
    using job = runner_job<runner_core>;
    using timer_part =
        runner_timers<runner_core, Key, typename books::hash, typename books::key_equal>;
    friend timer_part;
    friend runner_failures<runner_core>;
    template <class, class>
    friend class timer_checkpoint;
    friend typename books::action;

    using books::closed_, books::epochs_, books::lanes_, books::options_, books::promises_;
    using books::derived_, books::in_flight_, books::pumping_, books::running_, books::submissions_;

    static constexpr bool has_timers = policy_with_event_timers<Policy>;

public:
    using key_type = Key;
    using executor_type = typename Policy::executor_type;
    using typename books::epoch, typename books::lane, typename books::position;

    /// Steps taken in a row before other mail gets a turn.
    static constexpr unsigned max_run = 128;

    runner_core(executor_type place, runner_options options, typename Policy::observer observer)
        : books(options, std::move(observer)), executor_(std::move(place)) {}

    runner_core(const runner_core&) = delete;
    runner_core& operator=(const runner_core&) = delete;

    // Work is left only if the executor closed, and then every promise has been failed.
    ~runner_core() { failures_.destroy_all(); }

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

    /// The gate is open, and `where` is fresh from find().
    void admit(position where, Key&& key, job_ptr<runner_core> task) {
        epoch& during = epochs_.acting() ? epochs_.oldest() : epochs_.open();
        lane& target = lane_at(where, std::move(key), during);
        task->rank = {.record = ++submissions_};
        ++in_flight_;
        enqueue(*task.release(), target, during);
    }

    void derive(const job& parent, Key&& key, job_ptr<runner_core> task) {
        enter();
        if (epochs_.has_failed(*parent.epoch)) std::rethrow_exception(epochs_.failure());
        if (derived_ >= options_.max_derived) {
            raise(errc::queue_full, std::to_string(derived_) +
                                        " derived tasks are unfinished, which is max_derived; "
                                        "raise it, or derive the rest from the last of them");
        }
        lane& target = lane_at(this->find(key), std::move(key), *parent.epoch);
        task->rank = {.record = parent.rank.record, .ancestors = parent.rank.ancestors + 1};
        ++derived_;
        enqueue(*task.release(), target, *parent.epoch);
    }

    void seal(epoch_mode mode, job_ptr<runner_core> final_action, job_ptr<runner_core> trigger) {
        this->close_epoch(mode, std::move(final_action), std::move(trigger));
        pump();
    }

    future<void> ready(std::optional<Key> key) {
        return wait(awaited_state::room, key ? std::addressof(*key) : nullptr);
    }
    future<void> drain() { return wait(awaited_state::drain, nullptr); }

    /// Settles when an epoch has finished, the runner has stopped, or its executor is gone.
    future<void> epoch_room() { return wait(awaited_state::epoch_room, nullptr); }

    void close() {
        closed_ = true;
        lanes_.for_each([this](lane& each) { waiters_.release(each.waiters); });
        pump();
    }

    void request_cancel() noexcept { failures_.request_cancel(); }

    void cancel() {
        request_cancel();
        close();
    }

    [[nodiscard]] auto status() const {
        auto now = books::status();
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
        if (!pumping_ && (has_work() || has_chores())) take_steps();
    }

    /// Posts a pump, which also finds out whether the executor is closed.
    void come_back_later() noexcept {
        if (std::exchange(pump_posted_, true)) return;
        post(executor_, make_owner_task(*this, [](runner_core& core) {
                 core.pump_posted_ = false;
                 core.pump();
             }));
    }

private:
    [[nodiscard]] bool has_work() const noexcept {
        if constexpr (has_timers) {
            if (timers_.can_feed()) return true;
        }
        return !runnable_.empty() || epochs_.is_due();
    }

    [[nodiscard, gnu::always_inline]] bool is_stopping() const noexcept {
        return failures_.is_cancelling() || promises_.abandoned();
    }

    [[nodiscard]] bool has_chores() const noexcept {
        return !waiters_.empty() || failures_.has_discarded() || is_stopping();
    }

    [[gnu::noinline]] void take_steps() noexcept {
        const task_scope tasks_may_not_wait;
        pumping_ = true;
        for (unsigned steps = 0; take_step(steps < max_run);) ++steps;
        pumping_ = false;
    }

    /// Does the most pressing thing. Returns false if there is nothing, or no time, left.
    bool take_step(bool may_start) noexcept {
        if (is_stopping()) [[unlikely]] {
            failures_.stop_everything();
        }
        if (failures_.has_discarded()) {
            failures_.destroy_one();
            return true;
        }
        if (has_work()) {
            if (!may_start) {
                come_back_later();
            } else if (epochs_.is_due()) {
                step_epoch();
            } else {
                start_next();
            }
            return may_start;
        }
        return !waiters_.empty() && waiters_.wake_one(*this);
    }

    void step_epoch() noexcept {
        if constexpr (has_timers) {
            if (timers_.take_turn()) return;
        }
        epochs_.step();
    }

    void start_next() noexcept {
        if constexpr (has_timers) {
            if (runnable_.empty()) return timers_.feed();
        }
        // Only a derived task can outrank one that was given its key a moment ago, and not a timer.
        job& holder = *static_cast<job*>(runnable_.pop());
        bool keeps_key = derived_ == 0;
        if constexpr (has_timers) keeps_key = keeps_key || holder.lane->firing != nullptr;
        start(keeps_key ? holder : holder.lane->first_to_start(holder));
    }

    lane& lane_at(position where, Key&& key, [[maybe_unused]] const epoch& during) {
        if (where.found != nullptr) return *where.found;
        if constexpr (has_timers) {
            return timers_.open_lane(std::move(key), where.hash, during);
        } else {
            return lanes_.insert(std::move(key), where.hash);
        }
    }

    /// Runs the user's code while the loop takes no step.
    void hold_still(std::invocable auto work) {
        const task_scope work_may_not_wait;
        const bool nested = std::exchange(pumping_, true);
        const auto done = result<void>::of(work);
        pumping_ = nested;
        pump();
        done.value();
    }

    void enqueue(job& task, lane& target, epoch& during) noexcept {
        task.lane = &target;
        task.epoch = &during;
        ++during.outstanding;
        if (target.join(task)) start_soon(task);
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
        if (ended.lane != nullptr) {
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
        lane& held = *holder.lane;
        if constexpr (has_timers) {
            if (timers_.hand_over(holder)) return;
        }
        waiters_.release(held.waiters);
        if (job* heir = held.pass_on()) {
            runnable_.push(heir);
        } else {
            lanes_.erase(held);
        }
    }

    [[nodiscard]] bool has_unstarted_work() const noexcept {
        const bool last_action_started = epochs_.pending() == 1 && !epochs_.oldest().action;
        std::size_t tasks = in_flight_ + derived_;
        if constexpr (has_timers) {
            if (timers_.has_due()) return true;
            tasks += timers_.borrowing();
        }
        return tasks > lanes_.size() || !runnable_.empty() ||
               (epochs_.pending() != 0 && !last_action_started);
    }

    future<void> wait(awaited_state what, Key* key) {
        future<void> settled = waiters_.add(what, key, promises_);
        pump();
        // If the executor is closed, this is dropped and fails the wait.
        if (!settled.is_ready()) come_back_later();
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
