// The life of a job: restore, one checkpoint after another, and shut down.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/checkpoint/job/launcher.hpp>
#include <tidegate/checkpoint/job/stream.hpp>

namespace tidegate::detail {

/// It belongs to the job's home.
class job_coordinator {
public:
    job_coordinator(user_parts parts, job_environment environment, job_options options)
        : parts_(std::move(parts)),
          environment_(std::move(environment)),
          options_(checked(std::move(options))),
          store_(environment_.io, environment_.files, environment_.directory, environment_.store),
          stream_(std::make_shared<job_stream>(parts_, environment_, options_)) {}

    static lazy<job_summary> run(std::shared_ptr<job_coordinator> self) {
        job_stream& stream = *self->stream_;
        try {
            co_await self->restore();
            self->phase = job_phase::running;
            if (!self->saved_.finished) co_await self->take_checkpoints();
        } catch (...) {
            stream.fail(std::current_exception());
        }
        const std::exception_ptr failure = stream.failure ? stream.failure : stream.source_failure;
        if (stream.source_failure && failure != stream.source_failure) {
            report_unread(stream.source_failure);
        }
        self->phase = job_phase::stopping;
        co_await stream.shut_down();
        if (stream.failure && stream.failure != failure && !is_cancellation(stream.failure)) {
            report_unread(stream.failure);  // it came too late to change the outcome
        }
        self->parts_ = {};
        self->phase = job_phase::ended;
        if (failure) rethrow(failure);
        co_return self->saved_;
    }

    void close() {
        stream_->feed.stop();
        stream_->carry_on();
    }

    /// Any thread. Whatever fails for being stopped is behind this cause in the home's mail.
    void cancel() noexcept {
        subtask_link{home(), stream_}.fail(stock_failure<errc::cancelled>());
        stream_->request_stop();
        store_.cancel();
    }

    [[nodiscard]] job_status status() const {
        const result_merge& merge = stream_->sink.merge;
        return {.phase = phase,
                .saved = saved_,
                .reading = stream_->reading,
                .queued = stream_->feed.queued(),
                .slowest = merge.slowest(),
                .unmerged_results = merge.unmerged(),
                .pending_output = merge.output.size(),
                .checkpoint = pending_,
                .barriers_due = stream_->barriers_due()};
    }

    [[nodiscard]] const mailbox_executor& home() const noexcept { return environment_.home; }

    job_phase phase = job_phase::created;

private:
    static job_options checked(job_options options) {
        check_key_groups(options.subtasks, options.key_groups);
        require_positive(options.max_in_flight, "keyed_job: max_in_flight");
        require_positive(options.max_per_key, "keyed_job: max_per_key");
        require_positive(options.channel_capacity, "keyed_job: channel_capacity");
        require_positive(options.max_pending_output, "keyed_job: max_pending_output");
        options.settings.push_back({"key_groups", std::to_string(options.key_groups)});
        return options;
    }

    lazy<void> restore() {
        recovery_point point = co_await store_.take_over(options_.settings);
        announce(point);
        const job_launcher launcher{parts_, environment_, options_, stream_};
        restored_work work;
        if (point.checkpoint) {
            const checkpoint_id id = point.checkpoint->id;
            const auto saved = std::make_shared<const saved_job>(std::move(*point.checkpoint));
            // The source may refuse, so nothing is changed before it has been asked.
            co_await stream_->feed.resume(saved->record().source, saved->position());
            co_await commit(saved->output());
            note_saved(id, saved->record(), saved->position());
            if (saved_.finished) co_return;
            stream_->sink.merge.add(saved->unmerged());
            stream_->sink.merge.written = saved_.results;
            work = co_await launcher.deal(saved);
        } else {
            co_await commit(pending_output());
            stream_->sink.merge.output = options_.header;
            work.timers.resize(options_.subtasks);
        }
        snapshot_location where{environment_.files, std::move(point.state_directory),
                                environment_.copiers, stream_->stop.get_token(),
                                store_.writer_check()};
        co_await launcher.start(saved_.checkpoint, std::move(work), std::move(where));
    }

    void announce(const recovery_point& point) const {
        if (options_.on_start) return options_.on_start(point);
        for (const damaged_checkpoint& each : point.damaged) {
            report_unread(make_failure(errc::damaged,
                                       "the job passed over '" + each.path + "': " + each.cause));
        }
    }

    lazy<void> take_checkpoints() {
        job_stream& stream = *stream_;
        const std::function<bool()> urgent = [&] {
            return stream.is_drained() || stream.is_output_full();
        };
        const std::function<bool()> needed = [&] {
            return stream.unsaved || stream.feed.is_over();
        };
        for (time_point begun = home().now();;) {
            co_await stream.until(urgent, deadline_after(begun, options_.checkpoint_every));
            co_await stream.until(needed);
            if (!stream.unsaved) co_return;
            begun = home().now();
            co_await take_checkpoint(begun);
        }
    }

    lazy<void> take_checkpoint(time_point begun) {
        job_stream& stream = *stream_;
        const checkpoint_id id = pending_.emplace(saved_.checkpoint + 1);
        job_record record{options_.subtasks, stream.feed.progress()};
        const std::string position = stream.feed.position();
        stream.unsaved = false;
        co_await stream.pass_barrier({id, options_.barriers, begun, options_.alignment_timeout});

        sink_snapshot sink = *std::exchange(stream.sink.saved, std::nullopt);
        record.merged = sink.merged;
        record.results = sink.results;
        checkpoint_report report{.id = id, .output_bytes = sink.output.size()};
        std::vector<subtask_snapshot> subtasks = co_await stream.collect_snapshots();
        for (const subtask_snapshot& each : subtasks) report.channel_bytes += each.channel.size();

        checkpoint_manifest manifest{id, options_.settings};
        manifest.sources.push_back({"source", position});
        manifest.states = save_job(record, std::move(sink.unmerged), std::move(subtasks));
        pending_output output = co_await prepare(std::move(sink.output));
        manifest.outputs.push_back(output);
        const std::vector<checkpoint_id> kept = co_await store_.publish(std::move(manifest));
        for (const auto& each : stream.subtasks) each->on_published(id, kept.empty() ? 0 : kept[0]);
        co_await commit(std::move(output));

        note_saved(id, record, position);
        report.elapsed = home().now() - begun;
        if (options_.on_checkpoint) options_.on_checkpoint(report);
    }

    future<pending_output> prepare(std::string bytes) {
        return async(environment_.io, [output = parts_.output, bytes = std::move(bytes)]() mutable {
            return output->prepare(std::move(bytes));
        });
    }

    future<void> commit(pending_output pending) {
        return async(environment_.io, [output = parts_.output, pending = std::move(pending)] {
            output->commit(pending);
        });
    }

    void note_saved(checkpoint_id id, const job_record& record, const std::string& position) {
        saved_ = {id, record.source.ended && record.is_drained(), record.source.records,
                  record.results, position};
        stream_->unsaved = stream_->unsaved || !record.is_drained();
        pending_.reset();
    }

    user_parts parts_;
    const job_environment environment_;
    const job_options options_;
    checkpoint_store store_;
    const std::shared_ptr<job_stream> stream_;
    job_summary saved_;
    std::optional<checkpoint_id> pending_;
};

}  // namespace tidegate::detail
