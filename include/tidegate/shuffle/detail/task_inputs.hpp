// What a task would read if it started now.
#pragma once

#include <algorithm>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/shuffle/detail/job_graph.hpp>
#include <tidegate/shuffle/partition_error.hpp>

namespace tidegate::detail {

/// Whether waiting is of no more use: the output can be read, or is gone.
inline bool has_delivered(const task_entry& producer, const task_edge& edge) noexcept {
    if (producer.phase != task_phase::running) return producer.phase == task_phase::finished;
    if (edge.output >= producer.outputs.size()) return false;
    const partition_record& record = producer.outputs[edge.output];
    return record.options.kind == partition_kind::hybrid &&
           record.state == partition_state::producing;
}

inline bool is_ready(const task_entry& task) noexcept {
    if (task.phase != task_phase::waiting) return false;
    for (const task_edge* edge : task.in_edges) {
        for (const task_entry* producer : edge->producers) {
            if (!has_delivered(*producer, *edge)) return false;
        }
    }
    return true;
}

template <class = on_use>
std::vector<partition_descriptor> inputs_of(const task_entry& task) {
    std::vector<partition_descriptor> inputs;
    for (const task_edge* edge : task.in_edges) {
        for (const task_entry* producer : edge->producers) {
            const task_attempt& from = producer->id;
            if (!has_delivered(*producer, *edge)) {
                raise(errc::protocol_error,
                      to_string(task_id{from.job, from.task}) +
                          " has not produced its output; ask is_ready() first");
            }
            if (edge->output >= producer->outputs.size() ||
                producer->outputs[edge->output].options.kind == partition_kind::pipelined) {
                raise(errc::invalid_argument, to_string(task_id{from.job, from.task}) +
                                                  " was started without a tracked output " +
                                                  std::to_string(edge->output));
            }
            const partition_record& record = producer->outputs[edge->output];
            if (!record.is_live()) {
                throw partition_error(record.descriptor.id, "it is held no more");
            }
            inputs.push_back(record.descriptor);
        }
    }
    return inputs;
}

}  // namespace tidegate::detail
