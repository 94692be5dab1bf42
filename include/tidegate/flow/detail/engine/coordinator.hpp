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

#include <tidegate/flow/detail/engine/checkpoint_writer.hpp>
#include <tidegate/flow/detail/engine/job_savepoints.hpp>
#include <tidegate/flow/detail/engine/sink_commits.hpp>
#include <tidegate/flow/detail/saved/pending_mark.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor.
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
            self->watch->start();
            co_await self->start();
            self->enter(job_phase::running);
            if (!self->saved_.finished) co_await self->take_checkpoints();
            co_await self->sinks_.flush();
            if (self->saved_.finished) co_await self->remove_pending_mark();
            self->watch->begin_task("the last savepoint has been under way");
            co_await self->savepoints_.finish(self->saved_.checkpoint);
        } catch (...) {
            control.fail(std::current_exception());
        }
        self->watch->end_task();
        self->enter(job_phase::stopping);
        self->watch->expect("the end of the job");
        control.stop();
        co_await self->shut_down();
        self->enter(job_phase::ended);
        self->watch->stop();
        self->throw_any_failure();
        co_return self->saved_;
    }

    void enter(job_phase phase) {
        publish([&](job_progress& progress) {
            progress.status.phase = phase;
            if (phase == job_phase::ended) progress.ended = now();
        });
    }

    const std::shared_ptr<running_job<>> job;
    const std::shared_ptr<job_watch<>> watch = std::make_shared<job_watch<>>(job);

private:
    [[nodiscard]] job_control<>& control() const noexcept { return job->control; }
    [[nodiscard]] const job_options& options() const noexcept { return control().options; }
    [[nodiscard]] intake<>& sources() const noexcept { return job->network->sources; }
    [[nodiscard]] time_point now() const noexcept { return job->home().now(); }

    void publish(const std::function<void(job_progress&)>& edit) {
        watch->monitor.progress.change(edit);
    }

    // Starting.

    lazy<void> start() {
        const auto steps = std::make_shared<job_start<>>(job);
        watch->begin_task("the job has been restoring its state");
        co_await savepoints_.prepare(steps);
        future<recovery_point> recovered = job->store->recover(steps->plan());
        const recovery_point from = co_await std::move(recovered);
        announce(from);
        retries_.last_id = from.checkpoint ? from.checkpoint->id : 0;
        const std::size_t sinks = control().plan.sinks.size();
        std::vector<pending_output> outputs(sinks);
        std::vector<std::uint64_t> rows(sinks);
        std::vector<std::string> positions;
        if (steps->saved) {
            outputs = steps->saved->outputs;
            rows = steps->saved->record.rows;
            positions = steps->saved->positions;
        }
        lazy<void> committed = sinks_.commit(std::move(outputs), positions);
        co_await std::move(committed);
        watch->end_task();
        if (steps->saved) {
            note_saved(steps->saved->record, positions[0]);
            if (saved_.finished) co_return;
        } else if (options().save_to) {
            is_drained_ = false;  // forces a checkpoint, so that there is one to save
        }
        job->check_is_running();
        writer_.emplace(job, steps->location_for(from), std::move(rows));
        if (from.checkpoint) writer_->measure(*from.checkpoint);
        control().parts.assign(job->network->parts.begin(), job->network->parts.end());
        job_control<>::wake_all(control().parts);
        sources().start();
        publish([&](job_progress& progress) {
            progress.committed = writer_->new_rows;
            progress.began = now();
        });
        watch->watch_calls();
    }

    void announce(const recovery_point& from) const {
        if (options().on_start) return options().on_start(from);
        for (const damaged_checkpoint& each : from.damaged) {
            report_notice(errc::damaged, "the job passed over '" + each.path + "': " + each.cause);
        }
    }

    // Checkpoints.

    /// Whether a checkpoint would cover more than the last one does.
    [[nodiscard]] bool has_news() const {
        control().awaits_steps = true;
        return control().steps > saved_steps_;
    }

    /// Whether a checkpoint is needed even with no news.
    [[nodiscard]] bool is_owed() const {
        return sinks_.has_rows_in_doubt || savepoints_.is_waiting();
    }

    lazy<void> take_checkpoints() {
        const std::function<bool()> is_urgent = [this] {
            return sources().is_over() || control().is_output_full() || savepoints_.is_waiting();
        };
        const std::function<bool()> is_needed = [this] {
            return has_news() || is_owed() || sources().is_over();
        };
        for (time_point due = deadline_after(now(), options().checkpoint_every);;) {
            co_await sinks_.flush_until(is_urgent, due);
            co_await sinks_.flush_until(is_needed, time_point::max());
            if (sources().is_over() && is_drained_ && !has_news() && !is_owed()) co_return;
            const time_point begun = co_await take_checkpoint(due);
            if (has_had_last_barrier_) co_return;
            due = std::max(deadline_after(begun, options().checkpoint_every),
                           deadline_after(now(), pause_after(now() - begun)));
        }
    }

    /// A checkpoint that has waited out an outage must not hold results back as long again.
    [[nodiscard]] duration pause_after(duration checkpoint) const {
        constexpr duration longest = std::chrono::seconds(5);
        return options().checkpoint_pause.value_or(std::min(checkpoint, longest));
    }

    /// Returns when the checkpoint began.
    lazy<time_point> take_checkpoint(time_point due) {
        time_point begun;
        const std::function<lazy<void>()> attempt = [&] { return attempt_checkpoint(due, begun); };
        savepoints_.begin_checkpoint();
        co_await retries_.run(attempt);
        writer_->announce_to_backends();
        const std::vector<std::string> positions = writer_->positions();
        lazy<void> committed = sinks_.commit(std::move(writer_->outputs), positions);
        co_await std::move(committed);
        saved_steps_ = writer_->steps;
        note_saved(writer_->record, positions[0]);
        savepoints_.end_checkpoint(retries_.last_id);
        writer_->report.elapsed = now() - begun;
        publish([&](job_progress& progress) {
            progress.status.last_checkpoint = writer_->report;
            progress.checkpoint_ended = now();
            ++progress.status.checkpoints;
            progress.committed = writer_->new_rows;
        });
        if (options().on_checkpoint) options().on_checkpoint(writer_->report);
        co_return begun;
    }

    lazy<void> attempt_checkpoint(time_point due, time_point& begun) {
        begun = now();
        const checkpoint_id id = ++retries_.last_id;
        const std::string name = "checkpoint " + std::to_string(id);
        publish([&](job_progress& progress) { progress.status.checkpoint = id; });
        // Once the sources are over, the barrier waits for all the work that is left. It is cut
        // short only when the next checkpoint is due, and counts as having begun then.
        const bool drains = sources().is_over();
        control().patient_until = drains ? due : time_point::min();
        writer_->prepare();
        intake_snapshot read = sources().begin_barrier(id);
        job_control<>::wake_all(control().parts);  // timers that have paused must give way

        watch->expect(name, drains);
        co_await pass_barrier(id, std::max(time_to_overtake(begun), control().patient_until),
                              drains);
        has_had_last_barrier_ = drains && now() >= control().closing().hurry;
        if (drains && due <= now()) begun = std::max(begun, due);

        try {
            writer_->begin(id, std::move(read));
        } catch (...) {
            control().fail(std::current_exception());
            throw;
        }
        job_control<>::wake_all(control().parts);  // the output has room again
        sources().read_all();
        if (drains) watch->expect(name);
        watch->begin_task(name + " has been going to storage");
        co_await writer_->publish();
    }

    /// Waits until every part has saved itself. A barrier `drains` if the sources are over. It
    /// overtakes only after some work has been done, or the job could take checkpoints for ever.
    lazy<void> pass_barrier(checkpoint_id id, time_point overtake_at, bool drains) {
        for (bool has_overtaken = false; !control().has_all_snapshots();) {
            const auto closing = control().closing();
            if (now() >= closing.deadline) give_up_closing();
            const bool is_late = now() >= overtake_at;
            if (now() >= closing.hurry || (is_late && (!drains || has_news()))) {
                control().overtake(id);
                has_overtaken = true;
            }
            const bool awaits_news = !has_overtaken && is_late;
            const std::function<bool()> has_changed = [&] {
                return control().has_all_snapshots() || control().closing() != closing ||
                       (awaits_news && has_news());
            };
            const time_point next = is_late ? closing.hurry : std::min(closing.hurry, overtake_at);
            co_await job->until(has_changed, has_overtaken ? closing.deadline : next);
        }
        job->check_is_running();
    }

    void give_up_closing() {
        control().fail(make_failure(errc::timed_out,
                                    "the job has not closed within its timeout, and will resume "
                                    "from its last checkpoint: " +
                                        watch->monitor.status().waiting_for));
        job->check_is_running();
    }

    [[nodiscard]] time_point time_to_overtake(time_point begun) const noexcept {
        if (options().barriers == barrier_kind::unaligned) return begun;
        return checkpoint_barrier{0, options().barriers, begun, options().alignment_timeout}
            .deadline();
    }

    void note_saved(const job_record& record, const std::string& position) {
        saved_ = {retries_.last_id, record.is_finished(), 0, 0, position};
        for (const split_progress& each : record.splits) {
            saved_.records += each.records;
            saved_.late += each.late;
        }
        for (const std::uint64_t rows : record.rows) saved_.results += rows;
        is_drained_ = record.is_drained;
        publish([&](job_progress& progress) {
            progress.status.saved = saved_;
            progress.status.checkpoint.reset();
        });
    }

    // Ending.

    lazy<void> remove_pending_mark() {
        return retries_.call("the job has been marking its output as complete", [job = job] {
            const job_environment& places = job->control.environment;
            places.files.remove(pending_mark_in(places.directory));
        });
    }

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
    job_retries<> retries_{*job, *watch};
    sink_commits<> sinks_{job, retries_};
    job_summary saved_;
    std::uint64_t saved_steps_ = 0;
    bool is_drained_ = true;
    bool has_had_last_barrier_ = false;  // the time for closing leaves none for another
};

}  // namespace tidegate::detail
