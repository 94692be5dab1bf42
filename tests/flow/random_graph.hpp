// A random flow as plain data, and the rules that its stages follow. A real flow and the model are
// both made from it. Any reordering, loss or repetition changes the values that come after it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <tidegate/core/field_names.hpp>
#include <tidegate/order/event_time.hpp>
#include <tidegate/testing/seeded_random.hpp>

namespace graph {

using tidegate::event_time;

struct item {
    int key = 0;
    event_time time = 0;
    std::uint64_t value = 0;

    TIDEGATE_FIELDS(key, time, value);
    friend bool operator==(const item&, const item&) = default;
};

enum class kind { source, map, filter, flat_map, merge, process, tumbling, sliding, sessions };

/// A source, a process and a window each have a second stream too: the late records, the side
/// output, or nothing. A process with dead letters has a third. Each of those ends in a sink.
struct node {
    kind what = kind::source;
    std::size_t input = 0;
    std::size_t other = 0;  // of a merge
    bool is_written = false;

    std::vector<std::vector<item>> splits{};
    bool gives_watermarks = false;  // an item with the value 0 is then a watermark

    bool waits = false;
    bool has_text_keys = false;  // and dead letters
    bool uses_side = false;      // its input is the side output of the process `input`
};

inline constexpr event_time lateness = 4;
inline constexpr event_time window_size = 6;
inline constexpr event_time slide = 4;
inline constexpr event_time gap = 3;

/// These sort in another order than the numbers do, and than their bytes do.
inline std::string text_of(int key) {
    return std::string(key % 2 == 0 ? 1 : 20, 'k') + std::to_string(key);
}

inline std::uint64_t blend(std::uint64_t a, std::uint64_t b) {
    return (a * 31 + b) % 1'000'003 + 1;
}

inline item mapped(const item& one) {
    return {static_cast<int>(one.value % 7) - 3, one.time, one.value + 1};
}
inline bool is_kept(const item& one) { return one.value % 4 != 0; }
inline std::vector<item> expanded(const item& one) {
    std::vector<item> all;
    all.reserve(one.value % 3);
    for (int copy = 0; copy < static_cast<int>(one.value % 3); ++copy) {
        all.push_back({one.key + copy, one.time, one.value + all.size()});
    }
    return all;
}

struct process_state {
    int key = 0;
    std::uint64_t value = 0;

    TIDEGATE_FIELDS(key, value);
};

/// May throw after it has changed everything that can be changed.
void on_record(auto& at, const item& given, bool may_fail) {
    const std::uint64_t value = blend(at.state().value, given.value);
    at.state() = {given.key, value};
    if (value % 3 != 0) at.template emit_to<0>({given.key, at.watermark(), value});
    if (value % 5 == 0) at.template emit_to<1>({given.key + 1, at.time(), value});
    at.set_timer(at.time() / 4 * 4 + 4, static_cast<std::int64_t>(value % 2));
    if (value % 7 == 0) at.set_timer(at.time() - 6, 2);
    if (value % 4 == 0) at.delete_timer(at.time() / 4 * 4 + 8, 0);
    if (may_fail && value % 6 == 1) throw std::runtime_error("planted");
}

void on_timer(auto& at, event_time time, std::int64_t tag) {
    const process_state seen = at.find_state() ? *at.find_state() : process_state{};
    at.template emit_to<0>({seen.key, time, blend(seen.value, static_cast<std::uint64_t>(tag))});
    if (seen.value % 3 == 0)
        at.template emit_to<1>({seen.key, at.watermark(), at.is_ending() ? 2U : 1U});
    if (tag < 2 && seen.value % 2 == 0)
        at.set_timer(time + static_cast<event_time>(seen.value % 8) - 2, 3);
    if (seen.value % 5 == 0) return at.erase();
    ++at.state().value;
}

inline std::vector<item> random_split(tidegate::seeded_random& random, bool gives_watermarks) {
    std::vector<item> items(random.below(30));
    event_time now = static_cast<event_time>(random.below(20)) - 10;
    for (item& each : items) {
        now += static_cast<event_time>(random.pick({0, 0, 1, 1, 2, 6}));
        each.key = static_cast<int>(random.below(7)) - 3;
        each.time = now - static_cast<event_time>(random.below(7));
        each.value = gives_watermarks && random.chance(0.2) ? 0 : 1 + random.below(1000);
    }
    return items;
}

inline node random_node(tidegate::seeded_random& random, const std::vector<node>& before) {
    using enum kind;
    node made;
    if (before.empty() || random.chance(0.15)) {
        made.gives_watermarks = random.chance(0.5);
        made.splits.resize(1 + random.below(3));
        for (std::vector<item>& each : made.splits)
            each = random_split(random, made.gives_watermarks);
        return made;
    }
    made.what = random.pick({map, filter, flat_map, merge, merge, process, process, process,
                             tumbling, sliding, sessions});
    made.input = random.chance(0.6) ? before.size() - 1 : random.below(before.size());
    made.other = random.below(before.size());
    made.uses_side = before[made.input].what == process && random.chance(0.3);
    made.waits = random.chance(0.4);
    made.has_text_keys = random.chance(0.4);
    return made;
}

inline std::vector<node> random_graph(tidegate::seeded_random& random) {
    std::vector<node> nodes;
    for (auto left = 2 + random.below(6); left > 0; --left)
        nodes.push_back(random_node(random, nodes));
    for (node& each : nodes) each.is_written = random.chance(0.4);
    nodes.back().is_written = true;
    return nodes;
}

/// What the sinks of one node hold.
struct written {
    std::vector<item> main;
    std::vector<item> second;
    std::vector<item> dead;

    friend bool operator==(const written&, const written&) = default;
};

}  // namespace graph
