// Gives a checkpoint's queued records their places and their stamps in a changed flow.
//
// A record goes to the stage or sink that it was on its way to. If its edge is gone, it goes into
// one more input of that part, which has no sender.
//
// Every channel must stay in the order of its stamps, with the queued records before all that its
// sender will send. If the parts have kept their order, new numbers in the stamps are enough.
// Otherwise the records are *carried*: they are stamped again, in their old order, as the first
// records of their time. Those that a timer caused become records of the time before, since that
// puts them ahead of the timers of every stage, whatever its new number.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/evolve/type_changes.hpp>
#include <tidegate/flow/detail/saved/queued_record.hpp>

namespace tidegate::detail {

template <class = on_use>
class record_mover {
public:
    record_mover(const graph_match<>& graphs, const type_changes<>& types)
        : graphs_(graphs), old_(graphs.old), now_(graphs.now), types_(types) {}

    /// Leaves out the records for parts that were dropped.
    [[gnu::cold]] void convert_values(std::vector<queued_record>& records) const {
        std::size_t kept = 0;
        for (queued_record& each : records) {
            const std::size_t part = graphs_.new_part[destination(each)];
            if (part == no_index) continue;
            const type_change<>& change = types_.records[part];
            if (change.changes_bytes()) each.value = change(each.value);
            std::swap(records[kept++], each);
        }
        while (records.size() > kept) records.pop_back();
    }

    /// Returns how many turns and orders the carried records have taken, from 0.
    [[gnu::cold]] std::uint64_t move(std::vector<queued_record>& records, bool must_carry) {
        must_carry = must_carry || !keeps_order(graphs_.new_split) ||
                     !keeps_order(graphs_.new_edge) || !keeps_order_of_stages();
        std::vector<ordered> all;
        all.reserve(records.size());
        for (queued_record& each : records) {
            const stamp before = each.at;
            ordered one{&each, before};
            const bool was_unranked = is_unranked(each);
            const bool keeps_edge =
                each.kind == part_kind::collector ? move_result(one) : move_input(each);
            if (was_unranked && keeps_edge) {
                each.at.cause = stamp::timers_of(each.index);
                continue;
            }
            must_carry = must_carry || !keeps_edge || !renumber(each.at);
            all.push_back(one);
        }
        if (!must_carry) return 0;
        carry(all);
        return all.size();
    }

private:
    /// A record, and its place in the old order.
    struct ordered {
        queued_record* record;
        stamp at;
        /// For a result that leaves its collector, which would have ranked and numbered it.
        std::uint64_t timer_key = 0;
        std::uint64_t order_in_stage = 0;
    };

    static constexpr std::uint64_t rank_bits = stamp::timers_of(1) - 1;
    static constexpr std::uint64_t count_bits = stamp::first_of_edge(1) - 1;

    [[nodiscard]] std::size_t checked(std::size_t index) const {
        if (index == no_index) graphs_.fail("it has a record with no place to go");
        return index;
    }

    /// The old part that has the record.
    [[nodiscard]] std::size_t holder(const queued_record& record) const {
        const bool is_sink = record.kind == part_kind::sink;
        return checked(old_.part_at(is_sink ? part_role::sink : part_role::stage, record.index));
    }

    [[nodiscard]] std::size_t destination(const queued_record& record) const {
        if (record.kind != part_kind::collector) return holder(record);
        return old_.edges[checked(old_.edge_leaving(holder(record), record.column))].to;
    }

    static bool is_unranked(const queued_record& record) noexcept {
        return record.kind == part_kind::collector &&
               record.at.cause == stamp::timers_of(record.index);
    }

    static bool keeps_order(std::span<const std::size_t> map) noexcept {
        std::size_t least = 0;
        for (const std::size_t each : map) {
            if (each == no_index) continue;
            if (each < least) return false;
            least = each;
        }
        return true;
    }

    [[nodiscard]] bool keeps_order_of_stages() const noexcept {
        return keeps_order(
            std::span(graphs_.new_part)
                .subspan(old_.count(part_role::source), old_.count(part_role::stage)));
    }

    /// The records of one part follow each other, so only its inputs are remembered.
    void look_at(std::size_t old_part) {
        if (std::exchange(part_, old_part) == old_part) return;
        old_inputs_ = old_.inputs_of(old_part);
        new_inputs_ = now_.inputs_of(graphs_.new_part[old_part]);
    }

    void send_to_extra_input(queued_record& record, std::size_t old_part) {
        look_at(old_part);
        const graph_part& to = now_.parts[graphs_.new_part[old_part]];
        record.kind = to.role == part_role::sink ? part_kind::sink : part_kind::subtask;
        record.index = to.index;
        record.input = new_inputs_.size();
        record.column = 0;
    }

    /// Returns whether the record is still on its edge, as does the next.
    bool move_input(queued_record& record) {
        const std::uint64_t before = record.input;
        send_to_extra_input(record, holder(record));
        if (before >= old_inputs_.size()) return false;
        const std::size_t edge = graphs_.new_edge[old_inputs_[before] / max_splits];
        if (edge == no_index) return false;
        const std::size_t wanted = edge * max_splits + old_inputs_[before] % max_splits;
        for (record.input = 0; new_inputs_[record.input] != wanted;) ++record.input;
        return true;
    }

    bool move_result(ordered& result) {
        queued_record& record = *result.record;
        const std::size_t stage = holder(record);
        const std::size_t old_edge = old_.edge_leaving(stage, record.column);
        if (const std::size_t edge = graphs_.new_edge[old_edge]; edge != no_index) {
            record.index = now_.parts[now_.edges[edge].from].index;
            record.column = now_.column_of(edge);
            return true;
        }
        if (is_unranked(record)) {
            result.at.cause |= rank_bits;
            result.timer_key = old_.parts[stage].form == key_form::bytes ? 0 : record.at.order;
        } else {
            result.order_in_stage = record.at.order;
        }
        result.at.order = stamp::first_of_edge(old_edge) | count_bits;
        send_to_extra_input(record, old_.edges[old_edge].to);
        return false;
    }

    /// False if the stamp names something that is gone.
    bool renumber(stamp& at) const {
        const std::size_t old_edge = at.order / stamp::first_of_edge(1);
        if (old_edge >= old_.edges.size() || graphs_.new_edge[old_edge] == no_index) return false;
        at.order = stamp::first_of_edge(graphs_.new_edge[old_edge]) | (at.order & count_bits);
        if (at.is_record()) {
            if (at.split() >= old_.splits || graphs_.new_split[at.split()] == no_index)
                return false;
            at.cause = stamp::of_record(at.time, at.turn(), graphs_.new_split[at.split()]).cause;
            return true;
        }
        const std::size_t stage =
            graphs_.new_part[checked(old_.part_at(part_role::stage, at.stage()))];
        if (stage == no_index) return false;
        at.cause = stamp::timers_of(now_.parts[stage].index) | (at.cause & rank_bits);
        return true;
    }

    /// Records that tie stay in the order in which they were saved.
    [[gnu::cold]] static bool precedes(const ordered& a, const ordered& b) {
        if (!a.at.has_cause_of(b.at)) return a.at < b.at;
        if (a.timer_key != b.timer_key) return a.timer_key < b.timer_key;
        if (a.record->timer_key != b.record->timer_key) {
            return a.record->timer_key < b.record->timer_key;
        }
        if (a.at != b.at) return a.at < b.at;
        if (a.order_in_stage != b.order_in_stage) return a.order_in_stage < b.order_in_stage;
        return a.record < b.record;
    }

    [[gnu::cold]] static void carry(std::vector<ordered>& all) {
        std::sort(all.begin(), all.end(), &precedes);
        std::uint64_t turn = 0;
        for (std::size_t index = 0; index < all.size(); ++index) {
            const stamp& before = all[index].at;
            if (index != 0 && !before.has_cause_of(all[index - 1].at)) ++turn;
            const bool goes_back = !before.is_record() && before.time != start_of_time;
            queued_record& record = *all[index].record;
            record.at = stamp::of_record(before.time - (goes_back ? 1 : 0), turn, carried_split);
            record.at.order = index;
        }
    }

    const graph_match<>& graphs_;
    const saved_graph<>& old_;
    const saved_graph<>& now_;
    const type_changes<>& types_;
    std::size_t part_ = no_index;
    std::vector<std::size_t> old_inputs_;
    std::vector<std::size_t> new_inputs_;
};

}  // namespace tidegate::detail
