// What a job does by the clock, beside its work: it reports its status, says when it is stuck, ends
// a call that has blocked for too long, and looks for signals.
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/flow/detail/engine/job_monitor.hpp>
#include <tidegate/flow/detail/engine/signal_watch.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor. Its timers do not keep it alive.
template <class = on_use>
class job_watch : public std::enable_shared_from_this<job_watch<>> {
public:
    explicit job_watch(const std::shared_ptr<running_job<>>& job) : monitor(job), job_(job) {}

    void start() {
        if (options().close_on_signal) signals_.emplace();
        if (signals_) look_for_signals();
        if (options().on_status)
            set(status_timer_, options().status_every, &job_watch::report_status);
    }

    /// Fails the job if a call has blocked for too long. First called once the parts exist.
    void watch_calls() {
        duration shortest = duration::max();
        for (const auto& stage : job_->network->stages) {
            for (const auto& each : stage.subtasks) {
                shortest = std::min(shortest, each->timeout());
                each->fail_if_blocked();
            }
        }
        if (shortest == duration::max()) return;
        set(call_timer_, std::max<duration>(shortest / 4, poll_every), &job_watch::watch_calls);
    }

    /// Reports `what` as overdue after `overdue_after`, and again whenever the wait has doubled.
    /// Something that `may_take_long` is overdue only while the job gets nothing done.
    void expect(std::string what, bool may_take_long = false) {
        expected_ = std::move(what);
        expected_since_ = now();
        steps_ = may_take_long ? std::optional(job_->control.steps.load()) : std::nullopt;
        set(overdue_timer_, options().overdue_after, &job_watch::report_overdue);
    }

    /// The job has been doing `task` since now, as in "sink "a" has been committing".
    void begin_task(const std::string& task) {
        monitor.progress.change([&](job_progress& progress) {
            progress.task = task;
            progress.task_began = now();
        });
    }

    /// Ends the task of `begin_task`, and the wait of `expect`.
    void end_task() {
        overdue_timer_.cancel();
        expected_.clear();
        monitor.progress.change([](job_progress& progress) {
            progress.task.clear();
            progress.is_retrying = false;
        });
    }

    /// Gives `on_status` the last status.
    void stop() {
        for (const timer* each : {&signal_timer_, &status_timer_, &call_timer_, &overdue_timer_}) {
            each->cancel();
        }
        is_stopped_ = true;
        guarded([&] {
            if (options().on_status) options().on_status(monitor.status());
        });
        signals_.reset();
    }

    job_monitor<> monitor;

private:
    static constexpr duration poll_every = std::chrono::milliseconds(20);

    [[nodiscard]] const job_options& options() const noexcept { return job_->control.options; }
    [[nodiscard]] time_point now() const noexcept { return job_->home().now(); }

    void guarded(std::invocable auto work) {
        const auto ended = result<void>::of(work);
        if (!ended) job_->control.fail(ended.failure());
    }

    void set(timer& which, duration delay, void (job_watch::*call)()) {
        which.cancel();
        if (delay == duration::max()) return;
        which = job_->home().execute_at(deadline_after(now(), delay),
                                        [weak = this->weak_from_this(), call] {
                                            const auto self = weak.lock();
                                            if (self && !self->is_stopped_)
                                                self->guarded([&] { (*self.*call)(); });
                                        });
    }

    void look_for_signals() {
        if (signal_watch<>::has_signal()) return job_->control.close(options().close_timeout);
        set(signal_timer_, poll_every, &job_watch::look_for_signals);
    }

    void report_status() {
        set(status_timer_, options().status_every, &job_watch::report_status);
        options().on_status(monitor.status());
    }

    void report_overdue() {
        if (expected_.empty()) return;  // the timer was on its way already
        if (steps_ && std::exchange(*steps_, job_->control.steps) != *steps_) {
            return set(overdue_timer_, options().overdue_after, &job_watch::report_overdue);
        }
        const duration waited = now() - expected_since_;
        set(overdue_timer_, waited, &job_watch::report_overdue);
        std::string text = expected_ + " is overdue after " + time_in_words(waited) + ": " +
                           monitor.status().waiting_for;
        if (const std::exception_ptr cause = job_->control.first_failure()) {
            text += ". It is ending with: " + std::string(without_prefix(describe(cause)));
        }
        if (options().on_overdue) return options().on_overdue(text);
        report_notice(errc::timed_out, text);
    }

    const std::shared_ptr<running_job<>> job_;
    std::optional<signal_watch<>> signals_;
    timer signal_timer_;
    timer status_timer_;
    timer call_timer_;
    timer overdue_timer_;
    bool is_stopped_ = false;

    std::string expected_;
    time_point expected_since_{};
    std::optional<std::uint64_t> steps_;  // at the last look
};

}  // namespace tidegate::detail
