// A checkpoint knows a flow's parts by number. Its entry `graph` says what those numbers meant, so
// that a changed flow can find its own parts by name. docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/flow/detail/plan.hpp>
#include <tidegate/flow/detail/status_words.hpp>
#include <tidegate/flow/job_status.hpp>

namespace tidegate::detail {

struct graph_part {
    part_role role = part_role::source;
    std::string name{};
    std::string kind{};      // a stage's, or "text" or "rows" for a sink
    std::size_t splits = 0;  // a source's
    key_form form = key_form::none;

    // These two are not stored.
    std::size_t index = 0;        // among the parts of its role
    std::size_t first_split = 0;  // in the flow
};

struct graph_edge {
    std::size_t from = 0;  // indices of `parts`
    std::size_t to = 0;
};

template <class = on_use>
class saved_graph {
public:
    [[gnu::cold]] explicit saved_graph(const flow_plan& plan)
        : is_keyed_job(plan.is_keyed_job),
          former_shapes(plan.former_shapes),
          former_parts(plan.former_parts) {
        for (const source_plan& each : plan.sources) {
            add({part_role::source, each.name, "", each.splits.size()});
        }
        for (const stage_plan& each : plan.stages) {
            add({part_role::stage, each.name, each.kind, 0, each.input.form});
        }
        for (const sink_plan& each : plan.sinks) {
            add({part_role::sink, each.name, each.writer->takes_text ? "text" : "rows"});
        }
        for (const edge_plan& each : plan.edges) {
            edges.push_back({part_at(each.from.is_stage ? part_role::stage : part_role::source,
                                     each.from.index),
                             part_at(each.to_stage ? part_role::stage : part_role::sink, each.to)});
        }
    }

    [[gnu::cold]] explicit saved_graph(byte_reader in) : is_keyed_job(in.get_number(1) == 1) {
        for (std::size_t left = in.get_count(); left > 0; --left) read_part(in);
        for (std::size_t left = in.get_count(); left > 0; --left) read_edge(in);
        for (std::size_t left = in.get_count(); left > 0; --left) {
            former_shapes.push_back({std::string(in.get_string()), std::string(in.get_string())});
        }
        for (std::size_t left = in.get_count(); left > 0; --left) {
            former_parts.push_back(std::string(in.get_string()));
        }
        in.expect_end();
    }

    [[nodiscard, gnu::cold]] std::string encoded() const {
        byte_writer out;
        out.put_number(is_keyed_job ? 1 : 0);
        out.put_number(parts.size());
        for (const graph_part& each : parts) {
            out.put_number(std::uint64_t(each.role));
            out.put_string(each.name);
            out.put_string(each.kind);
            out.put_number(each.splits);
            out.put_number(std::uint64_t(each.form));
        }
        out.put_number(edges.size());
        for (const graph_edge& each : edges) {
            out.put_number(each.from);
            out.put_number(each.to);
        }
        out.put_number(former_shapes.size());
        for (const type_shape& each : former_shapes) {
            out.put_string(each.name);
            out.put_string(each.shape);
        }
        out.put_number(former_parts.size());
        for (const std::string& each : former_parts) out.put_string(each);
        return std::move(out).take();
    }

    [[nodiscard]] std::size_t count(part_role role) const noexcept {
        return counts_[std::size_t(role)];
    }

    /// `no_index` if there is no such part, as with the next two.
    [[nodiscard]] std::size_t part_at(part_role role, std::uint64_t index) const noexcept {
        if (index >= count(role)) return no_index;
        for (std::size_t earlier = 0; earlier < std::size_t(role); ++earlier) {
            index += counts_[earlier];
        }
        return index;
    }

    [[nodiscard]] std::size_t part_named(std::string_view name) const noexcept {
        for (std::size_t index = 0; index < parts.size(); ++index) {
            if (parts[index].name == name) return index;
        }
        return no_index;
    }

    /// The edge of a column in a stage's results.
    [[nodiscard]] std::size_t edge_leaving(std::size_t part, std::uint64_t column) const noexcept {
        for (std::size_t index = 0; index < edges.size(); ++index) {
            if (edges[index].from == part && column-- == 0) return index;
        }
        return no_index;
    }

    [[nodiscard]] std::size_t column_of(std::size_t edge) const noexcept {
        std::size_t column = 0;
        for (std::size_t index = 0; index < edge; ++index) {
            column += edges[index].from == edges[edge].from ? 1U : 0U;
        }
        return column;
    }

    /// The inputs of a stage or a sink, in the order in which `job_network` connects them. Each is
    /// its edge times `max_splits`, plus its split within the source.
    [[nodiscard, gnu::cold]] std::vector<std::size_t> inputs_of(std::size_t part) const {
        std::vector<std::size_t> inputs;
        for (std::size_t from = 0; from < part; ++from) {
            for (std::size_t split = 0; split == 0 || split < parts[from].splits; ++split) {
                for (std::size_t edge = 0; edge < edges.size(); ++edge) {
                    if (edges[edge].from != from || edges[edge].to != part) continue;
                    inputs.push_back(edge * max_splits + split);
                }
            }
        }
        return inputs;
    }

    /// Such as `stage "views"`.
    [[nodiscard]] std::string title(std::size_t part) const {
        return title_of(parts[part].role, parts[part].name);
    }

    bool is_keyed_job = false;
    std::vector<graph_part> parts;  // sources, stages and sinks; every edge leads to a later one
    std::vector<graph_edge> edges;
    std::vector<type_shape> former_shapes;
    std::vector<std::string> former_parts;
    std::size_t splits = 0;

private:
    void add(graph_part part) {
        part.index = counts_[std::size_t(part.role)]++;
        part.first_split = splits;
        splits += part.splits;
        parts.push_back(std::move(part));
    }

    void read_part(byte_reader& in) {
        graph_part part{part_role(in.get_number(std::uint64_t(part_role::sink))),
                        std::string(in.get_string()), std::string(in.get_string()),
                        in.get_number(carried_split - splits), key_form(in.get_number(UINT8_MAX))};
        if ((part.role == part_role::source) != (part.splits != 0) ||
            (!parts.empty() && part.role < parts.back().role) ||
            part_named(part.name) != no_index) {
            in.fail("a part of the graph is out of place");
        }
        add(std::move(part));
    }

    void read_edge(byte_reader& in) {
        const graph_edge edge{in.get_number(), in.get_number()};
        if (edge.from >= edge.to || edge.to >= parts.size() ||
            parts[edge.from].role == part_role::sink || parts[edge.to].role == part_role::source) {
            in.fail("an edge of the graph is out of place");
        }
        edges.push_back(edge);
    }

    std::size_t counts_[3] = {};
};

}  // namespace tidegate::detail
