// The targets for a job's entries in a manifest, of either version, and for its entries in the back
// end. docs/formats.md gives the layout.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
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
#include <tidegate/flow/state_list.hpp>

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
    job_state<> state(control);
    state.make_backends(inline_executor{});
    state.arrange(&saved.record);
    job_network<> network(control, state, saved.record.next_number);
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

struct entry_map final : entry_sink {
    void write(key_group /*group*/, std::string_view name, std::optional<std::string_view> value,
               std::size_t /*replaced*/) override {
        entries.erase(std::string(name));
        if (value) entries.emplace(name, *value);
    }

    /// Names and values in turn.
    void add(const inputs& parts, std::size_t first) {
        for (; first + 1 < parts.size(); first += 2) entries[parts[first]] = parts[first + 1];
    }

    [[nodiscard]] std::string joined(inputs parts = {}) const {
        for (const auto& [name, value] : entries) parts.insert(parts.end(), {name, value});
        return join(parts);
    }

    [[nodiscard]] std::optional<std::string_view> find(const std::string& name) const {
        const auto found = entries.find(name);
        if (found == entries.end()) return std::nullopt;
        return found->second;
    }

    std::map<std::string, std::string> entries;
};

struct stored_key {
    using state = std::tuple<state_list<std::string>, state_map<int, std::string>>;

    void read(const entry_map& from) {
        const std::string_view value = from.find(entries.name_of("")).value_or("");
        entries.read(slot, value, [&](const std::string& name) { return from.find(name); });
    }

    [[nodiscard]] std::string contents() const {
        byte_writer out;
        slot.timers.encode(out);
        if (slot.has_state) slot.encode_state(out);
        return std::move(out).take();
    }

    std::atomic<std::uint64_t> next_id = UINT32_MAX;
    key_entries<> entries{{.next_id = &next_id}};
    typed_slot<int, state> slot;
};

void read_key(std::string_view input) {
    entry_map stored;
    stored.add(split(input), 0);
    stored_key first;
    first.read(stored);
    round_trip([&] {
        entry_map copy;
        stored_key again;
        if (first.contents().empty()) return true;
        first.entries.forget(first.slot);
        first.entries.write(first.slot, "", 0, copy);
        again.read(copy);
        return again.contents() == first.contents();
    });
}

inputs key_seeds() {
    inputs seeds;
    for (const std::size_t size : {std::size_t{1}, most_bytes_in_place}) {
        stored_key key;
        auto& [list, map] = key.slot.set_state([] { return stored_key::state(); });
        for (const int number : {1, 2}) {
            list.push_back(std::string(size, 'l'));
            map[number] = std::string(size, 'm');
            key.slot.timers.add({number, number});
        }
        entry_map stored;
        key.entries.write(key.slot, "", 0, stored);
        seeds.push_back(stored.joined());
    }
    return seeds;
}

struct stored_timers {
    entry_map pages;
    flow_plan plan = plan_with<std::tuple<int>>();
    std::atomic<std::uint64_t> next_id = 1;
    stage_storage storage{.next_id = &next_id};
    timer_index<> index{plan.stages[0], storage, 0, 0, pages};
};

/// The first part is the list of runs, and the others are their pages.
void read_timers(std::string_view input) {
    const inputs parts = split(input);
    stored_timers timers;
    timers.pages.add(parts, 1);
    for (const stored_run& each : decode<std::vector<stored_run>>(parts[0]))
        timers.index.adopt(each);
    for (event_time reached = start_of_time; !timers.index.empty();) {
        require(reached <= timers.index.earliest(), "timers must come in the order of their times");
        reached = timers.index.earliest();
        timers.index.take(reached, 3, [](std::string_view /*key*/) {});
        for (timer_run<>* each : std::exchange(timers.index.wanting, {})) {
            timers.index.set_page(*each,
                                  std::optional<std::string>(timers.pages.find(each->page_name())));
        }
    }
}

inputs timer_seeds() {
    stored_timers timers;
    for (const int count : {1, -1, 1}) {
        for (int key = 0; key < 9; ++key) timers.index.add({key / 2, count, encode(key)});
        timers.index.end_run();
    }
    const std::string runs = encode(timers.index.save());
    return {timers.pages.joined({runs})};
}

}  // namespace

std::vector<target> job_targets() {
    return {{"job_entries", load_job, job_seeds,
             with_code<errc::damaged, errc::newer_format, errc::incompatible, errc::not_found>},
            {"key_entries", read_key, key_seeds, with_code<errc::damaged>},
            {"timer_pages", read_timers, timer_seeds, with_code<errc::damaged>}};
}

}  // namespace fuzz
