// The life of a job: restore, one checkpoint after another, and shut down.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/back_off.hpp>
#include <tidegate/flow/detail/engine/checkpoint_writer.hpp>
#include <tidegate/flow/detail/engine/job_savepoints.hpp>

namespace tidegate::detail {

/// It belongs to the job's home.
template <class = on_use>
class coordinator {
public:
    explicit coordinator(std::shared_ptr<running_job<>> running) : job(std::move(running)) {}

    static lazy<job_summary> run(std::shared_ptr<coordinator> self) {
        job_control<>& control = self->job->control;
        // If the home closes, this frame is destroyed where it waits.
        const auto stop = [](job_control<>* of) {
            of->fail(stock_failure<errc::executor_closed>());
        };
        const std::unique_ptr<job_control<>, decltype(stop)> stopper(&control);
        try {
            co_await self->start();
            self->phase = job_phase::running;
            if (!self->saved.finished) co_await self->take_checkpoints();
            co_await self->flush_sinks();
            co_await self->savepoints_.finish(self->saved.checkpoint);
        } catch (...) {
            control.fail(std::current_exception());
        }
        self->phase = job_phase::stopping;
        control.stop();
        co_await self->shut_down();
        self->phase = job_phase::ended;
        self->throw_any_failure();
        co_return self->saved;
    }

    const std::shared_ptr<running_job<>> job;
    job_phase phase = job_phase::created;
    job_summary saved;
    std::optional<checkpoint_id> pending;

private:
    [[nodiscard]] job_control<>& control() const noexcept { return job->control; }
    [[nodiscard]] const job_options& options() const noexcept { return control().options; }
    [[nodiscard]] intake<>& sources() const noexcept { return job->network->sources; }
    [[nodiscard]] time_point now() const noexcept { return job->home().now(); }

    // Starting.

    lazy<void> start() {
        const auto steps = std::make_shared<job_start<>>(job);
        co_await savepoints_.prepare(steps);
        future<recovery_point> recovered = job->store->recover(steps->plan());
        const recovery_point from = co_await std::move(recovered);
        announce(from);
        std::vector<std::uint64_t> rows(control().plan.sinks.size());
        last_id_ = from.checkpoint ? from.checkpoint->id : 0;
        for (std::size_t sink = 0; sink < rows.size(); ++sink) {
            pending_output first = steps->first_commit(sink);
            co_await commit(sink, first);
        }
        std::vector<std::string> positions;
        if (steps->saved) positions = steps->saved->positions;
        co_await commit_jointly(positions);
        if (steps->saved) {
            note_saved(steps->saved->record, steps->saved->positions[0]);
            rows = steps->saved->record.rows;
            if (saved.finished) co_return;
        }
        if (options().save_to && !steps->saved)
            is_drained_ = false;  // so that there is one to save
        job->check_is_running();
        writer_.emplace(job, steps->location_for(from), std::move(rows));
        control().parts.assign(job->network->parts.begin(), job->network->parts.end());
        job_control<>::wake_all(control().parts);
        sources().start();
    }

    void announce(const recovery_point& from) const {
        if (options().on_start) return options().on_start(from);
        for (const damaged_checkpoint& each : from.damaged) {
            report_unread(make_failure(errc::damaged,
                                       "the job passed over '" + each.path + "': " + each.cause));
        }
    }

    // Checkpoints.

    /// Whether a checkpoint would cover more than the last one does.
    [[nodiscard]] bool has_news() const {
        control().awaits_steps = true;
        return control().steps > saved_steps_;
    }

    /// Whether a checkpoint is needed even with no news.
    [[nodiscard]] bool is_owed() const { return has_rows_in_doubt_ || savepoints_.is_waiting(); }

    lazy<void> take_checkpoints() {
        const std::function<bool()> is_urgent = [this] {
            return sources().is_over() || control().is_output_full() || savepoints_.is_waiting();
        };
        const std::function<bool()> is_needed = [this] {
            return has_news() || is_owed() || sources().is_over();
        };
        for (time_point due = deadline_after(now(), options().checkpoint_every);;) {
            co_await flush_sinks_until(is_urgent, due);
            co_await flush_sinks_until(is_needed, time_point::max());
            if (sources().is_over() && is_drained_ && !has_news() && !is_owed()) co_return;
            const time_point begun = co_await take_checkpoint(due);
            const duration pause = options().checkpoint_pause.value_or(now() - begun);
            due = std::max(deadline_after(begun, options().checkpoint_every),
                           deadline_after(now(), pause));
        }
    }

    /// Returns when the checkpoint began.
    lazy<time_point> take_checkpoint(time_point due) {
        time_point begun;
        const std::function<lazy<void>()> attempt = [&] { return attempt_checkpoint(due, begun); };
        savepoints_.begin_checkpoint();
        co_await retry(attempt);
        writer_->announce_to_backends();
        has_rows_in_doubt_ = false;
        for (std::size_t sink = 0; sink < writer_->outputs.size(); ++sink) {
            co_await commit(sink, writer_->outputs[sink]);
        }
        writer_->outputs.clear();
        const std::vector<std::string> positions = writer_->positions();
        co_await commit_jointly(positions);
        saved_steps_ = writer_->steps;
        note_saved(writer_->record, writer_->first_position());
        savepoints_.end_checkpoint(last_id_);
        writer_->report.elapsed = now() - begun;
        if (options().on_checkpoint) options().on_checkpoint(writer_->report);
        co_return begun;
    }

    lazy<void> attempt_checkpoint(time_point due, time_point& begun) {
        begun = now();
        const checkpoint_id id = pending.emplace(++last_id_);
        // Once the sources are over, the barrier waits for all the work that is left. It is cut
        // short only when the next checkpoint is due, and counts as having begun then.
        const bool drains = sources().is_over();
        control().patient_until = drains ? due : time_point::min();
        writer_->prepare();
        intake_snapshot read = sources().begin_barrier(id);
        job_control<>::wake_all(control().parts);  // timers that have paused must give way

        const std::function<bool()> has_passed = [this] { return control().has_all_snapshots(); };
        co_await job->until(has_passed, std::max(time_to_overtake(begun), control().patient_until));
        if (drains) {
            const std::function<bool()> has_moved = [&] { return has_passed() || has_news(); };
            co_await job->until(has_moved);
        }
        if (!has_passed()) control().overtake(id);
        co_await job->until(has_passed);
        if (drains && due <= now()) begun = std::max(begun, due);

        try {
            writer_->begin(id, std::move(read));
        } catch (...) {
            control().fail(std::current_exception());
            throw;
        }
        job_control<>::wake_all(control().parts);  // the output has room again
        sources().read_all();
        co_await writer_->publish();
    }

    [[nodiscard]] time_point time_to_overtake(time_point begun) const noexcept {
        if (options().barriers == barrier_kind::unaligned) return begun;
        return checkpoint_barrier{0, options().barriers, begun, options().alignment_timeout}
            .deadline();
    }

    void note_saved(const job_record& record, const std::string& position) {
        saved = {last_id_, record.is_finished(), 0, 0, position};
        for (const split_progress& each : record.splits) {
            saved.records += each.records;
            saved.late += each.late;
        }
        for (const std::uint64_t rows : record.rows) saved.results += rows;
        is_drained_ = record.is_drained;
        pending.reset();
    }

    // Failures of storage and sinks.

    lazy<void> retry(const std::function<lazy<void>()>& attempt) {
        using namespace std::chrono_literals;
        back_off pauses({.initial_delay = 100ms, .max_delay = 10s, .jitter = 0});
        const std::function<bool()> never = [] { return false; };
        for (std::optional<time_point> give_up_at;;) {
            checkpoint_failure failed;
            try {
                co_await attempt();
                co_return;
            } catch (...) {
                if (!give_up_at)
                    give_up_at = deadline_after(now(), options().retry_checkpoints_for);
                failed = {last_id_, std::current_exception(), pauses.next()};
                if (control().is_stopped() || is_final(failed.cause) || now() >= *give_up_at) throw;
            }
            report(failed);
            co_await job->until(never, now() + failed.pause);
        }
    }

    static bool is_final(const std::exception_ptr& failure) noexcept {
        const std::error_code code = error_code_of(failure);
        return code == errc::fenced || code == errc::incompatible || code == errc::newer_format ||
               code == errc::executor_closed || code == errc::invalid_argument ||
               code == errc::protocol_error || code == errc::damaged;
    }

    void report(const checkpoint_failure& failed) const {
        if (options().on_checkpoint_failure) return options().on_checkpoint_failure(failed);
        const std::error_code code = error_code_of(failed.cause);
        const bool is_ours = code && code.category() == error_category();
        report_unread(make_failure(is_ours ? static_cast<errc>(code.value()) : errc::io_error,
                                   "checkpoint " + std::to_string(failed.id) +
                                       " failed, and the job will try again: " +
                                       std::string(without_prefix(describe(failed.cause)))));
    }

    // Sinks.

    static lazy<void> wait_for(future<void> call) { co_await std::move(call); }

    /// Moves from `given`.
    lazy<void> commit(std::size_t sink, pending_output& given) {
        const auto output = std::make_shared<const pending_output>(std::move(given));
        const sink_writer& writer = *control().plan.sinks[sink].writer;
        flush_at_ = std::min(flush_at_, deadline_after(now(), writer.flush_after));
        has_rows_in_doubt_ = has_rows_in_doubt_ || (writer.joint && !output->bytes.empty());
        const std::function<lazy<void>()> attempt = [&] {
            return wait_for(call_on(job->storage, [job = job, sink, id = last_id_, output] {
                job->control.plan.sinks[sink].writer->commit(id, *output);
            }));
        };
        co_await retry(attempt);
    }

    /// A new job has no `positions`.
    lazy<void> commit_jointly(const std::vector<std::string>& positions) {
        const std::vector<std::shared_ptr<joint_commit>> joints = note_final(positions);
        for (const std::shared_ptr<joint_commit>& joint : joints) {
            const commit_context context{control().stop_token(), job->store->writer_check()};
            const std::function<lazy<void>()> attempt = [&] {
                return wait_for(
                    call_on(job->storage, [joint, context] { joint->commit(context); }));
            };
            co_await retry(attempt);
        }
    }

    /// Returns the joints of the splits and the sinks, each once.
    std::vector<std::shared_ptr<joint_commit>> note_final(
        const std::vector<std::string>& positions) {
        std::vector<std::shared_ptr<joint_commit>> joints;
        const auto add = [&](const std::shared_ptr<joint_commit>& joint) {
            if (joint && std::find(joints.begin(), joints.end(), joint) == joints.end())
                joints.push_back(joint);
        };
        std::size_t number = 0;
        for (const source_plan& source : control().plan.sources) {
            for (const auto& split : source.splits) {
                if (!positions.empty()) split->note_final(positions[number++]);
                add(split->joint);
            }
        }
        for (const sink_plan& each : control().plan.sinks) add(each.writer->joint);
        return joints;
    }

    lazy<void> flush_sinks() {
        if (std::exchange(flush_at_, time_point::max()) == time_point::max()) co_return;
        const std::function<lazy<void>()> attempt = [this] {
            return wait_for(call_on(job->storage, [job = job] {
                for (const sink_plan& each : job->control.plan.sinks) each.writer->flush();
            }));
        };
        co_await retry(attempt);
    }

    lazy<void> flush_sinks_until(const std::function<bool()>& condition, time_point deadline) {
        do {
            co_await job->until(condition, std::min(deadline, flush_at_));
            if (now() >= flush_at_) co_await flush_sinks();
        } while (!condition() && now() < deadline);
    }

    // Ending.

    /// Returns when nothing of the job runs any more.
    lazy<void> shut_down() {
        co_await savepoints_.shut_down();
        if (job->network) {
            std::vector<future<void>> parts;
            for (job_part<>* each : job->network->parts) parts.push_back(each->shut_down());
            (void)co_await when_all_settled(std::move(parts));
            const std::function<bool()> reads_have_ended = [this] {
                return !sources().is_reading();
            };
            co_await job->sleep(reads_have_ended);
            for (const auto& each : sources().splits) each->worker.after.release_code();
        }
        writer_.reset();
        flow_plan& plan = control().plan;
        for (source_plan& each : plan.sources) {
            for (auto& split : each.splits) split.reset();
        }
        for (sink_plan& each : plan.sinks) each.writer.reset();
        for (stage_plan& each : plan.stages) each.maker.reset();
        for (step_plan& each : plan.steps) each.code.reset();
    }

    void throw_any_failure() const {
        const std::exception_ptr first = control().first_failure();
        const std::exception_ptr of_source = job->network ? sources().source_failure() : nullptr;
        if (first && of_source) report_unread(of_source);
        if (first || of_source) rethrow(first ? first : of_source);
    }

    std::optional<checkpoint_writer<>> writer_;
    job_savepoints<> savepoints_{job};
    checkpoint_id last_id_ = 0;
    std::uint64_t saved_steps_ = 0;
    bool is_drained_ = true;
    bool has_rows_in_doubt_ = false;  // see joint_commit
    time_point flush_at_ = time_point::max();
};

}  // namespace tidegate::detail
