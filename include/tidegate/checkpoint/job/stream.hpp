// The moving part of a job: source, channels, subtasks and sink, as its home sees them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job/channel_limit.hpp>
#include <tidegate/checkpoint/job/user_parts.hpp>
#include <tidegate/checkpoint/job_options.hpp>
#include <tidegate/future/sleep.hpp>

namespace tidegate::detail {

/// Throws the failure that the others follow from, if there is any.
template <payload T>
void throw_first_cause(const std::vector<result<T>>& outcomes) {
    std::exception_ptr cause;
    for (const result<T>& each : outcomes) {
        if (!each && (!cause || error_code_of(cause) == errc::peer_failed)) cause = each.failure();
    }
    if (cause) rethrow(cause);
}

/// Keeps records flowing by itself. One coroutine steers it, and waits in `until`.
class job_stream final : public job_listener, public std::enable_shared_from_this<job_stream> {
public:
    job_stream(user_parts& parts, const job_environment& environment, const job_options& options)
        : feed(std::move(parts.source), environment.reads.value_or(environment.io),
               {options.subtasks, options.key_groups}, options.subtasks),
          sink(feed, options.subtasks, parts.sort_by_key, environment.home.owner()),
          home_(environment.home),
          limit_(options.subtasks, options.channel_capacity, options.adaptive_channels,
                 options.checkpoint_every / 2),
          max_pending_output_(options.max_pending_output) {}

    // Subtasks are left only if the home has closed.
    ~job_stream() {
        request_stop();
        for (const auto& each : subtasks) (void)settled(each->shut_down());
    }

    void start(std::vector<channel_batch> replay) {
        send(std::move(replay));  // all of it, whatever the capacity: the source then waits longer
        carry_on();
    }

    void on_report(std::size_t subtask, subtask_report report, pending_snapshot saved) override {
        if (report.barrier) snapshots_.at(subtask) = std::move(saved);
        limit_.on_taken(subtask, report.taken, home_.now());
        if (!failure) guarded([&] { sink.receive(subtask, std::move(report)); });
    }

    /// The first cause stands: the others follow from it.
    void fail(const std::exception_ptr& cause) override {
        if (!failure) failure = cause;
        request_stop();
        alarm_.request_stop();
    }

    /// Ends reads and transfers, and keeps the subtasks from starting more. Any thread.
    void request_stop() const noexcept {
        std::stop_source(stop).request_stop();
        feed.stop();
    }

    /// Reads if there is room, and wakes the coroutine if its wait is over.
    void carry_on() {
        if (!reading && !subtasks.empty() && !feed.is_over() && !is_output_full() &&
            feed.longest_queue() < limit_.get()) {
            read();
        }
        if (awaited_ && awaited_()) alarm_.request_stop();
    }

    /// Waits for `condition` or the deadline, and throws if the job fails. The wait is a timer even
    /// with no deadline, so that closing the home ends it.
    lazy<void> until(std::function<bool()> condition, time_point deadline = time_point::max()) {
        if (!stop.stop_requested() && !condition()) co_await sleep(std::move(condition), deadline);
        if (stop.stop_requested()) rethrow(failure ? failure : stock_failure<errc::cancelled>());
    }

    /// Returns when it has come out of every subtask.
    lazy<void> pass_barrier(checkpoint_barrier barrier) {
        snapshots_.resize(subtasks.size());
        for (const auto& each : subtasks) each->send(barrier);
        const std::function<bool()> aligned = [this] { return sink.saved.has_value(); };
        co_await until(aligned, barrier.deadline());
        if (aligned()) co_return;
        for (const auto& each : subtasks) each->on_deadline(home_.now());
        co_await until(aligned);
    }

    /// Waits until what the subtasks saved at that barrier has been written.
    lazy<std::vector<subtask_snapshot>> collect_snapshots() {
        std::vector<pending_snapshot> pending = std::exchange(snapshots_, {});
        std::vector<future<saved_state>> states;
        std::vector<future<channel_state>> channels;
        for (pending_snapshot& each : pending) {
            states.push_back(std::move(each.state));
            channels.push_back(std::move(each.channel));
        }
        auto state = co_await when_all_settled(std::move(states));
        auto channel = co_await when_all_settled(std::move(channels));
        throw_first_cause(state);
        throw_first_cause(channel);
        std::vector<subtask_snapshot> saved;
        saved.reserve(pending.size());
        for (std::size_t index = 0; index < pending.size(); ++index) {
            saved.push_back({std::move(state[index]).value(), std::move(pending[index].timers),
                             std::move(channel[index]).value()});
        }
        co_return saved;
    }

    /// Returns when nothing of the stream runs any more.
    lazy<void> shut_down() {
        request_stop();
        std::vector<future<void>> stopped;
        for (const auto& each : std::exchange(subtasks, {})) stopped.push_back(each->shut_down());
        (void)co_await when_all_settled(std::move(stopped));
        for (pending_snapshot& each : snapshots_) {
            if (each.state.valid()) (void)co_await settled(std::move(each.state));
            if (each.channel.valid()) (void)co_await settled(std::move(each.channel));
        }
        const std::function<bool()> read_has_ended = [this] { return !reading; };
        while (reading) co_await sleep(read_has_ended, time_point::max());
        feed.release_source();
    }

    [[nodiscard]] bool is_output_full() const noexcept {
        return unsaved && sink.merge.output.size() >= max_pending_output_;
    }

    /// Whether nothing more will be read, and all that was has been merged.
    [[nodiscard]] bool is_drained() const {
        return feed.is_over() && sink.merge.merged() >= feed.progress().position;
    }

    [[nodiscard]] std::vector<std::size_t> barriers_due() const {
        std::vector<std::size_t> due;
        for (std::size_t subtask = 0; subtask < snapshots_.size(); ++subtask) {
            if (!snapshots_[subtask].state.valid()) due.push_back(subtask);
        }
        return due;
    }

    job_feed feed;
    job_sink sink;
    std::vector<std::shared_ptr<job_subtask>> subtasks;
    std::stop_source stop;
    std::exception_ptr failure;
    std::exception_ptr source_failure;  // waits until what came before it is committed
    bool unsaved = false;               // a checkpoint would cover more than the last one
    bool reading = false;

private:
    lazy<void> sleep(std::function<bool()> condition, time_point deadline) {
        awaited_ = std::move(condition);
        alarm_ = {};
        const result<void> woken =
            co_await settled(sleep_until(home_, deadline, alarm_.get_token()));
        awaited_ = nullptr;
        if (!woken && !is_cancellation(woken.failure())) rethrow(woken.failure());
    }

    void guarded(std::invocable auto work) {
        try {
            work();
            carry_on();
        } catch (...) {
            fail(std::current_exception());
        }
    }

    void read() {
        // With the home closed, the job's own future says so.
        const auto deliver = [home = home_, weak = weak_from_this()](result<source_read> outcome) {
            home.execute([weak, outcome = std::move(outcome)]() mutable {
                if (const auto self = weak.lock()) self->guarded([&] { self->on_read(outcome); });
            });
        };
        // At least half of the limit, so that full channels are not topped up a record at a time.
        const std::size_t room = limit_.get() - std::min(feed.longest_queue(), limit_.get() / 2);
        (void)feed.read(room).handle(inline_executor{}, deliver);
        reading = true;
    }

    void on_read(result<source_read>& outcome) {
        reading = false;
        if (feed.is_over()) return;
        if (!outcome) {
            source_failure = outcome.failure();
            return feed.stop();
        }
        source_read& got = outcome.value();
        unsaved = unsaved || !got.batches.empty() || got.progress.ended ||
                  got.position != feed.position();
        feed.accept(got);
        send(std::move(got.batches));
    }

    void send(std::vector<channel_batch> batches) {
        for (std::size_t subtask = 0; subtask < batches.size(); ++subtask) {
            feed.on_sent(subtask, batches[subtask].size);
            subtasks[subtask]->send(std::move(batches[subtask]));
        }
    }

    mailbox_executor home_;
    channel_limit limit_;
    std::size_t max_pending_output_;
    std::vector<pending_snapshot> snapshots_;  // by subtask
    std::function<bool()> awaited_;
    std::stop_source alarm_;
};

}  // namespace tidegate::detail
