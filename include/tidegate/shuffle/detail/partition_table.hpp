// The state of every partition of the running jobs, and what has to run again after a loss.
//
// The table never calls the service; it only queues notices. A partition ends once, in `end`, which
// queues its notice. If it ends while it is registering, `register_as` queues the notice instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/prefetch.hpp>
#include <tidegate/shuffle/detail/job_graph.hpp>
#include <tidegate/shuffle/detail/release_queue.hpp>
#include <tidegate/shuffle/detail/task_inputs.hpp>

namespace tidegate::detail {

template <class = on_use>
class partition_table {
public:
    explicit partition_table(release_queue<>& notices) : notices_(notices) {}

    void add_job(job_id job) { jobs_.try_emplace(job); }
    [[nodiscard]] const auto& jobs() const noexcept { return jobs_; }

    job_graph& graph_of(job_id job) {
        const auto found = jobs_.find(job);
        if (found != jobs_.end()) return found->second;
        raise(errc::protocol_error, "job " + std::to_string(job) + " has ended or was never added");
    }

    task_entry* find(const task_id& id) {
        const auto job = jobs_.find(id.job);
        if (job == jobs_.end()) return nullptr;
        const auto task = job->second.tasks.find(id.task);
        return task == job->second.tasks.end() ? nullptr : &task->second;
    }

    /// Null for an attempt that has been given up.
    task_entry* find(const task_attempt& id) {
        task_entry* task = find(task_id{id.job, id.task});
        return task && task->id == id && task->phase != task_phase::waiting ? task : nullptr;
    }

    partition_record* find(const partition_id& id) {
        task_entry* task = find(task_id{id.job, id.task});
        if (!task || task->id.attempt != id.attempt || id.output >= task->outputs.size()) {
            return nullptr;
        }
        partition_record& record = task->outputs[id.output];
        return record.options.kind == partition_kind::pipelined ? nullptr : &record;
    }

    task_attempt start(const task_id& id, worker_id worker,
                       std::span<const partition_options> outputs) {
        task_entry& task = graph_of(id.job).entry(id);
        if (task.phase != task_phase::waiting) {
            raise(errc::protocol_error, to_string(id) + " has started; fail() that attempt first");
        }
        task.outputs.assign(outputs.size(), {});
        ++task.id.attempt;
        for (std::uint32_t output = 0; output < outputs.size(); ++output) {
            partition_record& record = task.outputs[output];
            record.producer = &task;
            record.descriptor.id = {id.job, id.task, task.id.attempt, output};
            record.options = outputs[output];
            if (record.options.kind == partition_kind::pipelined) {
                record.state = partition_state::released;
            } else {
                ++count(partition_state::registering);
            }
        }
        task.worker = worker;
        running_.add(worker, task);
        task.set_phase(task_phase::running);
        return task.id;
    }

    /// The service has answered. Returns whether the partition is now being produced.
    bool register_as(partition_descriptor descriptor, bool is_holder_lost) {
        partition_record* record = find(descriptor.id);
        if (record && is_holder_lost) {
            end(*record, partition_state::lost, release_cause::holder_lost);
        }
        if (!record || !record->is_live()) {
            const release_cause cause = record ? record->cause : release_cause::unneeded;
            notices_.add(std::move(descriptor),
                         is_holder_lost ? release_cause::holder_lost : cause);
            return false;
        }
        record->descriptor = std::move(descriptor);
        if (record->descriptor.holder) held_.add(*record->descriptor.holder, *record);
        advance(*record, partition_state::producing);
        return true;
    }

    void finish(task_entry& task) {
        for (const partition_record& record : task.outputs) {
            if (record.state != partition_state::registering) continue;
            raise(errc::protocol_error, to_string(record.descriptor.id) +
                                            ", is still registering; wait for the task's outputs");
        }
        running_.remove(task.worker, task);
        task.set_phase(task_phase::finished);
        for (partition_record& record : task.outputs) {
            if (record.is_live()) advance(record, partition_state::finished);
            release_if_consumed(record);
        }
        for (const task_edge* edge : task.in_edges) {
            if (edge->unfinished > 0) continue;
            for (task_entry* producer : edge->producers) {
                if (edge->output >= producer->outputs.size()) continue;
                release_if_consumed(producer->outputs[edge->output]);
            }
        }
    }

    /// Returns false if it had ended already.
    bool end(partition_record& record, partition_state final, release_cause cause) {
        if (!record.is_live()) return false;
        const bool is_owed = record.state != partition_state::registering;
        --count(record.state);
        record.producer->end_output(record, final);
        record.cause = cause;
        if (record.descriptor.holder) held_.remove(*record.descriptor.holder, record);
        if (is_owed && final != partition_state::promoted) {
            notices_.add(std::move(record.descriptor), cause);  // the id and the holder stay
        }
        return true;
    }

    /// Gathers a loss in full before `restart` looks at it, so that one round is enough.
    struct damage {
        bool rerun_at_once = true;
        std::vector<task_entry*> failed{};
        recovery found{};
    };

    void lose(partition_record& record, release_cause cause, damage& into) {
        if (!end(record, partition_state::lost, cause)) return;
        into.found.lost.push_back(record.descriptor.id);
        if (into.rerun_at_once && record.producer->is_needed(record)) {
            into.failed.push_back(record.producer);
        }
    }

    void lose_worker(worker_id worker, damage& into) {
        const std::vector<partition_record*> held = held_.take(worker);
        into.found.lost.reserve(held.size());
        into.failed.reserve(held.size());
        for (std::size_t i = 0; i < held.size(); ++i) {
            prefetch_ahead(std::span(held).subspan(i));
            held[i]->slot = no_slot;
            lose(*held[i], release_cause::holder_lost, into);
        }
        for (task_entry* task : running_.take(worker)) {
            task->slot = no_slot;
            into.failed.push_back(task);
            for (auto& record : task->outputs) lose(record, release_cause::producer_failed, into);
        }
    }

    /// Returns to `waiting` the failed tasks, the producers of the inputs that they lack, and every
    /// task that has read from any of these, since another run may produce other data.
    recovery restart(damage&& cause) {
        std::vector<task_entry*> to_visit;
        to_visit.reserve(cause.failed.size());
        cause.found.rerun.reserve(cause.failed.size());
        const auto rerun = [&](task_entry* task) {
            if (task->phase == task_phase::waiting) return;
            reset(*task, release_cause::producer_failed);
            to_visit.push_back(task);
            cause.found.rerun.push_back({task->id.job, task->id.task});
        };
        for (task_entry* task : cause.failed) rerun(task);
        while (!to_visit.empty()) {
            const task_entry& task = *to_visit.back();
            to_visit.pop_back();
            for (const task_edge* edge : task.in_edges) {
                for (auto each = edge->producers.begin(); edge->lacking > 0; ++each) {
                    if ((*each)->is_lacking(*edge)) rerun(*each);
                }
            }
            for (const task_edge* edge : task.out_edges) {
                for (auto each = edge->consumers.begin(); edge->started > 0; ++each) {
                    rerun(*each);
                }
            }
        }
        return std::move(cause.found);
    }

    /// Releases what has not been promoted, and forgets the job.
    void end_job(job_id job) {
        for (auto& [number, task] : graph_of(job).tasks) reset(task, release_cause::unneeded);
        jobs_.erase(job);
    }

    [[nodiscard]] bool holds(worker_id worker) const { return held_.contains(worker); }
    [[nodiscard]] std::size_t live() const noexcept { return counts_[0] + counts_[1] + counts_[2]; }
    std::size_t& count(partition_state live) { return counts_[static_cast<std::size_t>(live)]; }

private:
    /// Among millions, a worker's records are not in the cache. Each line here loads an object
    /// whose pointer the next line will follow, `step` records later.
    static void prefetch_ahead(std::span<partition_record* const> records) noexcept {
        constexpr std::size_t step = 6;
        if (records.size() > 3 * step) prefetch_whole(*records[3 * step]);
        if (records.size() > 2 * step) prefetch_whole(*records[2 * step]->producer);
        if (records.size() > step) {
            prefetch_line(
                reinterpret_cast<std::uintptr_t>(records[step]->producer->out_edges.data()));
        }
    }

    static void prefetch_whole(const auto& object) noexcept {
        const auto address = reinterpret_cast<std::uintptr_t>(&object);
        for (std::size_t at = 0; at < sizeof object; at += 64) prefetch_line(address + at);
        prefetch_line(address + sizeof object - 1);
    }

    void advance(partition_record& record, partition_state next) {
        --count(record.state);
        ++count(record.state = next);
    }

    void release_if_consumed(partition_record& record) {
        if (record.state == partition_state::finished && !record.producer->is_needed(record)) {
            end(record, partition_state::released, release_cause::unneeded);
        }
    }

    void reset(task_entry& task, release_cause cause) {
        for (partition_record& record : task.outputs) end(record, partition_state::released, cause);
        running_.remove(task.worker, task);
        task.set_phase(task_phase::waiting);
    }

    release_queue<>& notices_;
    std::unordered_map<job_id, job_graph> jobs_;
    worker_index<partition_record> held_;  // by where the data is, not by who produced it
    worker_index<task_entry> running_;
    std::array<std::size_t, 3> counts_{};  // by live state
};

}  // namespace tidegate::detail
