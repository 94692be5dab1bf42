// The state of a `keyed_runner`, and the one flat loop that advances it.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/intrusive_queue.hpp>
#include <tidegate/core/ref_counted.hpp>
#include <tidegate/future/promise.hpp>
#include <tidegate/order/epoch_queue.hpp>
#include <tidegate/order/key_lane.hpp>
#include <tidegate/order/key_table.hpp>
#include <tidegate/order/owner_task.hpp>
#include <tidegate/order/pledges.hpp>
#include <tidegate/order/runner_job.hpp>
#include <tidegate/order/runner_policy.hpp>

namespace tidegate::detail {

/// Calls from outside only change the books and then call pump(). User code runs from that loop
/// alone, when the books are in order, and a call made from user code leaves the rest to it.
///
/// The handle and each job with a pending future hold a reference. Everything but get_executor(),
/// request_cancel(), on_executor_closed() and the destructor belongs to the executor.
template <std::copy_constructible Key, runner_policy Policy>
class runner_core : public ref_counted<runner_core<Key, Policy>> {
    using job = runner_job<runner_core>;

    /// A caller of ready() or drain().
    struct waiter : pooled {
        pledges::receipt<void> receipt = nullptr;
        std::optional<Key> key;
        waiter* next = nullptr;
    };

    /// An epoch's trigger or action, as the queue calls it.
    struct action {
        void operator()() {
            job& started = *held.release();
            started.core->start_action(started);
        }

        job_ptr<runner_core> held;
    };

    struct no_tag {};
    struct key_state : key_lane<job> {
        // Callers of ready(key) who wait for this key alone. Rare, so it costs one pointer.
        std::unique_ptr<intrusive_queue<waiter>> waiters;
    };

    using epoch_line = epoch_queue<action, typename Policy::observer, no_tag>;
    using table = key_table<Key, key_state, typename Policy::template hash<Key>,
                            typename Policy::template key_equal<Key>>;

public:
    using key_type = Key;
    using executor_type = typename Policy::executor_type;
    using epoch = typename epoch_line::epoch;
    using lane = typename table::entry;
    using position = typename table::position;

    /// Steps taken in a row before other mail gets a turn.
    static constexpr unsigned max_run = 128;

    runner_core(executor_type place, runner_options options, typename Policy::observer observer)
        : executor_(std::move(place)), options_(options), epochs_(std::move(observer), no_tag{}) {}

    runner_core(const runner_core&) = delete;
    runner_core& operator=(const runner_core&) = delete;

    // Work is left only if the executor closed, and then every promise has been failed.
    ~runner_core() {
        epochs_.stop_at(epochs_.oldest());
        set_aside_failed_work();
        while (task_node* queued = discarded_.pop()) static_cast<job*>(queued)->discard();
        ready_waiters_.append(epoch_waiters_);
        ready_waiters_.append(drain_waiters_);
        while (const waiter* each = ready_waiters_.pop()) delete each;
    }

    [[nodiscard]] const executor_type& get_executor() const noexcept { return executor_; }
    [[nodiscard]] pledges& promises() noexcept { return promises_; }
    [[nodiscard]] bool on_owner() const { return owner_.running_in_this_thread(); }
    [[nodiscard]] const runner_options& options() const noexcept { return options_; }
    [[nodiscard]] epoch_line& epochs() noexcept { return epochs_; }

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

    [[nodiscard]] position find(const Key& key) const { return lanes_.find(key); }

    /// `target` is the key's lane, or null if it has no work.
    [[nodiscard]] admission gate(const lane* target) const noexcept {
        // What a trigger or an action submits joins its epoch, which the epoch gates wait for.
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
        if (in_flight_ >= options_.max_in_flight) return admission::max_in_flight;
        if (target != nullptr && target->depth() >= options_.max_per_key) {
            return admission::max_per_key;
        }
        return admission::open;
    }

    /// Why no more work is taken, or null.
    [[nodiscard]] std::exception_ptr refusal() {
        if (epochs_.has_failed()) return pumping_ ? epochs_.failure() : epochs_.read_failure();
        if (closed_) return make_failure(errc::closed, "this keyed_runner is closed to new work");
        return nullptr;
    }

    /// The gate is open, and `where` is fresh from find().
    void admit(position where, Key&& key, job_ptr<runner_core> task) {
        lane& target = lane_at(where, std::move(key));
        task->rank = {.record = ++submissions_};
        ++in_flight_;
        enqueue(*task.release(), target, epochs_.acting() ? epochs_.oldest() : epochs_.open());
    }

    void derive(const job& parent, Key&& key, job_ptr<runner_core> task) {
        enter();
        if (epochs_.has_failed(*parent.epoch)) std::rethrow_exception(epochs_.failure());
        if (derived_ >= options_.max_derived) {
            raise(errc::queue_full, std::to_string(derived_) +
                                        " derived tasks are unfinished, which is max_derived; "
                                        "raise it, or derive the rest from the last of them");
        }
        lane& target = lane_at(find(key), std::move(key));
        task->rank = {.record = parent.rank.record, .ancestors = parent.rank.ancestors + 1};
        ++derived_;
        enqueue(*task.release(), target, *parent.epoch);
    }

    void seal(epoch_mode mode, job_ptr<runner_core> final_action, job_ptr<runner_core> trigger) {
        std::optional<action> first;
        if (trigger) {
            trigger->rank = {.record = ++submissions_};
            first.emplace(action{std::move(trigger)});
        }
        final_action->rank = {.record = ++submissions_};
        epochs_.seal(mode, action{std::move(final_action)}, std::move(first));
        pump();
    }

    future<void> ready(std::optional<Key> key) { return wait_in(ready_waiters_, std::move(key)); }
    future<void> drain() { return wait_in(drain_waiters_, std::nullopt); }

    /// Settles when an epoch has finished, the runner has stopped, or its executor is gone.
    future<void> epoch_room() { return wait_in(epoch_waiters_, std::nullopt); }

    void close() {
        closed_ = true;
        lanes_.for_each([this](lane& each) { release_waiters(each); });
        pump();
    }

    /// Nothing more starts, even from mail that is ahead of the call to cancel(). Any thread.
    void request_cancel() noexcept { cancelling_.store(true, std::memory_order_relaxed); }

    void cancel() {
        request_cancel();
        close();
    }

    [[nodiscard]] runner_status<Key> status() const {
        runner_status<Key> now{};
        now.gate = gate(nullptr);
        now.in_flight = in_flight_;
        now.derived = derived_;
        now.keys = lanes_.size();
        now.epochs = epochs_.status();
        const lane* deepest = nullptr;
        const lane* oldest = nullptr;
        lanes_.for_each([&](const lane& each) {
            if (deepest == nullptr || each.depth() > deepest->depth()) deepest = &each;
            if (oldest == nullptr || each.holder_record() < oldest->holder_record()) oldest = &each;
        });
        if (deepest == nullptr) return now;
        now.deepest_key.emplace(deepest->key);
        now.deepest_backlog = deepest->depth();
        now.oldest_key.emplace(oldest->key);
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
    [[nodiscard]] bool has_work() const noexcept { return !runnable_.empty() || epochs_.is_due(); }

    [[nodiscard]] bool is_stopping() const noexcept {
        return cancelling_.load(std::memory_order_relaxed) || promises_.abandoned();
    }

    [[nodiscard]] bool has_chores() const noexcept {
        return waiters_ != 0 || !discarded_.empty() || is_stopping();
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
            stop_everything();
        }
        if (task_node* unwanted = discarded_.pop()) {
            static_cast<job*>(unwanted)->discard();
            return true;
        }
        if (has_work()) {
            if (!may_start) {
                come_back_later();
            } else if (epochs_.is_due()) {
                epochs_.step();
            } else {
                start(next_task());
            }
            return may_start;
        }
        return waiters_ != 0 && wake_a_waiter();
    }

    // Only a derived task can outrank one that was given its key a moment ago.
    job& next_task() noexcept {
        job& holder = *static_cast<job*>(runnable_.pop());
        return derived_ == 0 ? holder : holder.lane->first_to_start(holder);
    }

    lane& lane_at(position where, Key&& key) {
        return where.found != nullptr ? *where.found : lanes_.insert(std::move(key), where.hash);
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
            free_key(*ended.lane);
        }
        const auto [failure, was_delivered] = ended.finish();
        --during.outstanding;
        if (!failure) [[likely]] {
            return;
        }
        if constexpr (Policy::on_failure == failure_mode::stop) {
            fail_from(during, failure, was_delivered);
        } else if (!was_delivered) {
            report_unread(failure);
        }
    }

    void count_out(const job& task) noexcept {
        --(task.rank.ancestors == 0 ? in_flight_ : derived_);
    }

    void free_key(lane& held) noexcept {
        release_waiters(held);
        if (job* heir = held.pass_on()) {
            runnable_.push(heir);
        } else {
            lanes_.erase(held);
        }
    }

    /// Fails an epoch, and sets aside every task from there on that has not started.
    [[gnu::noinline]] void fail_from(epoch& first, const std::exception_ptr& cause,
                                     bool read) noexcept {
        const bool is_news = !epochs_.has_failed(first);
        epochs_.fail(first, cause, read);
        if (is_news) set_aside_failed_work();
    }

    void set_aside_failed_work() noexcept {
        lanes_.for_each([this](lane& each) {
            each.remove_waiting([this](job& waiting) { return set_aside_if_failed(waiting); });
            release_waiters(each);
        });
        for (task_queue holders = std::move(runnable_); task_node* node = holders.pop();) {
            job& holder = *static_cast<job*>(node);
            if (set_aside_if_failed(holder)) {
                free_key(*holder.lane);
            } else {
                runnable_.push(node);
            }
        }
    }

    bool set_aside_if_failed(job& task) noexcept {
        if (!epochs_.has_failed(*task.epoch)) return false;
        count_out(task);
        --task.epoch->outstanding;
        discarded_.push(&task);
        return true;
    }

    [[gnu::noinline]] void stop_everything() noexcept {
        if (epochs_.has_failed(epochs_.oldest())) return;
        if (promises_.abandoned()) {
            epochs_.cancel(stock_failure<errc::executor_closed>());
        } else if (has_unstarted_work()) {
            epochs_.cancel(stock_failure<errc::cancelled>());
        } else {
            return;
        }
        set_aside_failed_work();
    }

    [[nodiscard]] bool has_unstarted_work() const noexcept {
        const bool last_action_started = epochs_.pending() == 1 && !epochs_.oldest().action;
        return in_flight_ + derived_ > lanes_.size() || !runnable_.empty() ||
               (epochs_.pending() != 0 && !last_action_started);
    }

    future<void> wait_in(intrusive_queue<waiter>& line, std::optional<Key> key) {
        auto added = std::make_unique<waiter>();
        if (key) added->key.emplace(std::move(*key));
        future<void> settled = promises_.make(added->receipt);
        line.push(added.release());
        ++waiters_;
        pump();
        // If the executor is closed, this is dropped and fails the wait.
        if (!settled.is_ready()) come_back_later();
        return settled;
    }

    void release_waiters(lane& of) noexcept {
        if (of.waiters) ready_waiters_.append(*std::exchange(of.waiters, nullptr));
    }

    bool wake_a_waiter() noexcept {
        const bool stopped = closed_ || epochs_.has_failed();
        if (!ready_waiters_.empty() && (stopped || gate(nullptr) == admission::open)) {
            wake_or_park(*ready_waiters_.pop(), stopped);
        } else if (!epoch_waiters_.empty() &&
                   (stopped || epochs_.pending() < options_.max_pending_epochs)) {
            wake(*epoch_waiters_.pop(), nullptr);
        } else if (!drain_waiters_.empty() && running_ == 0) {
            wake(*drain_waiters_.pop(), epochs_.failure());
        } else {
            return false;
        }
        return true;
    }

    void wake_or_park(waiter& one, bool stopped) noexcept {
        const auto full = result<lane*>::of([&]() -> lane* {
            if (stopped) std::rethrow_exception(refusal());
            lane* own = one.key ? find(*one.key).found : nullptr;
            if (gate(own) == admission::open) return nullptr;
            if (!own->waiters) own->waiters = std::make_unique<intrusive_queue<waiter>>();
            return own;
        });
        if (full && full.value() != nullptr) return full.value()->waiters->push(&one);
        wake(one, full.failure());
    }

    void wake(waiter& one, const std::exception_ptr& failure) noexcept {
        --waiters_;
        auto caller = promises_.redeem(std::unique_ptr<waiter>(&one)->receipt);
        if (!caller) return;
        if (failure == epochs_.failure()) epochs_.read_failure();
        caller.set_result(failure ? result<void>(failure) : result<void>(std::in_place));
    }

    const executor_type executor_;
    const owner_of_t<executor_type> owner_ = owner_of(executor_);
    const runner_options options_;
    pledges promises_;  // before the jobs, which redeem theirs as they go
    epoch_line epochs_;
    table lanes_;
    task_queue runnable_;   // hold their key, and have not started
    task_queue discarded_;  // out of the books, and to be destroyed
    intrusive_queue<waiter> ready_waiters_;
    intrusive_queue<waiter> epoch_waiters_;
    intrusive_queue<waiter> drain_waiters_;
    std::size_t waiters_ = 0;  // in those three, or on a key
    std::uint64_t submissions_ = 0;
    std::size_t in_flight_ = 0;
    std::size_t derived_ = 0;
    std::size_t running_ = 0;  // tasks and actions
    bool pumping_ = false;
    bool pump_posted_ = false;
    bool closed_ = false;
    std::atomic<bool> cancelling_{false};  // publishes nothing else
};

}  // namespace tidegate::detail
