// Makes of a checkpoint what the program that resumes from it would have saved. It changes nothing
// that is stored, so the checkpoint stays valid for the program that wrote it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/evolve/new_inputs.hpp>
#include <tidegate/flow/detail/evolve/record_mover.hpp>
#include <tidegate/flow/detail/saved/saved_job.hpp>

namespace tidegate::detail {

template <class = on_use>
class job_evolution {
public:
    /// Refuses a graph or a type that cannot go on from the checkpoint. It reads no file.
    [[gnu::cold]] job_evolution(const checkpoint_manifest& manifest, const job_entries<>& entries,
                                flow_plan& plan, const job_options& options)
        : manifest_(manifest),
          plan_(plan),
          graphs_(stored_graph(entries, plan), plan, options.drop, entries.name),
          types_(graphs_, manifest.shapes, plan, options) {}

    /// Renumbers and converts `job`, and tells the plan what is left to do.
    [[gnu::cold]] void apply(saved_job& job) && {
        check_counts(job.record);
        const bool was_finished = job.record.is_finished();
        record_mover<> mover(graphs_, types_);
        mover.convert_values(job.queued);
        if (!graphs_.is_unchanged()) {
            const new_inputs<> inputs(graphs_, job.record);
            const std::uint64_t carried = mover.move(job.queued, inputs.joins_old_parts);
            job.record.next_number = std::max(job.record.next_number, carried);
            move_splits(job.record, inputs.starts, carried);
        }
        move_ends(job);
        if (was_finished && job.record.is_finished()) {
            check_nothing_is_added();
        } else if (types_.has_any || !graphs_.is_unchanged()) {
            // A dropped source may have held work back, and close() must save the change.
            job.record.is_drained = false;
        }
        tell_plan();
    }

private:
    /// A `keyed_job` always has the same graph, and version 1 does not store it.
    static saved_graph<> stored_graph(const job_entries<>& entries, const flow_plan& plan) {
        if (plan.is_keyed_job && entries.find("graph") == nullptr) return saved_graph<>(plan);
        return saved_graph<>(entries.fields_of("graph"));
    }

    void check_counts(const job_record& record) const {
        const saved_graph<>& old = graphs_.old;
        const std::size_t sinks = old.count(part_role::sink);
        if (record.splits.size() != old.splits || manifest_.sources.size() != old.splits ||
            record.rows.size() != sinks || manifest_.outputs.size() != sinks) {
            graphs_.refuse("is not this job's: it has other sources or outputs");
        }
    }

    /// A new split takes its turns from where the others are, or it would keep them waiting.
    [[gnu::cold]] void move_splits(job_record& record, const std::vector<event_time>& starts,
                                   std::uint64_t carried) const {
        std::uint64_t next_turn = 0;
        for (split_progress& each : record.splits) {
            each.turn += carried;
            next_turn = std::max(next_turn, each.turn + 1);
        }
        std::vector<split_progress> splits;
        for (std::size_t source = 0; source < starts.size(); ++source) {
            const std::size_t before = graphs_.old_part[source];
            for (std::size_t split = 0; split < graphs_.now.parts[source].splits; ++split) {
                splits.push_back(before != no_index
                                     ? record.splits[graphs_.old.parts[before].first_split + split]
                                     : split_progress{.turn = next_turn,
                                                      .watermark = starts[source],
                                                      .highest_finite_watermark = starts[source]});
            }
        }
        record.splits = std::move(splits);
    }

    /// The sources' positions, and the sinks' rows.
    [[gnu::cold]] void move_ends(saved_job& job) const {
        job.positions.resize(graphs_.now.splits);
        for (std::size_t split = 0; split < graphs_.old.splits; ++split) {
            const std::size_t now = graphs_.new_split[split];
            if (now != no_index) job.positions[now] = manifest_.sources[split].position;
        }
        std::vector<std::uint64_t> rows(plan_.sinks.size());
        for (std::size_t sink = 0; sink < rows.size(); ++sink) {
            const std::size_t part = graphs_.now.part_at(part_role::sink, sink);
            const std::size_t before = graphs_.old_part[part];
            pending_output output;
            if (before != no_index) {
                rows[sink] = job.record.rows[graphs_.old.parts[before].index];
                output = manifest_.outputs[graphs_.old.parts[before].index];
            }
            const type_change<>& change = types_.records[part];
            if (change.changes_bytes()) output.bytes = change.of_rows(output.bytes);
            job.outputs.push_back(std::move(output));
            plan_.sinks[sink].is_new = before == no_index;
        }
        job.record.rows = std::move(rows);
    }

    void check_nothing_is_added() const {
        for (std::size_t part = 0; part < graphs_.now.parts.size(); ++part) {
            if (graphs_.old_part[part] != no_index) continue;
            graphs_.refuse("is of a job that has finished, so the new " + graphs_.now.title(part) +
                           " would get nothing; " + std::string(how_to_start_over));
        }
    }

    [[gnu::cold]] void tell_plan() {
        for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
            type_change<>& change = types_.states[stage];
            plan_.stages[stage].upgrade_state = nullptr;
            if (change.changes_bytes()) plan_.stages[stage].upgrade_state = std::move(change);
        }
        plan_.former_shapes = std::move(types_.former_shapes);
        plan_.former_parts = graphs_.old.former_parts;
        for (std::size_t part = 0; part < graphs_.old.parts.size(); ++part) {
            if (graphs_.new_part[part] != no_index) continue;
            const graph_part& gone = graphs_.old.parts[part];
            plan_.former_parts.push_back(gone.name);
        }
    }

    const checkpoint_manifest& manifest_;
    flow_plan& plan_;
    const graph_match<> graphs_;
    type_changes<> types_;
};

}  // namespace tidegate::detail
