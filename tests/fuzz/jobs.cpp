// The target for a job's entries in a manifest, of either version. docs/formats.md gives the
// layout.
#include <cstddef>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/flow/detail/saved/loader.hpp>
#include <tidegate/flow/detail/typed/job_plan.hpp>

#include "checkpoint_job/model_job.hpp"
#include "fuzz/framing.hpp"

namespace fuzz {
namespace {

using namespace tidegate;
using namespace tidegate::detail;

/// A source and a logic with the types of the golden jobs. Neither is called.
template <class Key>
struct idle_job {
    using key = Key;
    using record = model::reading;
    using state = int;

    static bool read(job_input<key, record>& /*input*/, const std::stop_token& /*stop*/) {
        return false;
    }
    static std::string position() { return {}; }
    static void resume(std::string_view /*position*/) {}
    static void on_record(job_task<key, state>& /*at*/, const record& /*given*/) {}
};

template <class Key>
flow_plan plan_with() {
    flow_plan plan;
    idle_job<Key> source;
    idle_job<Key> logic;
    memory_output output;
    make_job_plan(plan, source, logic, output, "");
    return plan;
}

checkpoint_manifest manifest_of(const inputs& parts) {
    checkpoint_manifest manifest{.id = 1, .sources = {{}}, .outputs = {{}}};
    file_format job = job_format;
    if (parts[0].starts_with('1')) job.version = 1;
    for (std::size_t i = 1; i + 1 < parts.size(); i += 2) {
        std::string description = parts[i + 1];
        if (parts[i] == "job") description = framed(job, description);
        if (parts[i].starts_with("channel/")) {
            description = framed(channel_handles_format, description);
        }
        manifest.states.push_back({parts[i], std::move(description), {}});
    }
    return manifest;
}

void write_and_read_again(const saved_job& saved) {
    round_trip([&] {
        const std::string record = encode(saved.record);
        return encode(decode<job_record>(record)) == record;
    });
    for (const queued_record& each : saved.queued) {
        round_trip([&] {
            byte_writer first;
            each.put(first);
            byte_reader in(first.bytes());
            byte_writer second;
            queued_record::get(in).put(second);
            return std::move(first).take() == std::move(second).take();
        });
    }
}

/// The first part starts with the version, and ends with `b` for keys that are known by their
/// bytes. The others are an entry's name and its description, in turn.
void load_job(std::string_view input) {
    const inputs parts = split(input);
    const checkpoint_manifest manifest = manifest_of(parts);
    const any_file_system files = memory_file_system();
    flow_plan plan = parts[0].ends_with('b') ? plan_with<std::tuple<int>>() : plan_with<int>();
    saved_job saved = read_saved_job(manifest, plan, {}, files, {});
    require(!saved.states.empty(), "a job must have had a subtask");
    write_and_read_again(saved);

    const manual_executor loop;
    const auto here = loop.get_executor();
    job_control<> control(std::move(plan), {here, here, here, files, "job"},
                          {.subtasks = 3, .key_groups = 8});
    std::vector<std::unique_ptr<shared_backend>> backends;
    while (backends.size() < 3) {
        backends.push_back(std::make_unique<shared_backend>(memory_backend(inline_executor{})));
    }
    job_network<> network(control, backends, saved.record.next_number);
    std::size_t left = saved.queued.size();
    job_loader<>(control, network, 1).load(saved);
    for (job_part<>* part : network.parts) {
        for (auto& each : part->inputs.all()) left -= each.channel.check().queued;
    }
    require(left == 0, "each saved record must be queued once");
}

std::string seed_from(const std::string& golden_file, const std::string& first_part) {
    const memory_file_system files;
    write_file(files, "d/manifest-000000000002", golden(golden_file));
    const recovery_point point = checkpoint_store(inline_executor{}, files, "d").latest().get();
    inputs parts{first_part};
    for (auto [name, description, handles] : point.checkpoint.value().states) {
        if (name == "job") description = unframed(job_format, description);
        if (name.starts_with("channel/")) {
            description = unframed(channel_handles_format, description);
        }
        if (name.starts_with("state/")) description.clear();  // a back end's to read
        parts.push_back(name);
        parts.push_back(description);
    }
    return join(parts);
}

inputs job_seeds() {
    return {seed_from("checkpoint_job/unaligned.manifest", "1"),
            seed_from("checkpoint_job/unaligned.manifest", "1b"),
            seed_from("checkpoint_job/version-2.manifest", "2")};
}

}  // namespace

std::vector<target> job_targets() {
    return {{"job_entries", load_job, job_seeds,
             with_code<errc::damaged, errc::newer_format, errc::incompatible, errc::not_found>}};
}

}  // namespace fuzz
