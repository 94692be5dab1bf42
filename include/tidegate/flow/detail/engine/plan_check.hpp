// Refuses a flow that cannot run, and says what about a flow must not change between its runs.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/job_options.hpp>

namespace tidegate::detail {

template <class = on_use>
class plan_check {
public:
    /// Returns the options with the flow's own settings added.
    static job_options checked(const flow_plan& plan, job_options options) {
        check_key_groups(options.subtasks, options.key_groups);
        require_positive(options.max_in_flight, "max_in_flight");
        require_positive(options.max_per_key, "max_per_key");
        require_positive(options.channel_capacity, "channel_capacity");
        require_positive(options.max_pending_output, "max_pending_output");
        check_size(plan);
        for (std::size_t port = 0; port < plan.ports.size(); ++port) check_readers(plan, port);
        options.settings.push_back({"key_groups", std::to_string(options.key_groups)});
        if (plan.is_keyed_job) return options;
        if (!options.header.empty()) {
            refuse(
                "a flow has no header of its own; give it to write(name, sink, {.header = text})");
        }
        add_settings(plan, options.settings);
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
        if (splits > max_splits || plan.stages.size() >= max_stages ||
            plan.edges.size() > max_edges) {
            refuse("a flow can have 4096 splits, 4095 stages, and 65535 connections between them");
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

    /// A checkpoint's stamps know the parts and their edges by number.
    static void add_settings(const flow_plan& plan, std::vector<job_setting>& settings) {
        std::string parts;
        for (const source_plan& each : plan.sources) {
            parts += each.name + ", ";
            settings.push_back(
                {"number of splits of " + each.name, std::to_string(each.splits.size())});
        }
        for (const stage_plan& each : plan.stages) {
            parts += each.name + ", ";
            settings.push_back({"kind of stage " + each.name, each.kind});
        }
        for (const sink_plan& each : plan.sinks) parts += each.name + ", ";
        std::string edges;
        for (const edge_plan& edge : plan.edges) {
            const auto [is_stage, index] = edge.from;
            edges += (is_stage ? plan.stages[index].name : plan.sources[index].name) + " -> " +
                     (edge.to_stage ? plan.stages[edge.to].name : plan.sinks[edge.to].name) + ", ";
        }
        settings.push_back({"list of parts", parts.substr(0, parts.size() - 2)});
        settings.push_back({"list of connections", edges.substr(0, edges.size() - 2)});
    }
};

}  // namespace tidegate::detail
