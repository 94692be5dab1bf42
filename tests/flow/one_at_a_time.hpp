// Runs a random graph as the manual describes a flow: on one thread, one record or timer at a time.
// Its windows keep every record and work each result out from scratch.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/order/watermark_generator.hpp>

#include "flow/random_graph.hpp"

namespace graph {

class one_at_a_time {
public:
    static std::vector<written> run(const std::vector<node>& nodes) {
        one_at_a_time model(nodes);
        for (const input& each : model.inputs_in_order()) {
            model.fire_until(each.watermark);
            model.begin_cause(each.watermark, nodes.size());
            model.streams_[each.node][each.is_late ? 1 : 0].push_back(
                {each.record, each.record.time});
            model.pass_on(each.node);
        }
        model.fire_until(tidegate::end_of_time);
        return model.written_;
    }

    // What the rules of a process call.

    process_state& state() { return states_[{node_, key_}]; }
    [[nodiscard]] const process_state* find_state() const {
        const auto found = states_.find({node_, key_});
        return found == states_.end() ? nullptr : &found->second;
    }
    void erase() { states_.erase({node_, key_}); }

    [[nodiscard]] event_time time() const { return time_; }
    [[nodiscard]] event_time watermark() const { return now_ - (timer_node_ < node_ ? 1 : 0); }
    [[nodiscard]] bool is_ending() const { return now_ > highest_watermark_[node_]; }

    void set_timer(event_time when, std::int64_t tag = 0) {
        timers_.insert({when, node_, key_, tag});
    }
    void delete_timer(event_time when, std::int64_t tag) {
        timers_.erase({when, node_, key_, tag});
    }

    template <std::size_t Stream>
    void emit_to(const item& result) {
        const event_time first_open = now_ + (timer_node_ == nodes_.size() ? 1 : 0);
        streams_[node_][Stream].push_back({result, std::max(time_, first_open)});
    }

private:
    struct input {
        event_time watermark;
        std::size_t turn;
        std::size_t split;
        std::size_t node;
        item record;
        bool is_late;
    };

    struct timed {
        item record;
        event_time time;
    };

    using any_key = std::pair<std::string, int>;
    using timer = std::tuple<event_time, std::size_t, any_key, std::int64_t>;

    explicit one_at_a_time(const std::vector<node>& nodes)
        : nodes_(nodes),
          written_(nodes.size()),
          highest_watermark_(nodes.size(), tidegate::start_of_time) {}

    std::vector<input> inputs_in_order() {
        std::vector<input> all;
        std::size_t split = 0;
        for (std::size_t index = 0; index < nodes_.size(); ++index) {
            const node& each = nodes_[index];
            event_time& highest = highest_watermark_[index];
            for (const auto& items : each.splits)
                highest = std::max(highest, read(index, split++, items, all));
            if (each.what != kind::source) highest = highest_watermark_[each.input];
            if (each.what == kind::merge)
                highest = std::max(highest, highest_watermark_[each.other]);
        }
        std::ranges::sort(all, {}, [](const input& each) {
            return std::tie(each.watermark, each.turn, each.split);
        });
        return all;
    }

    /// Returns the split's last watermark.
    event_time read(std::size_t source, std::size_t split, const std::vector<item>& items,
                    std::vector<input>& into) const {
        tidegate::watermark_generator<> generator(
            {.lateness = std::chrono::milliseconds(lateness)});
        event_time watermark = tidegate::start_of_time;
        std::size_t turn = 0;
        for (const item& each : items) {
            if (each.value == 0) {
                watermark = std::max(watermark, each.time - 2);
                continue;
            }
            into.push_back({watermark, turn++, split, source, each, each.time <= watermark});
            if (nodes_[source].gives_watermarks) continue;
            into.back().is_late = generator.on_record(each.time).late;
            watermark = generator.watermark();
        }
        return watermark;
    }

    void begin_cause(event_time now, std::size_t timer_node) {
        now_ = now;
        timer_node_ = timer_node;
        streams_.assign(nodes_.size(), {});
    }

    void fire_until(event_time watermark) {
        while (!timers_.empty() && std::get<0>(*timers_.begin()) <= watermark) {
            const auto [time, index, key, tag] = *timers_.begin();
            begin_cause(time, index);
            node_ = index;
            key_ = key;
            fire_due();
            pass_on(index);
        }
    }

    /// Fires the due timers of the key at work.
    void fire_due() {
        const auto is_due = [&](const timer& each) {
            const auto& [time, index, key, tag] = each;
            return index == node_ && key == key_ &&
                   std::pair(time, index) <= std::pair(now_, timer_node_);
        };
        for (auto due = timers_.end();
             (due = std::ranges::find_if(timers_, is_due)) != timers_.end();) {
            const auto [time, index, key, tag] = timers_.extract(due).value();
            time_ = time;
            if (nodes_[node_].what == kind::process) {
                on_timer(*this, time, tag);
            } else {
                close_window();
            }
        }
    }

    /// Lets each later node in turn deal with all that the cause has given it.
    void pass_on(std::size_t first) {
        for (node_ = first; node_ < nodes_.size(); ++node_) {
            const node& here = nodes_[node_];
            if (node_ != first && here.what != kind::source) {
                for (const timed& each : streams_[here.input][here.uses_side ? 1 : 0])
                    take(here, each);
            }
            if (here.what == kind::merge) {
                for (const timed& each : streams_[here.other][0]) take(here, each);
            }
            for (const timed& each : streams_[node_][0]) {
                if (here.is_written) written_[node_].main.push_back(each.record);
            }
            for (const timed& each : streams_[node_][1])
                written_[node_].second.push_back(each.record);
        }
    }

    void take(const node& here, const timed& given) {
        std::vector<timed>& out = streams_[node_][0];
        if (here.what == kind::merge || (here.what == kind::filter && is_kept(given.record)))
            out.push_back(given);
        if (here.what == kind::map) out.push_back({mapped(given.record), given.time});
        if (here.what == kind::flat_map) {
            for (const item& each : expanded(given.record)) out.push_back({each, given.time});
        }
        if (here.what < kind::process) return;
        const bool is_text = here.what == kind::process && here.has_text_keys;
        key_ = {is_text ? text_of(given.record.key) : "", given.record.key};
        time_ = given.time;
        if (here.what == kind::process) {
            process(given.record, is_text);
        } else {
            add_to_windows(here.what, given);
        }
        fire_due();
    }

    void process(const item& record, bool may_fail) {
        const auto before =
            may_fail ? std::optional(std::tuple(states_, timers_, streams_[node_])) : std::nullopt;
        try {
            on_record(*this, record, may_fail);
        } catch (const std::runtime_error&) {
            std::tie(states_, timers_, streams_[node_]) = *before;
            written_[node_].dead.push_back(record);
        }
    }

    void add_to_windows(kind what, const timed& given) {
        seen_[{node_, key_}].push_back(given);
        if (what == kind::sessions) return set_timer(given.time + gap);
        const event_time step = what == kind::sliding ? slide : window_size;
        for (event_time start = given.time - window_size + 1; start <= given.time; ++start) {
            if (start % step == 0) set_timer(start + window_size - 1);
        }
    }

    void close_window() {
        const std::vector<timed>& seen = seen_[{node_, key_}];
        const auto has_any = [&](event_time first, event_time last) {
            return std::ranges::any_of(
                seen, [&](const timed& each) { return first <= each.time && each.time <= last; });
        };
        event_time start = time_ - window_size + 1;
        if (nodes_[node_].what == kind::sessions) {
            if (has_any(time_ - gap + 1, time_)) return;
            for (start = time_ - gap; has_any(start - gap, start - 1);) {
                do --start;
                while (!has_any(start, start));
            }
        }
        std::uint64_t sum = 0;
        for (const timed& each : seen)
            sum += start <= each.time && each.time <= time_ ? each.record.value : 0;
        emit_to<0>({key_.second, start, sum});
    }

    const std::vector<node>& nodes_;
    std::vector<written> written_;
    std::vector<event_time> highest_watermark_;
    std::map<std::pair<std::size_t, any_key>, process_state> states_;
    std::map<std::pair<std::size_t, any_key>, std::vector<timed>> seen_;
    std::set<timer> timers_;

    // The cause under way. `timer_node_` is past the last node if the cause is a record.
    event_time now_ = 0;
    std::size_t timer_node_ = 0;
    std::vector<std::array<std::vector<timed>, 2>> streams_;

    // The call under way.
    std::size_t node_ = 0;
    any_key key_;
    event_time time_ = 0;
};

}  // namespace graph
