// Refuses a flow that cannot run.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <tidegate/core/detail/codec/shape_tree.hpp>
#include <tidegate/flow/detail/evolve/saved_graph.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

template <class = on_use>
class plan_check {
public:
    /// Returns the options with the job's own setting added.
    static job_options checked(const flow_plan& plan, job_options options) {
        check_key_groups(options.subtasks, options.key_groups);
        require_positive(options.max_in_flight, "max_in_flight");
        require_positive(options.max_per_key, "max_per_key");
        require_positive(options.channel_capacity, "channel_capacity");
        require_positive(options.max_pending_output, "max_pending_output");
        if (std::min({options.status_every, options.overdue_after, options.record_timeout}) <=
            duration::zero()) {
            refuse("status_every, overdue_after and record_timeout must be above zero");
        }
        check_size(plan);
        for (std::size_t port = 0; port < plan.ports.size(); ++port) check_readers(plan, port);
        options.settings.push_back({"key_groups", std::to_string(options.key_groups)});
        if (!plan.is_keyed_job && !options.header.empty()) {
            refuse(
                "a flow has no header of its own; give it to write(name, sink, {.header = text})");
        }
        check_changes(plan, options);
        return options;
    }

    /// Whether every run gives the same rows.
    static bool is_repeatable(const flow_plan& plan) noexcept {
        for (const source_plan& source : plan.sources) {
            if (source.options.idle_after != duration::max()) return false;
            const bool is_alone = plan.sources.size() == 1 && source.splits.size() == 1;
            for (const auto& split : source.splits) {
                if (split->is_endless && !source.has_time && !is_alone) return false;
            }
        }
        return true;
    }

private:
    [[noreturn]] static void refuse(const std::string& text) {
        raise(errc::invalid_argument, text);
    }

    static void check_size(const flow_plan& plan) {
        if (plan.sources.empty())
            refuse("the flow has no source; begin with flow.read(name, source)");
        std::size_t splits = 0;
        for (const source_plan& source : plan.sources) {
            splits += source.splits.size();
            const source_options& options = source.options;
            if (source.splits.empty()) refuse("source \"" + source.name + "\" has no split");
            if (options.idle_after <= duration::zero() ||
                (options.time_follows_clock && options.idle_after == duration::max())) {
                refuse("source \"" + source.name + "\" needs an idle_after above zero");
            }
        }
        if (splits > carried_split || plan.stages.size() >= max_stages ||
            plan.edges.size() > max_edges) {
            refuse("a flow can have 4095 splits, 4095 stages, and 65535 connections between them");
        }
    }

    static void check_readers(const flow_plan& plan, std::size_t index) {
        const port_plan& port = plan.ports[index];
        std::size_t readers = 0;
        for (const step_plan& step : plan.steps) readers += step.from == index ? 1 : 0;
        if (readers == 0 && !port.is_discarded) {
            refuse("nothing reads " + port.contents + " of " + plan.name_of(port.producer) +
                   "; end the stream with write(), or with discard() if it is not wanted");
        }
    }

    [[gnu::cold]] static void check_changes(const flow_plan& plan, const job_options& options) {
        const saved_graph<> graph(plan);
        for (const std::string& name : options.drop) {
            if (graph.part_named(name) == no_index) continue;
            refuse("the option `drop` names \"" + name + "\", which the job still has; to start " +
                   "a part afresh, give it another name");
        }
        for (const type_upgrade& each : options.upgrades) {
            if (!each.convert) refuse("an upgrade is empty; make it with tidegate::upgrade<Old>");
            if (!each.part.empty() && graph.part_named(each.part) == no_index) {
                refuse("an upgrade is for \"" + each.part + "\", and the job has no such part");
            }
            if (shape_tree<>(each.from.shape).is_same(0, shape_tree<>(each.to.shape), 0)) {
                refuse("an upgrade has the shape " + each.from.shape + " on both sides, so no " +
                       "checkpoint can show whether it has run; rename a field of the new type");
            }
        }
    }
};

}  // namespace tidegate::detail
