// Makes the parts of a running job from its plan, and joins them with channels.
//
//     splits => a stage's subtasks => its collector => the next stage's subtasks => ... => a sink
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/collector.hpp>
#include <tidegate/flow/detail/engine/plain_subtask.hpp>
#include <tidegate/flow/detail/engine/sink_part.hpp>

namespace tidegate::detail {

template <std::derived_from<subtask<>> Subtask>
subtask<>* make_subtask(job_control<>& control, intake<>& sources, std::size_t stage,
                        std::size_t number, job_state<>& state) {
    return new Subtask(control, sources, stage, number, state);
}

struct subtask_maker {
    subtask<>* (*make)(job_control<>&, intake<>&, std::size_t, std::size_t, job_state<>&);
};

/// Nothing runs until the intake is started.
template <class = on_use>
class job_network {
public:
    struct stage {
        std::vector<std::unique_ptr<subtask<>>> subtasks;
        std::unique_ptr<collector<>> results;
    };

    job_network(job_control<>& control, job_state<>& state, std::uint64_t next_number)
        : sources(control), control_(control), next_number_(next_number) {
        for (std::size_t index = 0; index < control.plan.stages.size(); ++index) {
            add_stage(index, state);
        }
        for (std::size_t index = 0; index < control.plan.sinks.size(); ++index) {
            sinks.push_back(std::make_unique<sink_part<>>(control, index));
            parts.push_back(sinks.back().get());
        }
        for (const auto& each : sources.splits) connect_split(*each);
        for (stage& each : stages) connect_collector(each);
        find_pieces();
        find_sources_of_stages();
    }

    intake<> sources;
    std::vector<stage> stages;
    std::vector<std::unique_ptr<sink_part<>>> sinks;
    std::vector<job_part<>*> parts;  // all of those in the stages, and the sinks

private:
    [[nodiscard]] const flow_plan& plan() const noexcept { return control_.plan; }

    void add_stage(std::size_t index, job_state<>& state) {
        const subtask_maker* const waiting = plan().stages[index].waiting;
        const auto make = waiting != nullptr ? waiting->make : &make_subtask<plain_subtask<>>;
        stage& added = stages.emplace_back();
        for (std::size_t number = 0; number < control_.options.subtasks; ++number) {
            added.subtasks.emplace_back(make(control_, sources, index, number, state));
            parts.push_back(added.subtasks.back().get());
        }
        std::vector<record_kind> kinds;
        for (const auto& edge : added.subtasks[0]->after.edges) kinds.push_back(edge.kind);
        added.results = std::make_unique<collector<>>(control_, index, kinds);
        added.results->next_number = next_number_;
        parts.push_back(added.results.get());

        for (const auto& each : added.subtasks) {
            each->outputs.add(added.results->inputs.add(each.get()).channel, *added.results, kinds,
                              0);
            std::uint16_t column = 0;
            for (const auto& edge : each->after.edges) {
                edge.writer->batches = each->outputs.batches();
                edge.writer->column_index = column++;
            }
        }
    }

    /// Gives the sender a channel to each receiver of the edge.
    void connect(sleeper& sender, channel_outputs<>& outputs, const segment<>::edge& edge,
                 std::uint64_t first_order) {
        const auto connect_to = [&](job_part<>& receiver) {
            outputs.add(receiver.inputs.add(&sender).channel, receiver, {edge.kind}, first_order);
        };
        const edge_plan& along = plan().edges[edge.id];
        if (!along.to_stage) return connect_to(*sinks[along.to]);
        for (const auto& each : stages[along.to].subtasks) connect_to(*each);
    }

    void connect_split(intake<>::split& from) {
        std::vector<std::size_t> first_channels;
        for (const auto& edge : from.worker.after.edges) {
            first_channels.push_back(from.outputs.size());
            connect(from, from.outputs, edge, 0);
        }
        auto first_channel = first_channels.begin();
        for (const auto& edge : from.worker.after.edges) {
            edge.writer->batches = from.outputs.batches() + *first_channel++;
            edge.writer->next_order = stamp::first_of_edge(edge.id) + next_number_;
            edge.writer->order_step = 1;
        }
        from.next_number = next_number_;
    }

    void connect_collector(stage& from) {
        collector<>& results = *from.results;
        for (const auto& edge : from.subtasks[0]->after.edges) {
            results.edges.push_back({results.outputs.size(), stamp::first_of_edge(edge.id)});
            connect(results, results.outputs, edge, stamp::first_of_edge(edge.id));
        }
    }

    /// Each piece of the flow has its own cut at a barrier, so pieces do not wait for each other.
    void find_pieces() {
        const std::size_t first_stage = plan().sources.size();
        const std::size_t first_sink = first_stage + stages.size();
        const std::vector<std::size_t> piece = plan().pieces();
        control_.cuts.resize(piece.size());
        for (const auto& each : sources.splits) each->piece = piece[each->source];
        for (job_part<>* each : parts) {
            const part_id& id = each->id();
            each->piece = piece[id.index + (id.kind == part_kind::sink ? first_sink : first_stage)];
        }
    }

    /// The edges into a stage come before the edges out of it.
    void find_sources_of_stages() {
        auto& reaches = sources.sources_of_stage;
        reaches.assign(stages.size(), std::vector<bool>(plan().sources.size()));
        for (const edge_plan& edge : plan().edges) {
            for (std::size_t source = 0; edge.to_stage && source < plan().sources.size();
                 ++source) {
                const bool comes_here = edge.from.is_stage ? bool(reaches[edge.from.index][source])
                                                           : edge.from.index == source;
                if (comes_here) reaches[edge.to][source] = true;
            }
        }
    }

    job_control<>& control_;
    const std::uint64_t next_number_;
};

}  // namespace tidegate::detail
