// A stage has fired its timers and closed its windows up to some time, and nothing may reach it
// from before that time. So a new source starts at that time, and an old part that is further back
// cannot be connected to the stage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <tidegate/flow/detail/evolve/graph_match.hpp>
#include <tidegate/flow/detail/saved/job_record.hpp>

namespace tidegate::detail {

template <class = on_use>
class new_inputs {
public:
    /// `record` has the checkpoint's numbering.
    [[gnu::cold]] new_inputs(const graph_match<>& graphs, const job_record& record)
        : starts(graphs.now.count(part_role::source), start_of_time),
          graphs_(graphs),
          record_(record) {
        for (std::size_t part = 0; part < graphs.now.parts.size(); ++part) {
            const bool is_stage = graphs.now.parts[part].role == part_role::stage;
            if (is_stage && graphs.old_part[part] != no_index) check_inputs_of(part);
        }
    }

    std::vector<event_time> starts;  // the first watermark of each source, if it is new
    /// Whether an old part now leads to a stage that did not wait for it before.
    bool joins_old_parts = false;

private:
    using part_set = std::vector<std::size_t>;  // 1 for each part that is in it

    /// `part`, and those that lead to it. With `both_ways`, all that edges join to it.
    [[nodiscard, gnu::cold]] part_set old_parts_behind(std::size_t part, bool both_ways) const {
        part_set found(graphs_.old.parts.size());
        found[part] = 1;
        for (bool has_grown = true; std::exchange(has_grown, false);) {
            for (const graph_edge& edge : graphs_.old.edges) {
                if (found[edge.from] == found[edge.to]) continue;
                if (found[edge.to] == 0 && !both_ways) continue;
                found[edge.from] = found[edge.to] = 1;
                has_grown = true;
            }
        }
        return found;
    }

    [[nodiscard]] stamp slowest_split(const part_set& among) const {
        stamp slowest = stamp::last();
        for (std::size_t part = 0; part < among.size(); ++part) {
            const graph_part& source = graphs_.old.parts[part];
            for (std::size_t index = 0; among[part] != 0 && index < source.splits; ++index) {
                const std::size_t split = source.first_split + index;
                const split_progress& its = record_.splits[split];
                if (its.has_ended) continue;
                slowest = std::min(slowest, stamp::of_record(its.watermark, its.turn, split));
            }
        }
        return slowest;
    }

    /// Goes back from an old stage through the new ones.
    [[gnu::cold]] void check_inputs_of(std::size_t stage) {
        const part_set waited_for = old_parts_behind(graphs_.old_part[stage], false);
        const stamp reached = slowest_split(waited_for);  // at most
        part_set feeds(stage + 1);
        feeds[stage] = 1;
        for (std::size_t part = stage + 1; part-- > 0;) {
            if (feeds[part] == 0) continue;
            const std::size_t before = graphs_.old_part[part];
            if (part != stage && before != no_index) {
                if (waited_for[before] == 0) check_is_not_behind(part, stage, reached);
            } else if (graphs_.now.parts[part].role == part_role::source) {
                if (reached.time == end_of_time) refuse(part, stage, "has seen its input end");
                starts[part] = std::max(starts[part], reached.time);
            }
            if (part != stage && before != no_index) continue;
            for (const graph_edge& edge : graphs_.now.edges) {
                if (edge.to == part) feeds[edge.from] = 1;
            }
        }
    }

    /// All that is known of a stage is that it has worked up to the cut of an aligned barrier.
    void check_is_not_behind(std::size_t part, std::size_t stage, const stamp& reached) {
        joins_old_parts = true;
        const bool is_stage = graphs_.now.parts[part].role == part_role::stage;
        if (is_stage && !record_.is_drained) {
            graphs_.refuse("was taken with work left undone, so " + graphs_.now.title(part) +
                           " cannot be connected to " + graphs_.now.title(stage) +
                           ". Run the old program with aligned barriers, and stop it with close()");
        }
        const stamp least = slowest_split(old_parts_behind(graphs_.old_part[part], is_stage));
        if (is_stage ? least < reached : least.time < reached.time) {
            refuse(part, stage, "may be further on in event time");
        }
    }

    [[noreturn]] void refuse(std::size_t part, std::size_t stage, const char* cause) const {
        graphs_.refuse("holds " + graphs_.now.title(stage) + ", which " + cause + ", so " +
                       graphs_.now.title(part) + " cannot be connected to it; " +
                       graphs_.how_to_replace(stage));
    }

    const graph_match<>& graphs_;
    const job_record& record_;
};

}  // namespace tidegate::detail
