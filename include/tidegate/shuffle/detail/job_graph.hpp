// One job's tasks, the partitions of their latest attempts, and who reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <unordered_map>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/shuffle/detail/worker_index.hpp>
#include <tidegate/shuffle/shuffle_service.hpp>
#include <tidegate/shuffle/tracker_options.hpp>

namespace tidegate::detail {

struct task_entry;

struct partition_record {
    [[nodiscard]] bool is_live() const noexcept { return state <= partition_state::finished; }

    task_entry* producer = nullptr;
    std::uint32_t slot = no_slot;  // among its holder's partitions
    partition_state state = partition_state::registering;
    release_cause cause = release_cause::unneeded;  // once it has ended
    partition_descriptor descriptor;
    partition_options options;
};

/// The counts let a recovery pass over an edge that has nothing for it, however wide it is.
struct task_edge {
    std::vector<task_entry*> producers;
    std::vector<task_entry*> consumers;
    std::uint32_t output = 0;
    bool read_once = false;
    std::ptrdiff_t started = 0;     // consumers that are not waiting
    std::ptrdiff_t unfinished = 0;  // consumers that have not finished
    std::ptrdiff_t lacking = 0;     // producers for which `is_lacking` holds
};

enum class task_phase : std::uint8_t { waiting, running, finished };

struct task_entry {
    /// Whether this task must run again for a consumer on `edge` to do so.
    [[nodiscard]] bool is_lacking(const task_edge& edge) const noexcept {
        return phase != task_phase::waiting &&
               (edge.read_once || edge.output >= outputs.size() || !outputs[edge.output].is_live());
    }

    /// A partition that nobody is known to read is needed until it is released.
    [[nodiscard]] bool is_needed(const partition_record& record) const noexcept {
        bool has_readers = false;
        for (const task_edge* edge : out_edges) {
            if (edge->output != record.descriptor.id.output) continue;
            if (edge->unfinished > 0) return true;
            has_readers = true;
        }
        return !has_readers || record.options.keep_in;
    }

    void count_as_producer(task_edge& edge, int sign) const noexcept {
        if (is_lacking(edge)) edge.lacking += sign;
    }

    void count_as_consumer(task_edge& edge, int sign) const noexcept {
        if (phase != task_phase::waiting) edge.started += sign;
        if (phase != task_phase::finished) edge.unfinished += sign;
    }

    void set_phase(task_phase next) noexcept {
        count_everywhere(-1);
        phase = next;
        count_everywhere(+1);
    }

    void end_output(partition_record& record, partition_state final) const noexcept {
        for (task_edge* edge : out_edges) {
            if (edge->output == record.descriptor.id.output && !edge->read_once) ++edge->lacking;
        }
        record.state = final;
    }

    void count_everywhere(int sign) const noexcept {
        for (task_edge* edge : out_edges) count_as_producer(*edge, sign);
        for (task_edge* edge : in_edges) count_as_consumer(*edge, sign);
    }

    task_attempt id;
    task_phase phase = task_phase::waiting;  // while waiting, no output is live
    std::uint32_t slot = no_slot;            // among its worker's running tasks
    worker_id worker = 0;
    std::vector<partition_record> outputs;
    std::vector<task_edge*> out_edges;
    std::vector<task_edge*> in_edges;
};

struct job_graph {
    template <class = on_use>
    task_entry& entry(const task_id& id) {
        task_entry& found = tasks[id.task];
        found.id.job = id.job;
        found.id.task = id.task;
        return found;
    }

    template <class = on_use>
    void connect(job_id job, const task_connection& wanted) {
        if (wanted.producers.empty() || wanted.consumers.empty()) {
            raise(errc::invalid_argument, "a connection needs a producer and a consumer");
        }
        task_edge& edge = edges.emplace_back();
        edge.output = wanted.output;
        edge.read_once = wanted.read_once;
        for (const std::uint32_t number : wanted.producers) {
            task_entry& task = *edge.producers.emplace_back(&entry({job, number}));
            task.out_edges.push_back(&edge);
            task.count_as_producer(edge, +1);
        }
        for (const std::uint32_t number : wanted.consumers) {
            task_entry& task = *edge.consumers.emplace_back(&entry({job, number}));
            task.in_edges.push_back(&edge);
            task.count_as_consumer(edge, +1);
        }
    }

    // Both keep their elements in place as they grow.
    std::unordered_map<std::uint32_t, task_entry> tasks;
    std::deque<task_edge> edges;
};

}  // namespace tidegate::detail
