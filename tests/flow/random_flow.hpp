// Builds the real flow of a random graph.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/flow.hpp>
#include <tidegate/future/sleep.hpp>

#include "flow/random_graph.hpp"
#include "flow/seeded_life.hpp"

namespace graph {

class random_flow {
public:
    /// `pause` gives how long a call of logic that waits should take.
    random_flow(std::vector<node> nodes, std::function<tidegate::duration()> pause)
        : nodes_(std::move(nodes)), sinks_(nodes_.size()), pause_(std::move(pause)) {}

    /// Without a scheduler, the sources and sinks have no faults and need no one thread.
    void build(tidegate::dataflow& flow, tidegate::seeded_scheduler* scheduler) {
        scheduler_ = scheduler;
        streams_.assign(nodes_.size(), {});
        for (index_ = 0; index_ < nodes_.size(); ++index_) {
            const node& here = nodes_[index_];
            streams_[index_].first = here.what == kind::source ? read(flow, here) : follow(here);
            streams_[index_].first.discard();
            if (here.is_written) write(streams_[index_].first, "main", sinks_[index_].main);
        }
    }

    [[nodiscard]] std::vector<written> results() const {
        std::vector<written> all;
        all.reserve(sinks_.size());
        for (const sinks& each : sinks_)
            all.push_back({each.main.rows(), each.second.rows(), each.dead.rows()});
        return all;
    }

private:
    using items = tidegate::timed_stream<item>;

    struct sinks {
        tidegate::memory_sink<item> main;
        tidegate::memory_sink<item> second;
        tidegate::memory_sink<item> dead;
    };

    struct even_split {
        using record = item;
        static constexpr bool never_waits = true;

        bool read(tidegate::source_input<item>& input, const std::stop_token& /*stop*/) {
            if (next < items->size()) add(input, (*items)[next++]);
            return next < items->size();
        }
        [[nodiscard]] std::string position() const { return tidegate::encode(next); }
        void resume(std::string_view at) { next = tidegate::decode<std::size_t>(at); }

        const std::vector<item>* items;
        std::size_t next = 0;
    };

    static void add(tidegate::source_input<item>& input, const item& one) {
        one.value == 0 ? input.add_watermark(one.time - 2) : input.add(one);
    }

    [[nodiscard]] std::string name(const std::string& what) const {
        return what + std::to_string(index_);
    }

    void write(const tidegate::stream<item>& rows, const std::string& what,
               const tidegate::memory_sink<item>& sink) const {
        if (scheduler_ == nullptr) return rows.write(name(what), sink);
        rows.write(name(what), seeded::failing_sink<item>{sink, scheduler_});
    }

    items read(tidegate::dataflow& flow, const node& here) const {
        std::vector<seeded::uneven_split<item>> uneven;
        std::vector<even_split> even;
        for (const std::vector<item>& each : here.splits) {
            uneven.push_back({&each, scheduler_, add});
            even.push_back({&each});
        }
        tidegate::stream<item> late;
        const tidegate::watermark_rule rule =
            here.gives_watermarks ? tidegate::watermark_rule(tidegate::source_watermarks)
                                  : tidegate::watermark_rule(lateness);
        items timed = (scheduler_ != nullptr ? flow.read(name("source"), uneven)
                                             : flow.read(name("source"), even))
                          .event_time(&item::time, rule, late);
        write(late, "late", sinks_[index_].second);
        return timed;
    }

    items follow(const node& here) {
        const items& in = here.uses_side ? streams_[here.input].second : streams_[here.input].first;
        if (here.what == kind::map) return in.map(mapped);
        if (here.what == kind::filter) return in.filter(is_kept);
        if (here.what == kind::flat_map) return in.flat_map(expanded);
        if (here.what == kind::merge) return in.merge(streams_[here.other].first);
        if (here.what != kind::process) return window(here.what, in);
        if (!here.has_text_keys) return process(in.key_by(&item::key), here);

        tidegate::stream<tidegate::dead_letter<item>> dead;
        items results = process(
            in.key_by([](const item& one) { return text_of(one.key); }).dead_letters(dead), here);
        write(dead.map(&tidegate::dead_letter<item>::record), "dead", sinks_[index_].dead);
        return results;
    }

    items process(const auto& keyed, const node& here) {
        const bool may_fail = here.has_text_keys;
        const auto wait = [this](auto& at) {
            const tidegate::duration length = pause_();
            if (length == tidegate::duration::zero()) return tidegate::make_ready_future();
            return tidegate::sleep_for(at.get_executor(), length);
        };
        const auto [main, side] =
            !here.waits
                ? keyed.template process<process_state, item, item>(
                      name("process"),
                      [may_fail](auto& at, const item& one) { on_record(at, one, may_fail); },
                      [](auto& at, event_time time, tidegate::timer_tag tag) {
                          on_timer(at, time, tag);
                      })
                : keyed.template process<process_state, item, item>(
                      name("process"),
                      [may_fail, wait](auto& at, const item& one) -> tidegate::lazy<void> {
                          co_await wait(at);
                          on_record(at, one, may_fail);
                          co_await wait(at);
                      },
                      [wait](auto& at, event_time time, tidegate::timer_tag tag) {
                          return wait(at).then(at.get_executor(),
                                               [&at, time, tag] { on_timer(at, time, tag); });
                      });
        streams_[index_].second = side;
        write(side, "side", sinks_[index_].second);
        return main;
    }

    [[nodiscard]] items window(kind what, const items& in) const {
        const auto keyed = in.key_by(&item::key);
        const auto add_item = [](std::uint64_t& sum, const item& one) { sum += one.value; };
        const auto add_sum = [](std::uint64_t& sum, std::uint64_t more) { sum += more; };
        constexpr std::uint64_t zero = 0;
        const std::string stage = name("window");
        const auto windows =
            what == kind::tumbling
                ? keyed.window(stage, tidegate::tumbling{window_size}, zero, add_item)
            : what == kind::sliding
                ? keyed.window(stage, tidegate::sliding{window_size, slide}, zero, add_item,
                               add_sum)
                : keyed.window(stage, tidegate::sessions{gap}, zero, add_item, add_sum);
        return windows.map([](const auto& each) { return item{each.key, each.start, each.value}; });
    }

    const std::vector<node> nodes_;
    std::vector<sinks> sinks_;
    std::function<tidegate::duration()> pause_;

    tidegate::seeded_scheduler* scheduler_ = nullptr;
    std::vector<std::pair<items, items>> streams_;
    std::size_t index_ = 0;
};

}  // namespace graph
