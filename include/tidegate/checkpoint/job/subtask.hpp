// One subtask of a job: takes records from its channel into a runner, and saves at each barrier.
#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/job/channel_barrier.hpp>
#include <tidegate/checkpoint/job/saved_job.hpp>
#include <tidegate/checkpoint/job/subtask_link.hpp>
#include <tidegate/checkpoint/job/timer_origins.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/future/when_all.hpp>
#include <tidegate/order/keyed_runner.hpp>

namespace tidegate::detail {

struct subtask_policy : default_runner_policy {
    using executor_type = subtask_executor;

    struct observer : no_epoch_observer {
        void on_failed(epoch_id /*id*/, const std::exception_ptr& cause) const noexcept {
            link.fail(cause);
        }

        subtask_link link;
    };
};

/// Its keys are encoded, so the user's need no hash.
using subtask_runner = keyed_runner<std::string, with_event_timers<subtask_policy>>;

/// The calls that return at once and do their work on the strand are for the job's home. Whoever
/// makes one calls `shut_down` in the end, which keeps it alive until its tasks have settled.
class job_subtask : public std::enable_shared_from_this<job_subtask> {
public:
    explicit job_subtask(subtask_setup setup)
        : setup_(std::move(setup)),
          strand_(strand::on(
              setup_.workers,
              [link = setup_.link] { link.fail(stock_failure<errc::executor_closed>()); })),
          runner_(get_executor(),
                  {.max_in_flight = setup_.max_in_flight,
                   .max_per_key = setup_.max_per_key,
                   .max_pending_epochs = max_marks},
                  {{}, setup_.link}),
          barrier_(channel_, std::move(setup_.writer), get_executor(),
                   [this](const checkpoint_barrier& passed) { save_when_quiet(passed); }) {}

    virtual ~job_subtask() = default;

    [[nodiscard]] const subtask_executor& get_executor() const { return strand_->get_executor(); }

    void start(event_time watermark, std::vector<saved_timer> timers) {
        post([this, watermark, timers = std::move(timers)] {
            runner_.on_timer([this](subtask_runner::context& timer, event_time time) {
                return fire(timer, time, origins.on_fired(timer.key(), time));
            });
            runner_.restore_watermark(watermark);
            for (const saved_timer& each : timers) runner_.restore_timer(each.key, each.time);
        });
    }

    void send(channel_batch batch) {
        post([this, batch = std::move(batch)]() mutable {
            channel_.push(std::move(batch));
            pump_soon();
        });
    }

    void send(const checkpoint_barrier& barrier) {
        post([this, barrier] { barrier_.push(barrier); });
    }

    void on_deadline(time_point now) {
        post([this, now] { barrier_.on_deadline(now); });
    }

    void on_published(checkpoint_id id, checkpoint_id oldest_kept) {
        post([this, id, oldest_kept] { setup_.backend.completed(id, oldest_kept); }, true);
    }

    /// Settles when nothing of this subtask runs any more. Its failures have been reported.
    future<void> shut_down() {
        return async(get_executor(), [self = shared_from_this()]() -> lazy<void> {
            self->runner_.cancel();
            (void)co_await settled(self->runner_.drain());
            self->barrier_.cancel();
            future<channel_state> overtaken = self->barrier_.take_overtaken();
            if (overtaken.valid()) (void)co_await settled(std::move(overtaken));
        });
    }

    // For tasks.
    void emit(const job_result& result) {
        result.put(results_);
        report_soon();
    }
    timer_origins origins;

protected:
    virtual bool try_submit(subtask_runner& runner, const std::string& key,
                            const stream_element& record) = 0;
    virtual lazy<void> fire(subtask_runner::context& timer, event_time time,
                            result_origin origin) = 0;
    virtual future<saved_state> save_state(checkpoint_id id, const snapshot_location& where) = 0;

private:
    /// Unfinished watermarks and ends of batches.
    static constexpr std::size_t max_marks = 1024;
    /// Elements taken in a row before a barrier can be noticed.
    static constexpr int max_run = 64;

    void post(unique_function<void()> work, bool even_if_stopped = false) {
        get_executor().execute(
            [self = shared_from_this(), work = std::move(work), even_if_stopped]() mutable {
                if (!even_if_stopped && self->setup_.where.stop.stop_requested()) return;
                try {
                    work();
                } catch (...) {
                    self->setup_.link.fail(std::current_exception());
                }
            });
    }

    void pump_soon() {
        if (std::exchange(pump_is_coming_, true)) return;
        post([this] { pump(); });
    }

    void pump() {
        pump_is_coming_ = false;
        int count = 0;
        while (count < max_run && channel_.batches() != 0 && take_next()) ++count;
        if (count == max_run) pump_soon();
        strand_->charge(count);
        if (count != 0) report_soon();
    }

    /// If it cannot, something will call `pump` again.
    bool take_next() {
        const std::optional<stream_element> next = channel_.peek();
        if (next && !next->is_watermark) {
            if (!try_submit(runner_, key_.assign(next->key), *next)) return wait_for_room();
        } else if (marks_ == max_marks) {
            return false;
        } else if (next) {
            submit_watermark(next->position, tidegate::decode<event_time>(next->value));
        }
        ++taken_;
        if (next) {
            channel_.pop(*next);
        } else {
            end_batch();
        }
        return true;
    }

    bool wait_for_room() {
        if (std::exchange(pump_is_coming_, true)) return false;
        // If there will never be room, the runner's observer has told the job why.
        (void)runner_.ready(key_).handle(inline_executor{}, [this](const result<void>& room) {
            if (room) post([this] { pump(); });
        });
        return false;
    }

    void submit_watermark(stream_position position, event_time time) {
        ++marks_;
        origins.on_watermark_submitted(position, time);
        runner_.on_watermark(setup_.watermarks, time, [this, position] {
            origins.on_watermark_finished();
            finish_mark(position);
        });
    }

    void end_batch() {
        ++marks_;
        runner_.on_non_record(epoch_mode::parallel,
                              [this, end = channel_.pop_batch()] { finish_mark(end); });
        barrier_.on_batch_taken();
    }

    void finish_mark(stream_position position) {
        finished_ = position;
        if (marks_-- == max_marks) pump_soon();
        report_soon();
    }

    void save_when_quiet(const checkpoint_barrier& barrier) {
        runner_.on_non_record(epoch_mode::serial, [this, barrier] { save(barrier); });
    }

    void save(const checkpoint_barrier& barrier) {
        byte_writer timers;
        codec<event_time>::encode(runner_.watermark(), timers);
        runner_.for_each_timer([&](const std::string& key, event_time time) {
            timers.put_string(key);
            codec<event_time>::encode(time, timers);
        });
        pending_snapshot saved{save_state(barrier.id, setup_.where), std::move(timers).take(),
                               barrier_.take_overtaken()};
        setup_.link.report(take_report(barrier), std::move(saved));
    }

    void report_soon() {
        if (std::exchange(report_is_coming_, true)) return;
        get_executor().on_idle([self = shared_from_this()] {
            self->report_is_coming_ = false;
            const auto sent =
                result<void>::of([&] { self->setup_.link.report(self->take_report({}), {}); });
            if (!sent) self->setup_.link.fail(sent.failure());
        });
    }

    subtask_report take_report(std::optional<checkpoint_barrier> barrier) {
        return {std::exchange(results_, {}).take(), finished_, std::exchange(taken_, 0), barrier};
    }

    subtask_setup setup_;
    std::shared_ptr<strand> strand_;
    subtask_runner runner_;

    channel_queue channel_;
    channel_barrier barrier_;
    std::string key_;  // kept for its memory
    std::size_t marks_ = 0;
    bool pump_is_coming_ = false;

    byte_writer results_;
    stream_position finished_ = 0;
    std::size_t taken_ = 0;
    bool report_is_coming_ = false;
};

}  // namespace tidegate::detail
