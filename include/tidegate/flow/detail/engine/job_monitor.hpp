// Makes a job's status, on any thread, from what its coordinator and its parts have published.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/diagnosis.hpp>
#include <tidegate/flow/detail/engine/running_job.hpp>

namespace tidegate::detail {

/// What the coordinator publishes.
struct job_progress {
    job_status status{};
    /// When the job's parts started. Once it is set, any thread may read those parts.
    std::optional<time_point> began{};
    std::optional<time_point> ended{};
    time_point checkpoint_ended{};
    std::vector<std::uint64_t> committed{};  // rows of each sink, in this run

    /// What the coordinator is waiting for. Empty while it waits only for the parts.
    std::string task{};
    time_point task_began{};
    /// The latest attempt at a checkpoint or a commit has failed.
    bool is_retrying = false;
};

template <class = on_use>
class job_monitor {
public:
    explicit job_monitor(std::shared_ptr<running_job<>> job) : job_(std::move(job)) {}

    [[nodiscard]] job_status status() {
        job_progress known = progress.read();
        job_status& status = known.status;
        const time_point now = known.ended.value_or(job_->home().now());
        const job_control<>& control = job_->control;
        status.pending_output = control.pending_output;
        status.queued.resize(control.plan.stages.size() * control.options.subtasks);
        if (status.last_checkpoint) status.checkpoint_age = now - known.checkpoint_ended;
        list_parts(status);

        diagnosis<> found(now);
        if (known.began) {
            status.uptime = now - *known.began;
            read_parts(known, found, now);
            read_subtasks(status);
            find_rates(status);
        }
        if (!known.task.empty()) found.add_wait(known.task, known.task_began);
        status.waiting_for = sentence(known, found);
        return std::move(status);
    }

    published<job_progress, std::mutex> progress;

private:
    /// A rate is the average since a sample that is at least this old, if there is one.
    static constexpr duration sample_every = std::chrono::seconds(5);

    struct sample {
        duration uptime{};
        std::vector<std::uint64_t> records{};
    };

    [[nodiscard]] const flow_plan& plan() const noexcept { return job_->control.plan; }

    void list_parts(job_status& status) const {
        for (const source_plan& each : plan().sources) {
            status.parts.push_back({each.name, part_role::source, each.splits.size()});
        }
        for (const stage_plan& each : plan().stages) {
            status.parts.push_back({each.name, part_role::stage, job_->control.options.subtasks});
        }
        for (const sink_plan& each : plan().sinks) {
            status.parts.push_back({each.name, part_role::sink});
        }
    }

    void read_parts(job_progress& known, diagnosis<>& found, time_point now) const {
        job_network<>& network = *job_->network;
        auto part = known.status.parts.begin();
        for (std::size_t source = 0; source < plan().sources.size(); ++source, ++part) {
            const std::vector<part_reading> readings = network.sources.readings_of(source);
            add_up(*part, readings, now);
            found.add(*part, readings);
        }
        if (const auto next = network.sources.next_split()) {
            found.add_next_split(next->first, next->second);
        }
        for (std::size_t stage = 0; stage < plan().stages.size(); ++stage, ++part) {
            std::vector<part_reading> readings;
            for (const auto& each : network.stages[stage].subtasks) {
                readings.push_back(each->reading());
            }
            const stored_stage& at_start = job_->state.stages[stage].now;
            part->keys = at_start.keys;
            part->timers = at_start.timers;
            add_up(*part, readings, now);
            found.add(*part, readings, plan().stages[stage].key_shape);
        }
        for (std::size_t sink = 0; sink < plan().sinks.size(); ++sink, ++part) {
            std::vector<part_reading> readings{network.sinks[sink]->reading()};
            add_up(*part, readings, now);
            found.add(*part, readings);
            part->records_out = known.committed[sink];
        }
    }

    static void add_up(part_status& part, const std::vector<part_reading>& readings,
                       time_point now) {
        event_time watermark = end_of_time;
        for (const part_reading& each : readings) {
            part.records_in += each.records_in;
            part.records_out += each.records_out;
            part.late += each.late;
            part.dead_letters += each.dead_letters;
            if (each.backlog) part.backlog = part.backlog.value_or(0) + *each.backlog;
            watermark = std::min(watermark, each.watermark);
            part.busy += each.time.busy(now) / readings.size();
            part.back_pressured += each.time.held_back(now) / readings.size();
            if (part.keys) *part.keys += static_cast<std::uint64_t>(each.keys_added);
            part.timers += static_cast<std::uint64_t>(each.timers_added);
            part.cache_hits += each.cache_hits;
            part.cache_misses += each.cache_misses;
        }
        if (watermark != start_of_time) part.watermark = watermark;
    }

    void read_subtasks(job_status& status) const {
        status.reading = job_->network->sources.is_reading();
        std::size_t number = 0;
        stamp lowest = stamp::last();
        for (const auto& stage : job_->network->stages) {
            for (const auto& each : stage.subtasks) {
                status.queued[number] = each->backlog();
                const auto results = each->outputs.load_of_first();
                status.unmerged_results += results.queued;
                if (results.frontier < lowest) status.slowest = number;
                lowest = std::min(lowest, results.frontier);
                if (each->last_barrier_passed() < status.checkpoint)
                    status.barriers_due.push_back(number);
                ++number;
            }
        }
    }

    void find_rates(job_status& status) {
        sample latest{status.uptime};
        for (const part_status& each : status.parts) latest.records.push_back(each.records_in);
        const std::lock_guard lock(mutex_);
        if (latest.uptime - newer_.uptime >= sample_every) older_ = std::exchange(newer_, latest);
        older_.records.resize(latest.records.size());
        const double seconds = std::chrono::duration<double>(latest.uptime - older_.uptime).count();
        for (std::size_t part = 0; seconds > 0 && part < status.parts.size(); ++part) {
            const std::uint64_t before = std::min(older_.records[part], latest.records[part]);
            status.parts[part].rate = static_cast<double>(latest.records[part] - before) / seconds;
        }
    }

    [[nodiscard]] std::string sentence(const job_progress& known, const diagnosis<>& found) const {
        const job_status& status = known.status;
        if (status.phase == job_phase::created) return status.waiting_for;
        if (status.phase == job_phase::ended) {
            if (const std::exception_ptr failure = job_->control.first_failure()) {
                return "the job has ended: " + std::string(without_prefix(describe(failure)));
            }
            return status.saved.finished ? "the job has finished" : "the job has stopped";
        }
        if (!found.longest_wait().empty()) return found.longest_wait();
        if (known.is_retrying)
            return "the job is trying again after this failure: " + status.last_failure;
        if (status.phase == job_phase::restoring) return "the job is starting";
        if (status.phase == job_phase::stopping) return "the job is stopping";
        return found.sentence(job_->control.is_output_full());
    }

    const std::shared_ptr<running_job<>> job_;
    std::mutex mutex_;  // guards the samples
    sample older_;
    sample newer_;
};

}  // namespace tidegate::detail
