// Draws a flow's sources, stages and sinks as a Mermaid flowchart.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <tidegate/flow/detail/plan.hpp>

namespace tidegate::detail {

template <class = on_use>
class flow_picture {
public:
    static std::string of(const flow_plan& plan) {
        std::string text = "flowchart LR\n";
        for (std::size_t index = 0; index < plan.sources.size(); ++index) {
            const std::size_t splits = plan.sources[index].splits.size();
            text += "    " + node("source", index) + "([" +
                    label(plan.sources[index].name,
                          splits > 1 ? std::to_string(splits) + " splits" : "") +
                    "])\n";
        }
        for (std::size_t index = 0; index < plan.stages.size(); ++index) {
            text += "    " + node("stage", index) + '[' +
                    label(plan.stages[index].name, plan.stages[index].kind) + "]\n";
        }
        for (std::size_t index = 0; index < plan.sinks.size(); ++index) {
            text += "    " + node("sink", index) + "[(" + label(plan.sinks[index].name) + ")]\n";
        }
        for (const step_plan& step : plan.steps) {
            if (step.to_edge != no_index)
                text += arrow(plan.edges[step.to_edge], plan.ports[step.from].contents);
        }
        return text;
    }

private:
    static std::string node(const char* role, std::size_t index) {
        return role + std::to_string(index + 1);
    }

    static std::string arrow(const edge_plan& edge, std::string_view contents) {
        const bool is_plain = contents == "the records" || contents == "the results";
        if (contents.starts_with("the ")) contents.remove_prefix(4);
        return "    " + node(edge.from.is_stage ? "stage" : "source", edge.from.index) + " -->" +
               (is_plain ? "" : '|' + label(contents) + '|') + ' ' +
               node(edge.to_stage ? "stage" : "sink", edge.to) + '\n';
    }

    /// Mermaid reads HTML, Markdown and commands in a label, so other ASCII is given by its number.
    static std::string label(std::string_view name, const std::string& note = {}) {
        std::string text = "\"";
        for (const char each : name) {
            const auto code = static_cast<unsigned char>(each);
            const bool is_letter = (code | 0x20U) >= 'a' && (code | 0x20U) <= 'z';
            const bool is_plain =
                is_letter || (each >= '0' && each <= '9') || each == ' ' || code > 127;
            text += is_plain ? std::string(1, each) : '#' + std::to_string(code) + ';';
        }
        return text + (note.empty() ? "" : "<br>" + note) + '"';
    }
};

}  // namespace tidegate::detail
