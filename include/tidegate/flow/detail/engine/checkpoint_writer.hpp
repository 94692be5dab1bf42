// Turns what the parts saved at a barrier into a published checkpoint, and commits its output.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/channel/channel_state_writer.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/flow/detail/engine/job_start.hpp>
#include <tidegate/flow/detail/saved/pending_mark.hpp>

namespace tidegate::detail {

/// Used only on the job's `home` executor.
template <class = on_use>
class checkpoint_writer {
public:
    /// `rows` is how many rows each sink has from earlier runs.
    checkpoint_writer(std::shared_ptr<running_job<>> job, snapshot_location where,
                      std::vector<std::uint64_t> rows)
        : new_rows(rows.size()),
          job_(std::move(job)),
          where_(std::move(where)),
          earlier_rows_(std::move(rows)) {
        for (const sink_plan& each : control().plan.sinks) {
            unpublished_.push_back({each.is_new ? each.header : "", 0});
        }
    }

    /// Comes before each barrier.
    void prepare() {
        for (shared_backend<>& each : job_->state.backends) each.prepare(where_);
    }

    /// Takes the snapshots of a barrier that has passed every part, and begins to write them.
    void begin(checkpoint_id id, intake_snapshot sources) {
        const job_options& options = control().options;
        manifest_ = {id, options.settings, std::move(sources.positions)};
        std::erase_if(manifest_.settings,
                      [](const auto& each) { return each.value == retired_setting; });
        manifest_.shapes = control().plan.shapes;
        record = {options.subtasks, std::move(sources.splits), {}, sources.next_number};
        record.state = job_->state.layout();
        report = {.id = id};
        steps = sources.steps;
        queued_.assign(options.subtasks, {});
        for (part_snapshot& each : control().take_snapshots()) add(each);
        std::sort(record.watermarks.begin(), record.watermarks.end());
        record.watermarks.erase(std::unique(record.watermarks.begin(), record.watermarks.end()),
                                record.watermarks.end());
        for (std::size_t sink = 0; sink < unpublished_.size(); ++sink) {
            record.rows.push_back(published_rows(sink) + unpublished_[sink].rows);
            unpublished_[sink].progress.is_idle =
                record.is_drained && !sources.is_busy[job_->network->sinks[sink]->piece];
            report.output_bytes += unpublished_[sink].bytes.size();
        }
        control().pending_output -= std::exchange(counted_output_, 0);
        begin_snapshots(id);
        begin_channels(id);
    }

    /// If this fails, the checkpoint is given up, and its output goes into the next one.
    lazy<void> publish() {
        const checkpoint_id id = manifest_.id;
        bool may_be_published = false;
        try {
            co_await gather_entries();
            co_await prepare_outputs();
            if (record.is_finished()) co_await write_pending_mark();
            may_be_published = true;
            future<std::vector<checkpoint_id>> published = job_->store->publish(manifest_);
            const std::vector<checkpoint_id> kept = co_await std::move(published);
            oldest_kept_ = kept.empty() ? 0 : kept[0];
        } catch (...) {
            counted_output_ = report.output_bytes;
            control().pending_output += counted_output_;
            if (!may_be_published) tell_backends([&](auto& backend) { backend.aborted(id); });
            throw;
        }
        measure(manifest_);
        for (std::size_t sink = 0; sink < new_rows.size(); ++sink) {
            new_rows[sink] += std::exchange(unpublished_[sink], {}).rows;
        }
        outputs = std::move(manifest_.outputs);
        manifest_.states.clear();
    }

    /// Finds the sizes for `report`. A file counts as written unless the checkpoint that was
    /// measured before this one names the file too.
    void measure(const checkpoint_manifest& published) {
        std::map<std::string, std::uint64_t> files;
        std::uint64_t inside = 0;
        for (const source_position& each : published.sources) inside += each.position.size();
        for (const pending_output& each : published.outputs) inside += each.bytes.size();
        for (const saved_state& entry : published.states) {
            inside += entry.description.size();
            for (const state_handle& each : entry.handles) {
                if (const auto* file = std::get_if<whole_file>(&each)) {
                    files[file->path] = file->size;
                } else {
                    inside += size_of(each);
                }
            }
        }
        report.written_bytes = report.total_bytes = inside;
        for (const auto& [path, size] : files) {
            report.total_bytes += size;
            report.written_bytes += files_.contains(path) ? 0 : size;
        }
        files_ = std::move(files);
    }

    void announce_to_backends() {
        tell_backends([&](auto& backend) { backend.completed(manifest_.id, oldest_kept_); });
    }

    [[nodiscard]] std::vector<std::string> positions() const {
        std::vector<std::string> all;
        all.reserve(manifest_.sources.size());
        for (const source_position& each : manifest_.sources) all.push_back(each.position);
        return all;
    }

    std::vector<std::uint64_t> new_rows;  // that this run has published for each sink

    // What the latest barrier has saved.
    job_record record;
    checkpoint_report report;
    std::uint64_t steps = 0;
    std::vector<pending_output> outputs;  // once it is published

private:
    struct sink_output {
        std::string bytes;
        std::uint64_t rows = 0;
        stream_progress progress{};
    };

    [[nodiscard]] job_control<>& control() const noexcept { return job_->control; }

    [[nodiscard]] std::uint64_t published_rows(std::size_t sink) const {
        return earlier_rows_[sink] + new_rows[sink];
    }

    void tell_backends(std::invocable<shared_backend<>&> auto call) const {
        for (shared_backend<>& each : job_->state.backends) call(each);
    }

    void add(part_snapshot& part) {
        steps += part.steps;
        record.next_number = std::max(record.next_number, part.next_number);
        record.is_drained = record.is_drained && part.reached_cut;
        record.watermarks.insert(record.watermarks.end(), part.watermarks.begin(),
                                 part.watermarks.end());
        record.state.runs.insert(record.state.runs.end(), part.runs.begin(), part.runs.end());
        queued_[part.subtask] += part.queued;
        report.channel_bytes += part.queued.size();
        if (part.stage != no_index) {
            stored_stage& counts = record.state.stages[part.stage];
            if (counts.keys) *counts.keys += static_cast<std::uint64_t>(part.keys_added);
            counts.timers += static_cast<std::uint64_t>(part.timers_added);
        }
        if (part.sink == no_index) return;
        counted_output_ += part.output.size();
        std::string& bytes = unpublished_[part.sink].bytes;
        bytes = bytes.empty() ? std::move(part.output) : bytes + part.output;
        unpublished_[part.sink].rows += part.rows;
        unpublished_[part.sink].progress.watermark = part.sink_watermark;
    }

    void begin_snapshots(checkpoint_id id) {
        tell_backends([&](auto& backend) { states_.push_back(backend.snapshot(id, where_)); });
        control().frozen = id;
    }

    void begin_channels(checkpoint_id id) {
        if (report.channel_bytes == 0) return;
        // The channels are bounded already, and each subtask has one buffer.
        channel_state_factory factory(job_->storage, where_.files, where_.directory,
                                      {.max_queued_bytes = std::numeric_limits<std::size_t>::max(),
                                       .ring_size = 8,
                                       .checksum = control().environment.store.checksum});
        std::vector<channel_state_writer> writers;
        writers.reserve(queued_.size());
        while (writers.size() < queued_.size()) writers.push_back(factory.join());
        for (channel_state_writer& each : writers) channels_.push_back(each.start(id));
        for (std::size_t index = 0; index < writers.size(); ++index) {
            std::string& queued = queued_[index];
            if (!queued.empty()) writers[index].add_input(id, {}, buffer(std::move(queued)));
            writers[index].finish_input(id);
            writers[index].finish_output(id);
        }
    }

    lazy<void> gather_entries() {
        auto states = co_await when_all_settled(std::exchange(states_, {}));
        auto channels = co_await when_all_settled(std::exchange(channels_, {}));
        job_->check_is_running();
        throw_first_cause(states);
        throw_first_cause(channels);

        std::vector<saved_state>& entries = manifest_.states;
        entries.push_back(job_entry(record));
        entries.push_back({"graph", saved_graph<>(control().plan).encoded(), {}});
        for (std::size_t index = 0; index < states.size(); ++index) {
            entries.push_back(std::move(states[index]).value());
            entries.back().name = entry_name("state", index);
        }
        for (std::size_t index = 0; index < channels.size(); ++index) {
            if (channels[index].value().empty()) continue;
            auto [description, handles] = split_channel_state(channels[index].value());
            entries.push_back(
                {entry_name("channel", index), std::move(description), std::move(handles)});
        }
    }

    lazy<void> prepare_outputs() {
        for (std::size_t sink = 0; sink < unpublished_.size(); ++sink) {
            control().plan.sinks[sink].writer->note_progress(unpublished_[sink].progress);
            const auto pending = std::make_shared<pending_output>();
            future<void> prepared =
                call_on(job_->storage, [job = job_, sink, pending, first = published_rows(sink),
                                        bytes = unpublished_[sink].bytes]() mutable {
                    *pending =
                        job->control.plan.sinks[sink].writer->prepare(std::move(bytes), first);
                });
            co_await std::move(prepared);
            manifest_.outputs.push_back(std::move(*pending));
        }
    }

    /// Synced, as a loss of power must not keep the last manifest and take the mark.
    future<void> write_pending_mark() {
        return call_on(job_->storage, [job = job_] {
            const job_environment& places = job->control.environment;
            write_file(places.files, pending_mark_in(places.directory), "",
                       {.overwrite = true, .sync = true, .stop = job->control.stop_token()});
        });
    }

    const std::shared_ptr<running_job<>> job_;
    const snapshot_location where_;
    const std::vector<std::uint64_t> earlier_rows_;
    std::vector<sink_output> unpublished_;
    std::size_t counted_output_ = 0;  // the bytes of `unpublished_` that count in `pending_output`

    checkpoint_manifest manifest_;
    std::map<std::string, std::uint64_t> files_;  // of the last checkpoint, with their sizes
    checkpoint_id oldest_kept_ = 0;
    std::vector<std::string> queued_;  // for each subtask
    std::vector<future<saved_state>> states_;
    std::vector<future<channel_state>> channels_;
};

}  // namespace tidegate::detail
