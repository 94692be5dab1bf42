// Puts the results of a stage's subtasks into the order that one subtask would have given them, and
// passes them on. It gives each timer's key a rank, so later parts compare numbers and not keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/part.hpp>

namespace tidegate::detail {

template <class = on_use>
class collector final : public job_part<> {
public:
    /// Where the records of one column go.
    struct edge {
        std::size_t first_channel = 0;  // among `outputs`
        std::uint64_t first_order = 0;
    };

    collector(job_control<>& control, std::size_t stage, std::vector<record_kind> kinds)
        : job_part(control, {part_kind::collector, stage}, std::move(kinds),
                   {stamp::timers_of(stage), control.plan.stages[stage].input.form}) {}

    std::vector<edge> edges;
    std::uint64_t next_number = 0;  // for ranks and orders alike

private:
    std::size_t work(const stamp& limit) override {
        const std::size_t room = std::min(outputs.room(now()), max_turn);
        std::size_t steps = 0;
        for (; !inputs.first().empty() && inputs.first().next < limit; ++steps) {
            const auto& from = inputs.first();
            const bool is_new = has_new_cause(from);
            // A receiver may need all of one cause before it can take anything, so a full channel
            // never stops a cause halfway. After a restart, the first cause may be half done.
            if (is_new && steps >= room && cause_) {
                if (steps != 0) yield();
                break;
            }
            if (is_new) begin_cause(from);
            pass_on(from);
            inputs.take(1);
        }
        frontier = inputs.first().next;
        if (frontier != stamp::last()) {
            frontier.cause += frontier.cause == order().own_timers ? next_number : 0;
            frontier.order = next_number;
        }
        outputs.send(frontier);
        return steps;
    }

    [[nodiscard]] bool has_new_cause(const merged_inputs<>::input& from) const {
        if (!cause_ || !from.next.has_cause_of(*cause_)) return true;
        if (from.next.cause != order().own_timers) return false;
        if (!order().counts_keys(from.next)) return from.next.order != cause_->order;
        return from.batch().timer_keys[from.next.order]->encoded != timer_key_;
    }

    void begin_cause(const merged_inputs<>::input& from) {
        cause_ = from.next;
        rank_ = from.next.cause == order().own_timers ? next_number : 0;
        if (order().counts_keys(from.next)) {
            timer_key_ = from.batch().timer_keys[from.next.order]->encoded;
        }
    }

    void pass_on(const merged_inputs<>::input& from) {
        batch_of_records& in = from.batch();
        const record_header& header = in.headers[from.taken];
        const edge& along = edges[header.column];
        const std::size_t channel = control().owners.subtask_for(header.group);  // 0 for a sink
        batch_of_records& out = *outputs.batches()[along.first_channel + channel];

        record_header& sent = out.headers.add() = header;
        sent.at.cause += rank_;
        sent.at.order = along.first_order + next_number++;
        sent.column = 0;
        if (kinds()[header.column].form == key_form::bytes)
            sent.key = out.add_key(in.key_of(header));
        out.columns[0].append_moved(in.columns[header.column].take_next());
    }

    void save(part_snapshot& into) override { into.next_number = next_number; }

    std::optional<stamp> cause_;  // of the last result, before it had a rank
    std::string timer_key_;
    std::uint64_t rank_ = 0;
};

}  // namespace tidegate::detail
