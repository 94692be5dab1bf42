// The targets for what a changed program reads of a checkpoint: values of another shape, and the
// stored graph. docs/formats.md gives the layouts.
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <tidegate/core/shaped_value.hpp>
#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/flow.hpp>
#include <tidegate/flow/detail/evolve/job_evolution.hpp>

#include "fuzz/target.hpp"

namespace fuzz {
namespace {

using namespace tidegate;
using namespace tidegate::detail;

struct present {
    std::int64_t count = 3;
    std::map<std::string, std::optional<double>> weights{};
    std::variant<std::monostate, std::string, std::uint16_t> choice{};
    std::vector<present> children{};
    TIDEGATE_FIELDS(count, weights, choice, children);
};

/// The parts are a stored shape, and a value of that shape.
void convert_value(std::string_view input) {
    const inputs parts = split(input, 2);
    const std::vector upgrades{upgrade<float>([](float old) { return double{old}; })};
    const conversion<> steps =
        conversion_planner<>::plan(parts[0], describe_type<present>(), {"", upgrades}, "");
    const std::string converted = steps(parts[1]);
    round_trip([&] {
        const std::string bytes = encode(decode<present>(converted));
        return steps.changes_bytes || bytes == encode(decode<present>(parts[1]));
    });
}

inputs value_seeds() {
    using old = std::tuple<std::vector<int>, std::map<std::string, std::optional<float>>,
                           std::uint8_t, std::pair<bool, bool>>;
    return {join({shape_of<present>(), encode(present{.children = {present{}}})}),
            join({"{children: list<outer<1>>, weights: map<string, optional<float32>>, "
                  "count: uint8, gone: array<bool, 2>}",
                  encode(old{{}, {{"a", 1.5F}}, 4, {}})}),
            join({"{count: int8, choice: variant<string, {}>}", encode(std::tuple(1, 0, 0))})};
}

/// The same parts, for a reader that has no type.
void read_value(std::string_view input) {
    const inputs parts = split(input, 2);
    (void)read_by_shape(parts[0], parts[1]);
}

/// Two sources, then `stages` one after another, and a sink.
std::shared_ptr<flow_plan> plan_of(const inputs& sources, const inputs& stages) {
    dataflow flow;
    const auto read = [&](const std::string& name) {
        return flow.read(name, range_source{std::vector<int>()})
            .event_time(std::identity{}, 0, drop_late);
    };
    timed_stream<int> records = read(sources[0]);
    records = records.merge(read(sources[1]));
    for (const std::string& name : stages)
        records = records.key_by(std::identity{}).distinct(name, 1);
    records.write("rows", memory_sink<int>());
    return stream_access::ports_of(records).plan;
}

/// The parts are a stored graph, the job's record, and queued records.
void change_graph(std::string_view input) {
    const inputs parts = split(input, 3);
    saved_job job{decode<job_record>(parts[1])};
    for (byte_reader in(text_as_bytes(parts[2])); !in.at_end();) {
        job.queued.push_back(queued_record::get(in));
    }
    checkpoint_manifest manifest{.id = 1, .states = {{"graph", parts[0], {}}}};
    manifest.sources.resize(job.record.splits.size());
    manifest.outputs.resize(job.record.rows.size());

    const auto plan = plan_of({"c", "a"}, {"x", "new", "y"});
    const job_options options{.drop = {"b", "z"}};
    const any_file_system files = memory_file_system();
    const std::size_t before = job.queued.size();
    job_evolution<>(manifest, job_entries<>(manifest, files, {}), *plan, options).apply(job);
    require(job.queued.size() <= before, "no record may be repeated");
    require(job.record.splits.size() == 2 && job.positions.size() == 2 && job.outputs.size() == 1,
            "the job must have the ends of the new flow");
    round_trip([&] {
        const std::string graph = saved_graph<>(byte_reader(text_as_bytes(parts[0]))).encoded();
        return saved_graph<>(byte_reader(text_as_bytes(graph))).encoded() == graph;
    });
}

inputs graph_seeds() {
    const job_record record{.subtasks = 1, .splits = {{}, {}}, .rows = {0}};
    byte_writer queued;
    queued_record{.input = 1, .at = stamp::of_record(4, 2, 1)}.put(queued);
    queued_record{.kind = part_kind::collector, .at = {5, 0, 9}}.put(queued);
    queued_record{.kind = part_kind::sink, .at = {3, stamp::timers_of(1) + 2, 1}}.put(queued);
    const std::string records = std::move(queued).take();
    return {
        join({saved_graph<>(*plan_of({"a", "b"}, {"x", "y"})).encoded(), encode(record), records}),
        join({saved_graph<>(*plan_of({"a", "c"}, {"x", "z", "y"})).encoded(), encode(record),
              records})};
}

}  // namespace

std::vector<target> upgrade_targets() {
    const auto refusals = with_code<errc::damaged, errc::incompatible>;
    return {{"conversions", convert_value, value_seeds, refusals},
            {"shaped_values", read_value, value_seeds, refusals},
            {"graphs", change_graph, graph_seeds, refusals}};
}

}  // namespace fuzz
