// Joins and de-duplication give what a search of all pairs gives, through any crash.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "flow/random_graph.hpp"
#include "flow/seeded_life.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace {

using graph::item;
using items = std::vector<item>;

item pair_of(const item& left, const item& right) {
    return {left.key, left.time, left.value * 1000 + right.value};
}

items sorted(items all) {
    std::ranges::sort(all, {},
                      [](const item& each) { return std::tie(each.key, each.time, each.value); });
    return all;
}

struct join_results {
    items pairs{};
    items lone_left{};
    items lone_right{};
    items window_pairs{};
    items distinct{};
};

struct join_case {
    explicit join_case(tidegate::seeded_random& random)
        : left(graph::random_split(random, false)),
          right(graph::random_split(random, false)),
          least(static_cast<tidegate::event_time>(random.below(9)) - 6),
          most(least + static_cast<tidegate::event_time>(random.below(9))) {}

    [[nodiscard]] bool matches(const item& a, const item& b) const {
        return a.key == b.key && least <= b.time - a.time && b.time - a.time <= most;
    }

    [[nodiscard]] join_results search() const {
        join_results found;
        const auto window_of = [](const item& one) { return (one.time + 500) / 5; };
        for (const item& a : left) {
            for (const item& b : right) {
                if (matches(a, b)) found.pairs.push_back(pair_of(a, b));
                if (a.key == b.key && window_of(a) == window_of(b))
                    found.window_pairs.push_back(pair_of(a, b));
            }
            if (std::ranges::none_of(right, [&](const item& b) { return matches(a, b); }))
                found.lone_left.push_back(a);
            const auto is_near = [&](const item& b) {
                return a.key == b.key && std::abs(a.time - b.time) <= 3;
            };
            if (std::ranges::none_of(found.distinct, is_near)) found.distinct.push_back(a);
        }
        for (const item& b : right) {
            if (std::ranges::none_of(left, [&](const item& a) { return matches(a, b); }))
                found.lone_right.push_back(b);
        }
        return found;
    }

    items left;
    items right;
    tidegate::event_time least;
    tidegate::event_time most;
};

void check_joins(tidegate::seeded_scheduler& scheduler) {
    const join_case given(scheduler.random());
    const std::vector<tidegate::memory_sink<item>> sinks(6);
    const auto build = [&](tidegate::dataflow& flow) {
        const auto read = [&](const char* name, const items& from) {
            return flow.read(name, seeded::uneven_split<item>{&from, &scheduler})
                .event_time(&item::time, 6, tidegate::drop_late)
                .key_by(&item::key);
        };
        const auto left = read("left", given.left);
        const auto right = read("right", given.right);
        const tidegate::within range{given.least, given.most};
        const auto [pairs, lone_left, lone_right] = left.outer_join("outer", right, range, pair_of);
        pairs.write("pairs", sinks[0]);
        lone_left.write("lone left", sinks[1]);
        lone_right.write("lone right", sinks[2]);
        left.join("inner", right, range, pair_of).write("inner pairs", sinks[3]);
        left.join("by window", right, tidegate::tumbling{5}, pair_of)
            .write("window pairs", sinks[4]);
        left.distinct("firsts", 3).write("distinct", sinks[5]);
    };
    seeded::insist(seeded::lives(scheduler, build).run().late == 0, "nothing is late");

    const join_results expected = given.search();
    seeded::insist(sorted(sinks[0].rows()) == sorted(expected.pairs), "each pair is found");
    seeded::insist(sorted(sinks[1].rows()) == sorted(expected.lone_left),
                   "the lone left are found");
    seeded::insist(sorted(sinks[2].rows()) == sorted(expected.lone_right),
                   "the lone right are found");
    seeded::insist(sinks[3].rows() == sinks[0].rows(), "both joins give one order");
    seeded::insist(sorted(sinks[4].rows()) == sorted(expected.window_pairs), "windows pair up");
    seeded::insist(sinks[5].rows() == expected.distinct, "only near repeats are dropped");
}

}  // namespace

TEST_CASE("joins and distinct give what a search of all pairs gives", "[flow]") {
    CHECK_NOTHROW(tidegate::for_each_seed(test::affordable(60U, 5U), check_joins));
}
