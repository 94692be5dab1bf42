// The stamps that a checkpoint's queued records get in a changed flow.
#include <cstdint>
#include <string>
#include <vector>

#include <tidegate/flow/detail/evolve/record_mover.hpp>

#include "flow/one_thread.hpp"
#include "support/catch.hpp"

namespace {
namespace requeueing {

using namespace tidegate::detail;

/// A source, `stages` one after another, and a sink. A side branch may come before them.
std::shared_ptr<flow_plan> chain_of(const std::vector<std::string>& stages, bool has_branch) {
    tidegate::dataflow flow;
    if (has_branch) test::collect(test::read_all<int>(flow, {}, "side"), "side rows");
    tidegate::timed_stream<int> records =
        test::read_all<int>(flow, {}).event_time(std::identity{}, 0, tidegate::drop_late);
    for (const std::string& name : stages)
        records = records.key_by(std::identity{}).distinct(name, 1);
    test::collect(records);
    return stream_access::ports_of(records).plan;
}

std::uint64_t move(std::vector<queued_record>& records, const flow_plan& now) {
    const graph_match<> graphs(saved_graph<>(*chain_of({"first"}, false)), now, {}, "checkpoint");
    return record_mover<>(graphs, type_changes<>(graphs, {}, now, {})).move(records, false);
}

TEST_CASE("parts that are added leave queued records in their place in the order", "[upgrade]") {
    stamp at = stamp::of_record(9, 5, 0);
    at.order = stamp::first_of_edge(1) + 3;
    std::vector<queued_record> records{{.kind = part_kind::sink, .at = at}};
    CHECK(move(records, *chain_of({"first"}, true)) == 0);
    at = stamp::of_record(9, 5, 1);
    at.order = stamp::first_of_edge(2) + 3;
    CHECK(records[0].at == at);
    CHECK(records[0].index == 1);
    CHECK(records[0].input == 0);
}

TEST_CASE("results whose edge is gone keep the order that their merge would give", "[upgrade]") {
    const std::uint64_t cause = stamp::of_record(0, 5, 0).cause;
    const std::uint64_t to_sink = stamp::first_of_edge(1);
    // In their order: what one record caused, and then the timers of three keys.
    std::vector<queued_record> records{{.kind = part_kind::sink, .at = {8, cause, to_sink + 6}},
                                       {.kind = part_kind::collector, .at = {8, cause, 2}},
                                       {.kind = part_kind::collector, .at = {8, cause, 2}},
                                       {.kind = part_kind::sink, .at = {9, 7, to_sink + 7}},
                                       {.kind = part_kind::collector, .at = {9, 0, 40}},
                                       {.kind = part_kind::collector, .at = {9, 0, 41}}};
    CHECK(move(records, *chain_of({"first", "second"}, false)) == records.size());
    for (std::size_t index = 0; index < records.size(); ++index) {
        CHECK((records[index].kind == part_kind::sink && records[index].input == 1));
        CHECK((index == 0 || records[index - 1].at < records[index].at));
    }
    CHECK(records.back().at < stamp{9, stamp::timers_of(0)});
}

}  // namespace requeueing
}  // namespace
