// One split's or subtask's copy of the user's code between a producer and its edges.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/routing.hpp>
#include <tidegate/flow/detail/plan.hpp>

namespace tidegate::detail {

template <class = on_use>
class segment {
public:
    struct edge {
        std::size_t id;  // in the plan
        record_kind kind;
        std::unique_ptr<edge_writer> writer;
    };

    /// The producer fills the first of `ports`, in the order in which the plan has them.
    segment(const flow_plan& plan, producer_id producer, const group_owners<>& owners) {
        std::vector<std::size_t> local(plan.ports.size(), no_index);
        for (std::size_t port = 0; port < local.size(); ++port) {
            if (plan.ports[port].producer != producer) continue;
            local[port] = ports.size();
            values_of_.push_back(ports.size());
            ports.emplace_back(*plan.ports[port].type);
        }
        const auto local_of = [&](std::size_t port) {
            return port == no_index ? port : local[port];
        };
        for (const step_plan& each : plan.steps) {
            const std::size_t from = local[each.from];
            if (from == no_index) continue;
            steps_.push_back({std::unique_ptr<flow_step>(each.code->clone()), from, edges.size(),
                              local_of(each.to_port), local_of(each.late_port)});
            steps_.back().gives_time = each.leaves_values;
            for (const std::size_t filled : {each.to_port, each.late_port}) {
                if (each.leaves_values && filled != no_index) values_of_[local[filled]] = from;
            }
            if (each.to_edge == no_index) continue;
            const edge_plan& along = plan.edges[each.to_edge];
            const record_kind kind =
                along.to_stage ? plan.stages[along.to].input : plan.sinks[along.to].input;
            edges.push_back(
                {each.to_edge, kind,
                 std::make_unique<routing_writer<>>(owners, kind.form, producer.is_stage)});
        }
        put_timing_first();
        std::vector<bool> is_read_later(ports.size());
        for (auto each = steps_.rbegin(); each != steps_.rend(); ++each) {
            each->is_last = !is_read_later[values_of_[each->from]];
            is_read_later[values_of_[each->from]] = true;
        }
    }

    /// Passes the producer's rows on to the edges, and empties the ports. If the user's code
    /// throws, `failed_at` is the stamp of the row.
    void run(split_timing* timing = nullptr) {
        if (timing != nullptr && !untimed_ports_.empty()) timing->rises = &rises_;
        for (const step& each : steps_) {
            if (ports[each.from].runs.empty()) continue;
            step_call call{ports[each.from], ports[values_of_[each.from]].values.at(0),
                           each.is_last};
            call.edge = each.to_port == no_index ? edges[each.edge].writer.get() : nullptr;
            call.out = each.to_port == no_index ? nullptr : &ports[each.to_port];
            call.late = each.late_port == no_index ? nullptr : &ports[each.late_port];
            call.timing = timing;
            try {
                each.code->run(call);
            } catch (...) {
                failed_at = call.failed_at;
                throw;
            }
            if (!rises_.empty()) stamp_untimed_ports();
        }
        for (rows& each : ports) each.clear();
    }

    void release_code() noexcept { steps_.clear(); }

    std::vector<rows> ports;
    std::vector<edge> edges;
    stamp failed_at;

private:
    struct step {
        std::unique_ptr<flow_step> code;
        std::size_t from;
        std::size_t edge;
        std::size_t to_port;
        std::size_t late_port;
        bool gives_time = false;
        bool is_last = true;  // to read its port's values
    };

    /// A split has one watermark, and its records have it in their stamps on every edge. So the
    /// steps that lead to the event time run before those that branch off on the way.
    void put_timing_first() {
        std::vector<bool> leads_to_time(ports.size());
        const auto is_on_the_way = [&](const step& one) {
            return one.gives_time || (one.to_port != no_index && leads_to_time[one.to_port]);
        };
        for (auto each = steps_.rbegin(); each != steps_.rend(); ++each) {
            if (is_on_the_way(*each)) leads_to_time[each->from] = true;
        }
        std::vector<step> ordered;
        for (const bool is_first : {true, false}) {
            for (step& each : steps_) {
                if (is_on_the_way(each) != is_first) continue;
                const bool branches_off = !is_first && leads_to_time[each.from];
                if (branches_off) untimed_ports_.push_back(each.from);
                ordered.push_back(std::move(each));
            }
        }
        steps_ = std::move(ordered);
    }

    void stamp_untimed_ports() {
        for (const std::size_t port : untimed_ports_) {
            const stamp* rise = rises_.begin();
            event_time watermark = start_of_time;
            for (const row_run& run : std::exchange(ports[port].runs, {})) {
                stamp at = run.first;
                for (std::size_t index = run.begin; index < run.end;
                     ++index, at.cause += run.step) {
                    for (; rise != rises_.end() && rise->cause < at.cause; ++rise)
                        watermark = rise->time;
                    at.time = std::max(at.time, watermark);
                    ports[port].add_to_runs(at, index);
                }
            }
        }
        rises_.clear();
    }

    std::vector<step> steps_;
    std::vector<std::size_t> untimed_ports_;  // from which steps branch off before the event time
    plain_vector<stamp> rises_;
    std::vector<std::size_t> values_of_;  // for each port, the port that holds its values
};

}  // namespace tidegate::detail
