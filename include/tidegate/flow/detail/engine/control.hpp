// What all the parts of a running job share with its coordinator: the barrier under way, the first
// failure, and the alarm that wakes the coordinator. Any thread may use it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/unread_failure.hpp>
#include <tidegate/flow/detail/engine/routing.hpp>
#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/saved/state_layout.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

/// A part that sleeps while it has nothing to do.
class sleeper {
public:
    virtual ~sleeper() = default;
    /// Any thread. The part looks for work soon.
    virtual void wake() = 0;
};

/// What one part has saved at a barrier.
struct part_snapshot {
    std::size_t subtask = 0;  // whose entries in the manifest take these bytes
    std::string queued{};
    std::vector<stored_run> runs{};
    std::vector<event_time> watermarks{};

    std::size_t stage = no_index;
    std::int64_t keys_added = 0;  // in this run
    std::int64_t timers_added = 0;

    std::size_t sink = no_index;
    std::string output{};
    std::uint64_t rows = 0;
    event_time sink_watermark = start_of_time;

    std::uint64_t steps = 0;        // of work, since the part started
    std::uint64_t next_number = 0;  // above every rank and order that the part has given
    bool reached_cut = false;
};

template <class = on_use>
class job_control {
public:
    job_control(flow_plan flow, job_environment given, job_options chosen)
        : plan(std::move(flow)),
          environment(std::move(given)),
          options(std::move(chosen)),
          owners(options.subtasks, options.key_groups) {}

    // Failures.

    /// The first failure stops the job. A later one goes to the hook for unread failures, unless it
    /// follows from the stop or repeats a cause.
    void fail(const std::exception_ptr& failure) noexcept {
        if (note_later_cause(failure) && !follows_from_stop(failure)) report_unread(failure);
        stop();
    }

    /// For a caller that may hold a lock. The coordinator runs the users' stop callbacks.
    void fail_without_callbacks(const std::exception_ptr& failure) noexcept {
        note_later_cause(failure);
        notify();
    }

    void stop() noexcept {
        halt = UINT64_MAX;
        stop_.request_stop();
        stop_reading.request_stop();
        notify();
    }

    [[nodiscard]] bool is_stopped() const noexcept { return halt == UINT64_MAX; }
    [[nodiscard]] std::stop_token stop_token() const noexcept { return stop_.get_token(); }

    [[nodiscard]] std::exception_ptr first_failure() {
        const std::lock_guard lock(mutex_);
        return first_failure_;
    }

    // Closing.

    struct close_times {
        time_point hurry = time_point::max();  // the work that is left is saved, and not done
        time_point deadline = time_point::max();

        bool operator==(const close_times&) const = default;
    };

    void close(duration timeout) noexcept {
        const time_point now = environment.home.now();
        std::unique_lock lock(mutex_);
        if (timeout != duration::max()) {
            closing_.hurry = std::min(closing_.hurry, deadline_after(now, timeout / 2));
            closing_.deadline = std::min(closing_.deadline, deadline_after(now, timeout));
        }
        lock.unlock();
        stop_reading.request_stop();
        notify();
    }

    [[nodiscard]] close_times closing() {
        const std::lock_guard lock(mutex_);
        return closing_;
    }

    // The coordinator's alarm.

    /// The token is stopped by the next `notify`.
    std::stop_token set_alarm() {
        std::stop_source fresh;
        const std::lock_guard lock(mutex_);
        alarm_ = std::move(fresh);
        return alarm_.get_token();
    }

    void notify() noexcept {
        std::unique_lock lock(mutex_);
        std::stop_source alarm = alarm_;
        lock.unlock();
        alarm.request_stop();
    }

    /// A job that has done no step since its last checkpoint takes no other.
    void count_steps(std::uint64_t count) noexcept {
        steps += count;
        if (count != 0 && awaits_steps && awaits_steps.exchange(false)) notify();
    }

    void add_output(std::size_t bytes) noexcept {
        const std::size_t before = pending_output.fetch_add(bytes);
        if (before < options.max_pending_output && is_output_full()) notify();
    }

    [[nodiscard]] bool is_output_full() const noexcept {
        return pending_output.load(std::memory_order_relaxed) >= options.max_pending_output;
    }

    // Barriers.

    /// From now on, each part saves what it has queued and does not work its way to the cut.
    void overtake(checkpoint_id id) {
        for (checkpoint_id seen = halt; seen < id;) {
            if (halt.compare_exchange_weak(seen, id)) return wake_all(parts);
        }
    }

    void report(part_snapshot saved) {
        std::unique_lock lock(mutex_);
        snapshots_.push_back(std::move(saved));
        if (snapshots_.size() < parts.size()) return;
        lock.unlock();
        notify();
    }

    [[nodiscard]] bool has_all_snapshots() {
        const std::lock_guard lock(mutex_);
        return snapshots_.size() == parts.size();
    }

    std::vector<part_snapshot> take_snapshots() {
        const std::lock_guard lock(mutex_);
        return std::exchange(snapshots_, {});
    }

    static void wake_all(const std::vector<sleeper*>& sleepers) {
        for (sleeper* each : sleepers) each->wake();
    }

    flow_plan plan;
    const job_environment environment;
    const job_options options;
    const group_owners<> owners;
    std::stop_source stop_reading;

    /// The subtasks, collectors and sinks, and what keeps them alive. Set before the job starts.
    std::vector<sleeper*> parts;
    std::weak_ptr<void> owner;

    /// The newest barrier. Storing it publishes the two members after it.
    std::atomic<checkpoint_id> barrier = 0;
    /// For each connected piece of the flow, the stamp up to which an aligned barrier lets it work.
    std::vector<stamp> cuts;
    /// Before this time, a long run of timers does not make the barrier overtake.
    time_point patient_until{};

    /// The newest barrier that overtakes, or the highest number once the job has stopped.
    std::atomic<checkpoint_id> halt = 0;
    /// The newest barrier whose snapshot the back ends have begun. A subtask that has passed a
    /// newer barrier must not write to its back end, which other stages share.
    std::atomic<checkpoint_id> frozen = 0;

    std::atomic<std::uint64_t> steps = 0;
    std::atomic<bool> awaits_steps = false;
    std::atomic<std::size_t> pending_output = 0;

private:
    static constexpr std::size_t max_causes = 64;

    static bool follows_from_stop(const std::exception_ptr& failure) noexcept {
        return is_cancellation(failure) || error_code_of(failure) == errc::executor_closed;
    }

    /// What tells a failure from its repeats. One full disk or lost server is met in many wordings,
    /// so failures that have a code are known by that.
    static std::string cause_of(const std::exception_ptr& failure) {
        if (const std::error_code code = error_code_of(failure)) return code.message();
        try {
            std::rethrow_exception(failure);
        } catch (const stage_error& in_stage) {
            return describe(in_stage.nested_ptr());
        } catch (...) {
            return describe(failure);
        }
    }

    /// Returns whether the failure is not the first, and has a cause of its own.
    bool note_later_cause(const std::exception_ptr& failure) {
        const std::lock_guard lock(mutex_);
        const bool is_first = halt.exchange(UINT64_MAX) != UINT64_MAX;
        if (is_first) first_failure_ = failure;
        return remember(failure) && !is_first;
    }

    bool remember(const std::exception_ptr& failure) {
        std::string cause = cause_of(failure);
        if (causes_.size() == max_causes) return false;
        if (std::find(causes_.begin(), causes_.end(), cause) != causes_.end()) return false;
        causes_.push_back(std::move(cause));
        return true;
    }

    std::stop_source stop_;
    std::mutex mutex_;  // guards the rest
    std::stop_source alarm_;
    close_times closing_;
    std::exception_ptr first_failure_;
    std::vector<std::string> causes_;
    std::vector<part_snapshot> snapshots_;
};

}  // namespace tidegate::detail
