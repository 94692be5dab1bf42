// Finds a checkpoint's sources, stages, sinks and edges in the flow that resumes from it, and
// refuses the changes that would lose what the checkpoint holds.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/evolve/saved_graph.hpp>

namespace tidegate::detail {

template <class = on_use>
class graph_match {
public:
    /// `checkpoint` is such as "checkpoint 7".
    [[gnu::cold]] graph_match(saved_graph<> stored, const flow_plan& plan,
                              std::span<const std::string> drop, std::string checkpoint)
        : old(std::move(stored)),
          now(plan),
          name(std::move(checkpoint)),
          old_part(now.parts.size(), no_index) {
        if (old.is_keyed_job != now.is_keyed_job) {
            refuse(std::string("is of a ") + (old.is_keyed_job ? "keyed_job" : "flow") +
                   ", and this job is not; " + std::string(how_to_start_over));
        }
        for (std::size_t part = 0; part < old.parts.size(); ++part) match_part(part, drop);
        for (std::size_t part = 0; part < now.parts.size(); ++part) {
            if (old_part[part] == no_index) check_is_new(part);
        }
        match_edges();
    }

    [[noreturn]] void refuse(const std::string& text) const {
        raise(errc::incompatible, name + ' ' + text);
    }

    [[noreturn]] void fail(const char* cause) const {
        raise(errc::damaged, name + " is damaged: " + cause);
    }

    /// What always works for a part that cannot go on from its checkpoint.
    [[nodiscard]] std::string how_to_replace(std::size_t part) const {
        if (now.is_keyed_job) return std::string(how_to_start_over);
        return "to start it afresh, give it another name and add \"" + now.parts[part].name +
               "\" to the option `drop`";
    }

    [[nodiscard]] bool is_unchanged() const noexcept {
        return is_identity(new_part, now.parts.size()) && is_identity(new_edge, now.edges.size());
    }

    const saved_graph<> old;
    const saved_graph<> now;
    const std::string name;
    // These have `no_index` for what the other graph lacks.
    std::vector<std::size_t> old_part;
    std::vector<std::size_t> new_part;
    std::vector<std::size_t> new_split;
    std::vector<std::size_t> new_edge;

private:
    static bool is_identity(const std::vector<std::size_t>& map, std::size_t size) noexcept {
        for (std::size_t index = 0; index < map.size(); ++index) {
            if (map[index] != index) return false;
        }
        return map.size() == size;
    }

    static bool has(std::span<const std::string> names, const std::string& wanted) {
        for (const std::string& each : names) {
            if (each == wanted) return true;
        }
        return false;
    }

    [[gnu::cold]] void match_part(std::size_t part, std::span<const std::string> drop) {
        const graph_part& stored = old.parts[part];
        const std::size_t found = now.part_named(stored.name);
        new_part.push_back(found);
        for (std::size_t split = 0; split < stored.splits; ++split) {
            new_split.push_back(found == no_index ? found : now.parts[found].first_split + split);
        }
        if (found != no_index) {
            old_part[found] = part;
            check_is_alike(part, found);
        } else if (!has(drop, stored.name)) {
            refuse("holds " + old.title(part) + ", which this flow lacks. Put it back or, to " +
                   "discard what the checkpoint holds for it, add \"" + stored.name +
                   "\" to the option `drop`");
        }
    }

    [[gnu::cold]] void check_is_alike(std::size_t part, std::size_t found) const {
        const graph_part& stored = old.parts[part];
        const graph_part& present = now.parts[found];
        std::string change;
        if (stored.role != present.role) {
            change = ", and this flow has " + now.title(found);
        } else if (stored.splits != present.splits) {
            change = " with " + std::to_string(stored.splits) + " splits, and this flow's has " +
                     std::to_string(present.splits);
        } else if (stored.kind != present.kind) {
            change =
                " of the kind '" + stored.kind + "', and this flow's is '" + present.kind + "'";
        } else {
            return;
        }
        refuse("holds " + old.title(part) + change + "; change it back or, " +
               how_to_replace(found));
    }

    /// A program that was rolled back would read a dropped source a second time, or go on with a
    /// stage that has lost its state.
    void check_is_new(std::size_t part) const {
        if (!has(old.former_parts, now.parts[part].name)) return;
        refuse("has nothing for " + now.title(part) + ", which an earlier deploy dropped. To " +
               "roll back, start from a savepoint that was made before that deploy. To " +
               "start it afresh, give it another name");
    }

    /// Several edges between two parts are matched in their order.
    [[gnu::cold]] void match_edges() {
        std::vector<std::size_t> is_taken(now.edges.size());
        for (const graph_edge& each : old.edges) {
            std::size_t found = 0;
            while (found < now.edges.size() &&
                   (is_taken[found] != 0 || now.edges[found].from != new_part[each.from] ||
                    now.edges[found].to != new_part[each.to])) {
                ++found;
            }
            if (found < now.edges.size()) is_taken[found] = 1;
            new_edge.push_back(found < now.edges.size() ? found : no_index);
        }
    }
};

}  // namespace tidegate::detail
