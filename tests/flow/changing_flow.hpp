// A flow whose graph and types change from one life to the next, and what its sinks must hold.
//
//     a => windows of a --+                    a --+
//     b => windows of b --+=> tally => sums    b --+=> count => records
//     d => windows of d --+                    c --+
//
// A later life may add the source c, put stages that only pass records on before "tally", "count"
// and the sinks, drop d with its windows, and change to the new types. Each life adds the parts in
// an order of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/checkpoint_store.hpp>
#include <tidegate/executor/inline_executor.hpp>

#include "flow/seeded_life.hpp"

namespace changing {

using seeded::insist;

struct old_item {
    std::int32_t split = 0;
    std::string note = "old";
    std::int32_t key = 0;
    std::int32_t time = 0;
    std::int32_t value = 0;
    std::int32_t place = 0;  // among the records of its key, in the last stage that counts them
    TIDEGATE_FIELDS(split, note, key, time, value, place);
};

struct item {
    std::int64_t time = 0;
    std::int32_t place = 0;
    std::int32_t mark = 7;
    std::int32_t key = 0;
    std::int32_t value = 0;
    std::int32_t split = 0;
    TIDEGATE_FIELDS(time, place, mark, key, value, split);
};

struct old_sum {
    void add(int value) { debt -= value; }
    [[nodiscard]] int total() const { return -debt; }

    int debt = 0;
    TIDEGATE_FIELDS(debt);
};

struct sum {
    void add(int value) { credit += value; }
    [[nodiscard]] int total() const { return credit; }

    int credit = 0;
    TIDEGATE_FIELDS(credit);
};

template <class To, class From>
To as(const From& from) {
    To to;
    to.split = from.split;
    to.key = from.key;
    to.time = static_cast<std::int32_t>(from.time);
    to.value = from.value;
    to.place = from.place;
    return to;
}

/// Gives its items up to a limit, and ends only if it may.
struct rationed_split {
    using record = item;

    bool read(tidegate::source_input<item>& input, const std::stop_token& /*stop*/) {
        for (auto left = random->below(8); left > 0 && next < limit; --left) {
            input.add((*items)[next++]);
        }
        return next < limit || !may_end;
    }
    [[nodiscard]] std::string position() const { return tidegate::encode(next); }
    void resume(std::string_view at) { next = tidegate::decode<std::size_t>(at); }

    const std::vector<item>* items;
    tidegate::seeded_random* random;
    std::size_t limit;
    bool may_end;
    std::size_t next = 0;
};

/// Takes rows of either type.
template <class Row>
struct item_sink {
    void commit(std::uint64_t first_row, std::span<const Row> added) const {
        std::vector<item> converted(added.size());
        for (std::size_t index = 0; index < added.size(); ++index) {
            if constexpr (std::same_as<Row, item>)
                insist(added[index].mark == 7, "it has its mark");
            converted[index] = as<item>(added[index]);
        }
        to.commit(first_row, converted);
    }
    [[nodiscard]] std::uint64_t committed_rows() const { return to.committed_rows(); }

    seeded::failing_sink<item> to;
};

class flow {
public:
    explicit flow(tidegate::seeded_scheduler& scheduler) : scheduler_(scheduler) {
        for (std::size_t split = 0; split < items_.size(); ++split) {
            std::int64_t time = 0;
            for (int value = 1; value <= length; ++value) {
                time += static_cast<std::int64_t>(random_.below(3));
                items_[split].push_back({.time = time,
                                         .key = static_cast<int>(random_.below(4)),
                                         .value = value,
                                         .split = static_cast<int>(split)});
            }
        }
    }

    void build(tidegate::dataflow& into, bool is_last) {
        for (std::size_t& limit : limits_) {
            limit = std::min<std::size_t>(length, limit + (is_last ? length : random_.below(25)));
        }
        may_end_ = is_last;
        if (std::exchange(has_lived_, true)) {
            for (bool* each : {&has_c_, &has_dropped_d_, &has_new_types_}) {
                *each = *each || random_.chance(0.3);
            }
            for (bool& each : has_relay_) each = each || random_.chance(0.2);
        }
        shuffles_ = random_.chance(0.5);
        has_new_types_ ? add_parts<item, sum>(into) : add_parts<old_item, old_sum>(into);
    }

    void adjust(tidegate::job_options& options) const {
        if (has_dropped_d_) options.drop = {"d", "windows of d"};
        options.upgrades = {tidegate::upgrade<old_sum>([](old_sum old) { return sum{-old.debt}; })};
    }

    /// Goes back to the old types, by chance, if no checkpoint has the new ones yet.
    void consider_going_back() {
        tidegate::checkpoint_store store(tidegate::inline_executor{}, scheduler_.files(), "job");
        const tidegate::recovery_point from = store.latest().get();
        if (!has_new_types_ || !from.checkpoint || random_.chance(0.5)) return;
        for (const tidegate::type_shape& each : from.checkpoint->shapes) {
            if (each.shape == tidegate::shape_of<item>()) return;
        }
        has_new_types_ = false;
        has_gone_back = true;
    }

    bool has_gone_back = false;

    /// For a job that has finished.
    void check() const {
        check_records();
        check_sums();
    }

private:
    static constexpr int length = 60;
    static constexpr int window = 5;
    /// The source a has the splits 0 and 1.
    static constexpr int b = 2;
    static constexpr int c = 3;
    static constexpr int d = 4;

    void in_some_order(std::vector<std::function<void()>> steps) {
        for (std::size_t left = steps.size(); shuffles_ && left > 1; --left) {
            std::swap(steps[left - 1], steps[random_.below(left)]);
        }
        for (const auto& step : steps) step();
    }

    template <class Item>
    tidegate::timed_stream<Item> read(tidegate::dataflow& into, const char* name, int first,
                                      int count) {
        std::vector<rationed_split> splits;
        for (auto split = std::size_t(first); splits.size() < std::size_t(count); ++split) {
            splits.push_back({&items_[split], &random_, limits_[split], may_end_});
        }
        tidegate::stream<Item> late;
        auto timed = into.read(name, splits).map(&as<Item, item>).event_time(&Item::time, 1, late);
        first == c ? late.write("late", item_sink<Item>{{late_, &scheduler_}}) : late.discard();
        return timed;
    }

    /// A stage that numbers each key's records, or only passes them on.
    template <class Item>
    static tidegate::timed_stream<Item> pass(const tidegate::timed_stream<Item>& in,
                                             const std::string& name, bool counts) {
        return in.key_by(&Item::key)
            .template process<int, Item>(name, [counts](auto& at, Item one) {
                insist(at.time() > at.watermark(), "no stage gets a late record");
                if (counts) one.place = ++at.state();
                at.emit(std::move(one));
            });
    }

    template <class Item, class Sum>
    static tidegate::timed_stream<Item> sums_of(const tidegate::timed_stream<Item>& in,
                                                const std::string& name, int split) {
        return in.key_by([](const Item& one) { return std::to_string(one.key); })
            .window("windows of " + name, tidegate::tumbling{window}, Sum{},
                    [](Sum& all, const Item& one) { all.add(one.value); })
            .map([split](const auto& each) {
                return as<Item>(item{.time = each.start,
                                     .key = std::stoi(each.key),
                                     .value = each.value.total(),
                                     .split = split});
            });
    }

    template <class Item, class Sum>
    void add_parts(tidegate::dataflow& into) {
        using timed = tidegate::timed_stream<Item>;
        std::array<timed, 5> sources;
        std::array<timed, 5> windows;
        const auto relay = [this](const timed& in, std::size_t number) {
            return has_relay_[number] ? pass(in, "relay " + std::to_string(number), false) : in;
        };
        const auto merge = [this](const timed& one, const timed& other) {
            return shuffles_ && random_.chance(0.5) ? other.merge(one) : one.merge(other);
        };
        const auto add_sums = [&] {
            in_some_order({[&] { windows[0] = sums_of<Item, Sum>(sources[0], "a", 0); },
                           [&] { windows[b] = sums_of<Item, Sum>(sources[b], "b", b); },
                           [&] {
                               if (!has_dropped_d_)
                                   windows[d] = sums_of<Item, Sum>(sources[d], "d", d);
                           }});
            timed all = merge(relay(windows[0], 0), windows[b]);
            if (!has_dropped_d_) all = merge(all, windows[d]);
            relay(pass(all, "tally", true), 1).write("sums", item_sink<Item>{{sums_, &scheduler_}});
        };
        const auto add_records = [&] {
            timed all = merge(relay(sources[0], 2), sources[b]);
            if (has_c_) all = merge(all, sources[c]);
            relay(pass(all, "count", true), 3)
                .write("records", item_sink<Item>{{records_, &scheduler_}});
        };
        in_some_order({[&] {
                           if (has_c_) sources[c] = read<Item>(into, "c", c, 1);
                       },
                       [&] {
                           if (!has_dropped_d_) sources[d] = read<Item>(into, "d", d, 1);
                       },
                       [&] { sources[0] = read<Item>(into, "a", 0, 2); },
                       [&] { sources[b] = read<Item>(into, "b", b, 1); }});
        in_some_order({add_sums, add_records});
    }

    /// Each key's rows have the numbers 1, 2, 3 and so on, and keep the order of their split.
    static void check_order(const std::vector<item>& rows, auto rank) {
        std::map<int, int> places;
        std::map<std::pair<int, int>, std::int64_t> last;
        for (const item& each : rows) {
            insist(each.place == ++places[each.key], "rows keep the order of their stage");
            std::int64_t& before = last.try_emplace({each.split, each.key}, -1).first->second;
            insist(std::exchange(before, each.*rank) < each.*rank,
                   "rows keep their source's order");
        }
    }

    void check_records() const {
        std::vector<item> rows = records_.rows();
        check_order(rows, &item::value);
        for (const item& each : late_.rows()) rows.push_back(each);
        std::map<std::pair<int, int>, int> seen;
        for (const item& each : rows) {
            const item& given = items_.at(std::size_t(each.split)).at(std::size_t(each.value - 1));
            insist(each.key == given.key && each.time == given.time, "a record keeps its fields");
            insist(++seen[{each.split, each.value}] == 1, "no record comes twice");
        }
        insist(rows.size() == std::size_t{has_c_ ? 4U : 3U} * length, "no record is lost");
    }

    void check_sums() const {
        std::map<std::tuple<int, int, std::int64_t>, int> expected;
        for (const int split : {0, 1, b, d}) {
            for (const item& each : items_[std::size_t(split)]) {
                expected[{split == 1 ? 0 : split, each.key, each.time / window * window}] +=
                    each.value;
            }
        }
        const std::vector<item> rows = sums_.rows();
        check_order(rows, &item::time);
        for (const item& each : rows) {
            const auto found = expected.find({each.split, each.key, each.time});
            insist(found != expected.end() && found->second == each.value, "each sum is right");
            expected.erase(found);
        }
        for (const auto& [missing, total] : expected) {
            insist(has_dropped_d_ && std::get<0>(missing) == d, "no window is lost");
        }
    }

    tidegate::seeded_scheduler& scheduler_;
    tidegate::seeded_random& random_ = scheduler_.random();
    std::array<std::vector<item>, 5> items_;
    std::array<std::size_t, 5> limits_{};
    tidegate::memory_sink<item> records_;
    tidegate::memory_sink<item> sums_;
    tidegate::memory_sink<item> late_;

    bool has_lived_ = false;
    bool may_end_ = false;
    bool shuffles_ = false;
    bool has_c_ = false;
    bool has_dropped_d_ = false;
    bool has_new_types_ = false;
    std::array<bool, 4> has_relay_{};
};

}  // namespace changing
