// The target for a reader that does not have the job's program: checkpoint_reader, and what the
// example `inspect` prints with it.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sstream>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/flow/checkpoint_reader.hpp>
#include <tidegate/flow/detail/saved/saved_job.hpp>

#include "checkpoint_job/model_job.hpp"
#include "fuzz/framing.hpp"
#include "inspect/report.hpp"

namespace fuzz {
namespace {

using namespace tidegate;

constexpr key_group_range all_groups{0, 1, 1};
constexpr std::size_t first_entry = 5;

memory_backend inline_backend() {
    return memory_backend(inline_executor{}, {.inline_below = UINT64_MAX});
}

/// The parts are the job's record, its graph, the shapes of its key and its state, a source's
/// position, and then the back end's names and values in turn.
job_storage savepoint_of(const inputs& parts) {
    const memory_file_system files;
    const snapshot_location where{files, "unused"};
    memory_backend backend = inline_backend();
    backend.restore(0, all_groups, {}, where).get();
    for (std::size_t at = first_entry; at + 1 < parts.size(); at += 2) {
        (void)backend.apply({{0, true, parts[at], parts[at + 1]}}).get();
    }
    saved_state state = backend.snapshot(1, where).get();
    state.name = "state/0";

    checkpoint_store store(inline_executor{}, files, "d");
    (void)store.take_over().get();
    checkpoint_manifest manifest{1, {{"key_groups", "1"}}, {{"source", parts[4]}}};
    manifest.shapes = {{"key", parts[2]}, {"state", parts[3]}};
    manifest.states = {{"job", framed(detail::job_format, parts[0]), {}},
                       {"graph", parts[1], {}},
                       {"savepoint", "", {}},
                       std::move(state)};
    (void)store.publish(std::move(manifest)).get();
    return {"d", files};
}

void inspect_savepoint(std::string_view input) {
    const checkpoint_reader reader(savepoint_of(split(input, first_entry)));
    const std::vector<inspect::finding> findings{{reader.info(), reader.sizes()}};
    const auto check_printed = [](auto print) {
        std::ostringstream text;
        std::ostringstream json;
        print(text, false);
        print(json, true);
        require(nlohmann::json::accept(json.str()), "--json must give JSON");
        require(text.str().find('\x1b') == std::string::npos, "no escape may reach the terminal");
    };
    check_printed([&](auto& out, bool json) { inspect::print_findings(out, findings, json); });
    for (const stage_info& each : reader.info().stages) {
        check_printed(
            [&](auto& out, bool json) { inspect::print_keys(out, reader, each.name, json); });
    }
}

/// The checkpoint of a job that is closed with state and timers.
checkpoint_manifest checkpoint_of_a_job() {
    const std::vector<model::event> events = model::make_stream(1, 100);
    const memory_file_system files;
    manual_executor loop;
    const auto here = loop.get_executor();
    model::source source{&events};
    std::optional<keyed_job> job;
    source.on_read = [&](std::size_t next, const std::stop_token&) {
        if (next >= 14) job->close();
    };
    job.emplace(source, model::plain_logic{}, memory_output(),
                job_environment{here, here, here, files, "d", inline_backend},
                job_options{.subtasks = 1, .key_groups = 1});
    future<job_summary> ended = job->run();
    while (!ended.is_ready()) loop.poll();
    require(!std::move(ended).get().finished, "the job must have been closed");
    return checkpoint_store(inline_executor{}, files, "d").latest().get().checkpoint.value();
}

inputs savepoint_seeds() {
    const checkpoint_manifest manifest = checkpoint_of_a_job();
    const any_file_system files = memory_file_system();
    const detail::job_entries<> entries(manifest, files, {});
    inputs parts{unframed(detail::job_format, entries.entry("job").description),
                 entries.entry("graph").description, "int32", "uint64", "7"};
    memory_backend backend = inline_backend();
    backend.restore(manifest.id, all_groups, {entries.entry("state/0")}, {files, ""}).get();
    const state_page page = backend.scan("").get();
    require(!page.entries.empty(), "the job must have had state");
    for (const state_access& each : page.entries) {
        parts.insert(parts.end(), {each.key, each.value.value()});
    }
    const std::string plain = join(parts);
    parts[2] = "opaque";
    parts[3] = "{count: codec<uint64>}";
    return {plain, join(parts)};
}

}  // namespace

std::vector<target> inspection_targets() {
    return {{"inspect", inspect_savepoint, savepoint_seeds,
             with_code<errc::damaged, errc::newer_format, errc::incompatible>}};
}

}  // namespace fuzz
