// One process of a job: it runs a task for each partition that the group gives it. The group only
// shares the work out. What keeps a task's two owners apart is its checkpoint store and its
// producer.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/group_member.hpp>
#include <tidegate/adapters/kafka/detail/task_run.hpp>
#include <tidegate/adapters/kafka/job_status.hpp>
#include <tidegate/core/detail/back_off.hpp>
#include <tidegate/flow/detail/engine/signal_watch.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/sleep.hpp>

namespace tidegate::detail::kafka {

/// How any thread ends a job, even one that has not started.
struct job_stop {
    // Mutable, as `request_stop` is const in libstdc++ alone.
    mutable std::stop_source close;
    mutable std::stop_source cancel;
};

/// Used only on the job's `home` executor.
template <class Use = on_use>
class job_core : public std::enable_shared_from_this<job_core<Use>> {
public:
    job_core(kafka_job_options options, job_setup<Use> setup, job_stop stop)
        : options_(std::move(options)), setup_(std::move(setup)), stop_(std::move(stop)) {}

    static lazy<void> run(std::shared_ptr<job_core> self) {
        std::optional<signal_watch<>> signals;
        if (self->setup_.options.close_on_signal) signals.emplace();
        future<result<void>> prepared = settled(self->prepare());
        while (!prepared.is_ready()) {
            co_await sleep_for(self->home(), std::chrono::milliseconds(5));
            self->heed_signal();
        }
        const result<void> outcome = co_await std::move(prepared);
        if (outcome || !self->is_closed()) outcome.value();
        if (!self->is_closed()) self->join();
        const auto ring = [bell = self->bell_] { bell ? bell->ring() : void(); };
        const std::stop_callback on_close(self->stop_.close.get_token(), ring);
        while (self->member_ && !(self->member_->has_left() && self->tasks_.empty())) {
            co_await sleep_for(self->home(), std::chrono::milliseconds(50));
            self->heed_signal();
            self->turn();
        }
        self->member_.reset();
        self->setup_.link.reset();
        if (self->failure_) rethrow(self->failure_);
        if (self->stop_.cancel.stop_requested()) rethrow(stock_failure<errc::cancelled>());
    }

    [[nodiscard]] const mailbox_executor& home() const noexcept { return setup_.environment.home; }

    [[nodiscard]] std::vector<kafka_task_status> status() const {
        std::vector<kafka_task_status> all;
        all.reserve(tasks_.size());
        for (const auto& [partition, task] : tasks_) {
            kafka_task_status& added = all.emplace_back();
            added.partition = partition;
            added.is_leaving = !task.is_wanted;
            added.failure = task.failure;
            if (!task.running) continue;
            added.lag = task.running->ends().lag();
            added.flow = task.running->flow().status();
        }
        return all;
    }

private:
    struct task_slot {
        std::unique_ptr<task_run<Use>> running;
        bool is_wanted = true;
        std::optional<time_point> close_by;  // of this run
        bool is_cancelled = false;           // in this run
        time_point start_at{};

        // Since the last checkpoint.
        std::string failure;
        std::optional<time_point> failing_since;
        std::optional<back_off> pauses;
    };

    [[nodiscard]] bool is_closed() const noexcept { return stop_.close.stop_requested(); }

    void heed_signal() const {
        if (setup_.options.close_on_signal && signal_watch<>::has_signal())
            stop_.close.request_stop();
    }

    /// Builds one task that never runs, to learn the topics and to refuse a mistake before joining.
    future<void> prepare() {
        task_plan<Use> plan = task_run<Use>(setup_, 0).plan();
        plan.flow.reset();
        lead_topic_ = plan.inputs.front();
        return async(setup_.environment.io, [self = this->shared_from_this(), plan] {
            self->setup_.find_partitions(plan, self->stop_.close.get_token());
        });
    }

    /// The member fetches nothing. It subscribes to one topic, since a group would give the same
    /// partition of two topics to different members.
    void join() {
        bell_ = std::make_shared<doorbell<>>(home(), [weak = this->weak_from_this()] {
            if (const auto self = weak.lock()) self->turn();
        });
        member_ = std::make_unique<group_member<>>(
            setup_.link->chosen, std::vector{lead_topic_},
            properties{{"partition.assignment.strategy", "cooperative-sticky"}}, *bell_);
    }

    void turn() {
        if (!member_) return;
        try {
            member_->poll();
            if (!is_closed()) setup_.link->check_topics();
            follow_group();
            if (is_idle()) stop_.close.request_stop();
        } catch (...) {
            fail(std::current_exception());
        }
        for (auto& [partition, task] : tasks_) tend(partition, task);
        std::erase_if(tasks_, [](const auto& each) {
            return !each.second.is_wanted && !each.second.running;
        });
        if (is_closed() && has_stopped_all()) member_->leave();
    }

    void fail(const std::exception_ptr& cause) {
        keep_first(failure_, cause);
        stop_.close.request_stop();
    }

    void follow_group() {
        while (const group_change* change = member_->change()) {
            last_change_ = home().now();
            bool is_ready = true;
            for (const topic_partition& each : change->partitions) {
                is_ready = apply(change->what, each.number) && is_ready;
            }
            if (!is_ready) return;
            member_->answer({});
        }
    }

    /// Returns whether the group may go on.
    bool apply(group_change::kind what, std::int32_t partition) {
        if (what == group_change::kind::assigned) {
            // A partition that was added gets no task. The link will end the job with the reason.
            if (partition < setup_.partitions) tasks_[partition].is_wanted = true;
            return true;
        }
        const auto found = tasks_.find(partition);
        if (found == tasks_.end()) return true;
        task_slot& task = found->second;
        task.is_wanted = false;
        if (what == group_change::kind::lost) cancel(task);
        return !task.running || task.is_cancelled;
    }

    /// Starts, closes or cancels the task, whichever is due.
    void tend(std::int32_t partition, task_slot& task) {
        task.is_wanted = task.is_wanted && !is_closed();
        if (!task.running) {
            if (task.is_wanted && home().now() >= task.start_at) start(partition, task);
            return;
        }
        if (stop_.cancel.stop_requested()) cancel(task);
        if (!task.is_wanted && !task.close_by) {
            // The flow's own timeout comes first. `close_by` is for a flow that outlasts that.
            task.close_by =
                deadline_after(home().now() + std::chrono::seconds(2), options_.drain_timeout);
            task.running->flow().close(options_.drain_timeout);
        }
        if (task.close_by && home().now() >= *task.close_by && !task.is_cancelled) {
            const std::exception_ptr late = make_failure(
                errc::timed_out, title(partition) + " has outlasted drain_timeout, and is " +
                                     "cancelled. Its next run goes on from its last checkpoint");
            is_closed() ? fail(late) : report_unread(late, /*is_notice=*/true);
            cancel(task);
        }
    }

    static void cancel(task_slot& task) {
        if (task.running && !std::exchange(task.is_cancelled, true)) task.running->flow().cancel();
    }

    void start(std::int32_t partition, task_slot& task) {
        try {
            auto made = std::make_unique<task_run<Use>>(setup_, partition);
            future<job_summary> ended =
                made->start(setup_, [this, partition, alive = this->weak_from_this()] {
                    if (const auto self = alive.lock()) note_checkpoint(tasks_.at(partition));
                });
            task.running = std::move(made);
            (void)settled(std::move(ended))
                .then(home(), [self = this->shared_from_this(),
                               partition](const result<job_summary>& outcome) {
                    self->on_end(partition, outcome.failure());
                });
        } catch (...) {
            fail(std::current_exception());
        }
    }

    static void note_checkpoint(task_slot& task) noexcept {
        task.failure.clear();
        task.failing_since.reset();
        task.pauses.reset();
    }

    void on_end(std::int32_t partition, const std::exception_ptr& failure) {
        task_slot& task = tasks_.at(partition);
        task.running.reset();
        task.close_by.reset();
        bell_->ring();
        if (std::exchange(task.is_cancelled, false) || !failure) return;
        const bool is_fenced = error_code_of(failure) == errc::fenced;
        if (!task.is_wanted && is_fenced) return;
        if (!task.failing_since) task.failing_since = home().now();
        const bool is_patient =
            home().now() - *task.failing_since < setup_.options.retry_checkpoints_for;
        if (is_closed() || !is_patient || !(is_fenced || may_pass(failure))) return fail(failure);

        // A process that has lost the partition, and has not heard yet, may have taken it over.
        using namespace std::chrono_literals;
        if (!task.pauses) task.pauses.emplace(back_off::options{500ms, 10s});
        task.start_at = home().now() + task.pauses->next();
        task.failure = describe(failure);
        if (is_fenced) return;
        report_notice(errc::io_error, title(partition) + " will be started again: " +
                                          std::string(without_prefix(task.failure)));
    }

    /// Whether it is a failure of storage or of the network, and not of the user's code or data.
    static bool may_pass(const std::exception_ptr& failure) {
        try {
            rethrow(failure);
        } catch (const error& ours) {
            return ours.code() == errc::io_error || ours.code() == errc::timed_out;
        } catch (...) {
            return false;
        }
    }

    [[nodiscard]] std::string title(std::int32_t partition) const {
        return "task " + std::to_string(partition) + " of group \"" + options_.group + '"';
    }

    [[nodiscard]] bool has_stopped_all() const {
        return std::all_of(tasks_.begin(), tasks_.end(), [](const auto& each) {
            return !each.second.running || each.second.is_cancelled;
        });
    }

    [[nodiscard]] bool is_idle() const {
        if (!options_.stop_when_idle || !member_->is_steady || member_->change()) return false;
        const duration needed = std::max(*options_.stop_when_idle, duration(1));
        return home().now() - last_change_ >= needed &&
               std::all_of(tasks_.begin(), tasks_.end(), [&](const auto& each) {
                   return each.second.running && each.second.running->ends().idle_for() >= needed;
               });
    }

    const kafka_job_options options_;
    job_setup<Use> setup_;
    job_stop stop_;
    std::string lead_topic_;
    std::shared_ptr<doorbell<>> bell_;
    std::unique_ptr<group_member<>> member_;
    std::map<std::int32_t, task_slot> tasks_;
    time_point last_change_{};
    std::exception_ptr failure_;
};

}  // namespace tidegate::detail::kafka
