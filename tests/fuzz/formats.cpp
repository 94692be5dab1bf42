// The targets for what tidegate stores. docs/formats.md gives the layouts.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_set>
#include <variant>
#include <vector>

#include <tidegate/adapters/kafka/record.hpp>
#include <tidegate/adapters/rocksdb/detail/snapshot_files.hpp>
#include <tidegate/channel/channel_state_reader.hpp>
#include <tidegate/channel/stored_channel_state.hpp>
#include <tidegate/checkpoint/detail/state/state_log.hpp>
#include <tidegate/checkpoint/detail/store/manifest_search.hpp>
#include <tidegate/core/shape.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/flow/detail/typed/open_windows.hpp>
#include <tidegate/results/detail/result_reading.hpp>
#include <tidegate/results/detail/result_sweep.hpp>
#include <tidegate/shuffle/detail/shuffle_directory.hpp>

#include "fuzz/framing.hpp"

namespace fuzz {
namespace {

using namespace tidegate;
using namespace tidegate::detail;

// The framing and the field codec

void read_frames(std::string_view input) {
    const std::string file = framed(partition_format, input);
    const std::string frames = unframed(partition_format, file, input.size() % 64);
    round_trip([&] { return unframed(partition_format, file) == frames; });
    (void)unframe(partition_format, text_as_bytes(file), "the input");
}

inputs frame_seeds() {
    return both_ways(partition_format, {framed(partition_format, "\1one frame")});
}

struct every_field {
    bool flag = true;
    std::int8_t small = -128;
    std::uint16_t medium = 300;
    std::int64_t large = INT64_MIN;
    channel_side side = channel_side::output;
    double real = 0.1;
    std::optional<std::string> text = "text";
    std::vector<std::vector<std::optional<char>>> lists{{'a', std::nullopt}, {}};

    static auto fields(auto& self) {
        return std::tie(self.flag, self.small, self.medium, self.large, self.side, self.real,
                        self.text, self.lists);
    }
};

struct every_container {
    std::map<std::string, std::unordered_set<int>> sets;
    std::variant<std::monostate, std::array<float, 2>, std::chrono::year_month_day> choice;
    std::tuple<std::chrono::sys_seconds, std::chrono::weekday> when;
    std::vector<every_container> below;
    TIDEGATE_FIELDS(sets, choice, when, below);
};

inputs container_seeds() {
    const every_container leaf{{}, std::chrono::year{2024} / 2 / 29, {}, {}};
    return {
        encode(every_container{{{"a", {1, -2}}, {"b", {}}}, std::array{0.5F, -0.0F}, {}, {leaf}})};
}

template <encodable Value>
void read_fields(std::string_view input) {
    const std::string bytes = encode(decode<Value>(input));
    require(bytes.size() <= input.size(), "a value must be written in its shortest form");
    round_trip([&] { return encode(decode<Value>(bytes)) == bytes; });
}

inputs window_seeds() {
    open_windows<std::string> open;
    for (const event_time start : {5, -5, 10}) open.add(start, "value");
    return {encode(open)};
}

using kafka_rows = std::pair<kafka_record, kafka_message>;

inputs kafka_row_seeds() {
    return {encode(kafka_rows{{.value = "in", .headers = {{"name", "value"}}}, {"key", "out"}})};
}

/// The parts are a stored shape and today's.
void read_shapes(std::string_view input) {
    const inputs parts = split(input, 2);
    if (parts[0] == parts[1] || !can_read_shape(parts[0], parts[1])) return;
    require(parsed_shape(parts[0]).is_valid() && parsed_shape(parts[1]).is_valid(),
            "a text that is no shape must be read as no other");
    require(shape_comparison(parts[0], parts[0]).can_read(), "a shape must be able to read itself");
}

inputs shape_seeds() {
    return {join({shape_of<every_container>(), shape_of<every_container>()}),
            join({R"({opaque, list<codec<outer<2>>>, codec<"v1">, int8})",
                  R"({a: codec<bool>, b: list<outer<1>>, c: codec<"v1">, "d e": int16})"})};
}

// Channel state: a stored state, and then the file that it names

void read_channel_state(std::string_view input) {
    const inputs parts = split(input, 2);
    const memory_file_system files;
    const channel_state state =
        channel_state_registry(files).load(framed(channel_handles_format, parts[0]));
    round_trip([&] {
        const auto [description, handles] = split_channel_state(state);
        const channel_state again = channel_state_registry(files).join(description, handles);
        return again.inputs() == state.inputs() && again.outputs() == state.outputs() &&
               again.file() == state.file();
    });

    const std::string file = framed(channel_file_format, parts[1]);
    if (state.file()) write_file(files, state.file()->path, file);
    std::uint64_t restored = 0;
    std::vector<channel_sink> sinks;
    for (const channel_side side : {channel_side::input, channel_side::output}) {
        for (const channel_handle& handle : state.handles(side)) {
            require(handle.size > 0, "a handle must have data");
            sinks.push_back(
                {side, handle.channel, [&](const_bytes data) { restored += data.size(); }});
        }
    }
    channel_state_reader reader({.buffer_size = 4});
    reader.add(state, std::move(sinks));
    reader.restore();
    require(restored == state.size(), "the channels must get as much as their handles say");
}

inputs channel_state_seeds() {
    const std::string handles = golden("channel_format/golden_v1.handles");
    inputs seeds = both_ways(channel_file_format, {golden("channel_format/golden_v1.channels")},
                             unframed(channel_handles_format, handles).append(part_mark));
    seeds.push_back(golden("channel_format/golden_v1_inline.handles"));
    seeds.push_back(unframed(channel_handles_format, seeds.back()));
    return seeds;
}

// Checkpoints

/// The frames are of version 1 if the first file's name starts with that digit.
void read_manifests(std::string_view input) {
    file_format format = manifest_format;
    if (input.starts_with('1')) format.version = 1;
    manifest_directory<> directory(directory_of(format, input), "d", {}, {});
    directory.list();
    const manifest_record found{1, 1, 0, find_latest(directory).point.checkpoint};
    if (!found.checkpoint) return;
    try {
        directory.check_spelling(*found.checkpoint);
    } catch (const error&) {
        return;  // the store would not write it
    }
    round_trip([&] {
        const manifest_codec<> codec("d/");
        return decode<manifest_record>(encode(found, codec), codec).checkpoint == found.checkpoint;
    });
}

inputs manifest_seeds() {
    const std::string state = join({"state-000000000001/7", "TG", ""});
    inputs seeds = both_ways(manifest_format,
                             {golden("checkpoint_store/golden-1/manifest-000000000002"),
                              golden("checkpoint_job/unaligned.manifest")},
                             join({"1", "", state + "manifest-000000000002", ""}));
    const inputs newer =
        both_ways(manifest_format, {golden("checkpoint_store/golden-2/manifest-000000000003")},
                  join({state + "manifest-000000000003", ""}));
    seeds.insert(seeds.end(), newer.begin(), newer.end());
    return seeds;
}

// Keyed state

/// A part for each subtask.
void read_descriptions(std::string_view input) {
    std::vector<saved_state> saved;
    for (const std::string& part : split(input)) {
        saved.push_back({"state", framed(state_description_format, part), {3, inline_bytes{}}});
    }
    for (const snapshot_part& part : parts_to_restore("rocksdb", 7, {2, 6, 8}, saved)) {
        require(part.groups.first < part.groups.end && part.groups.end <= part.groups.total,
                "a subtask's key groups must be some of the job's");
        const rocks::saved_files files = rocks::files_of(part);
        require(files.size() == part.handles.size(), "each handle must have a name");
        for (const auto& [name, file] : files) {
            round_trip([&, &name = name] { return join_path("d", name) == "d/" + name; });
        }
    }
}

inputs description_seeds() {
    const auto half = [](key_group first) {
        const rocks::saved_files files{{"1.sst", {}}, {"2.sst", {}}, {"CURRENT", {}}};
        const auto saved = rocks::describe_files({"rocksdb", 7, {first, first + 4, 8}, ""}, files);
        return unframed(state_description_format, saved.description);
    };
    inputs seeds =
        both_ways(state_description_format, {golden("state/golden/rocksdb.description")});
    seeds.push_back(join({half(0), half(4)}));
    return seeds;
}

constexpr file_format first_memory_format{memory_state_format.magic, 1, memory_state_format.name};
constexpr key_group_range restored_groups{1, 4, 8};

using state_entries = std::map<std::pair<key_group, std::string>, std::string>;

state_entries restore_log(state_log<>& log, checkpoint_id id, const saved_state& saved,
                          const snapshot_location& where) {
    state_entries found;
    const auto keep = [&](key_group group, group_table<>&& table) {
        require(restored_groups.contains(group), "a restore must keep to its own key groups");
        table.for_each([&](std::string_view key, std::string_view value) {
            found[{group, std::string(key)}] = value;
        });
    };
    log.restore(id, restored_groups, {saved}, where, keep).get();
    return found;
}

/// Restores checkpoint 7, and then a snapshot that builds on it.
void restore_and_save(snapshot_part part) {
    const snapshot_location where{memory_file_system(), "d"};
    state_log<> log(inline_executor{}, {.inline_below = 64});
    state_entries entries = restore_log(log, 7, std::move(part).save(), where);
    round_trip([&] {
        log.write(2, "key", entries[{2, "key"}] = "value", 0);
        return restore_log(log, 8, log.snapshot(8, where).get(), where) == entries;
    });
}

inline_bytes as_handle(std::string_view file) {
    const const_bytes bytes = text_as_bytes(file);
    return {{bytes.begin(), bytes.end()}};
}

void read_snapshot(std::string_view input) {
    const std::string file = framed(first_memory_format, input);
    std::uint64_t digest = 0;
    for (auto frames = frames_of(memory_state_format, file); const auto frame = frames.next();) {
        digest = add_to_digest(digest, frame->payload);
    }
    restore_and_save({"memory", 7, {0, 4, 8}, encode(digest), {as_handle(file)}});
}

/// Frames of kind 1 become the segments of groups 0, 1 and so on. Unless the input has an index of
/// its own, they get one with the right digests.
std::string with_index(std::string_view input) {
    std::string file = framed(memory_state_format, input);
    byte_writer index;
    for (auto frames = frames_of(memory_state_format, file); const auto frame = frames.next();) {
        if (frame->kind == segment_index_frame) return file;
        index.put_number(0);
        index.put_number(frame->end() - frame->offset);
        index.put_word(add_to_digest(0, frame->payload));
    }
    const inputs frames{unframed(memory_state_format, file), '\2' + std::move(index).take()};
    return framed(memory_state_format, join(frames, frame_mark));
}

/// The input is the description's fields, and then the files. Each file's label gets the offset
/// and the digest of the file's index.
void read_log(std::string_view input) {
    const inputs parts = split(input);
    auto labels = decode<std::vector<layer_label<>>>(byte_reader(text_as_bytes(parts.at(0))));
    snapshot_part part{"memory", 7, {0, 4, 8}, "", {}, 2};
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
        const std::string file = with_index(parts[i + 1]);
        part.handles.emplace_back(as_handle(file));
        for (auto frames = frames_of(memory_state_format, file);
             const auto frame = frames.next();) {
            if (i >= labels.size() || labels[i].index_offset != 0) break;
            if (frame->kind != segment_index_frame) continue;
            labels[i].index_offset = frame->offset;
            labels[i].digest = add_to_digest(0, frame->payload);
        }
    }
    part.details = encode(labels);
    restore_and_save(std::move(part));
}

inputs log_seeds() {
    const std::string labels = encode(std::vector<layer_label<>>(2, {0, 4, 0, 0, {0, 2}}));
    const std::string changes = join({"\1\3a\1x", "\1\3b\1y\3c\1z"}, frame_mark);
    const std::string erasures = join({"\1\2a", "\1\2b"}, frame_mark);
    const std::string file = golden("state/golden/memory-2.snapshot");
    return {join({labels, changes, erasures}), join({labels, file, changes}),
            join({labels, unframed(memory_state_format, file), erasures})};
}

// Results

void read_results(std::string_view input) {
    const auto files = std::make_shared<const result_files<>>(
        directory_of(result_format, input), "d",
        result_store_options{.retention = expire_results(std::chrono::hours(1)),
                             .clock = manual_clock()},
        std::stop_token());
    for (const std::string& id : files->dirty_ids()) {
        round_trip([&] { return files->has_dirty(id); });  // the id leads back to its file
        (void)load_result<every_field>(*files, codec<every_field>(), id, false);
    }
    const auto sweep =
        std::make_shared<result_sweep<>>(files, std::make_shared<result_sweep<>::clean_times>());
    entry_scan<>::run(inline_executor(), sweep).get();
    for (const failed_entry& each : sweep->report().failed) rethrow(each.failure);
}

inputs result_seeds() {
    const std::string result = "%4aob%2f7.tg-result";
    const std::string mark = "%4aob%2f7.tg-clean";
    const std::string stored = unframed(result_format, golden("results/golden/" + result));
    inputs seeds = both_ways(result_format, {golden("results/golden/" + mark)},
                             join({result, stored, mark, ""}));
    seeds.push_back(join({"%41.tg-result", "\1\1A" + encode(every_field()), "5.tg-sweep", ""}));
    seeds.push_back(join({result, stored, mark, "\2\5Job/7" + encode(std::int64_t{-9'000'000})}));
    return seeds;
}

// Shuffle

void read_partition(std::string_view input) {
    const memory_file_system files;
    const std::string file = framed(partition_format, input);
    write_file(files, "p", file);
    for (const std::size_t subpartition : {0U, 2U}) {
        partition_reader reader(files, {{7, 3, 2, 1}, {}, "p"}, subpartition);
        std::size_t stored = 0;
        while (const auto block = reader.next()) stored += frame_header_size + block->size();
        require(stored <= file.size(), "a partition cannot hold more than its file");
    }
}

void read_data_sets(std::string_view input) {
    const memory_file_system files = directory_of(data_set_format, input);
    const shuffle_directory<> directory(files, "d", {});
    const std::optional<data_set> set = directory.load(5);
    const std::vector<file_info> before = files.list("d");
    directory.sweep(7);
    std::set<std::string> left;
    for (const file_info& file : files.list("d")) left.insert(file.path);
    for (const file_info& file : before) {
        const bool is_in_set = set && std::ranges::count(set->partitions, file.path,
                                                         &partition_descriptor::location) > 0;
        require(left.contains(file.path) ||
                    (file.path.starts_with("d/tidegate-partition-7-") && !is_in_set),
                "a sweep must remove only the job's partitions that are in no data set");
    }
}

inputs data_set_seeds() {
    return both_ways(data_set_format, {golden("shuffle/data_set_v1.bin")},
                     join({"tidegate-partition-7-0-1-0", "", "tidegate-partition-7-2-1-0", "",
                           "tidegate-data-set-5", ""}));
}

template <errc... More>
constexpr auto bad_file = with_code<errc::damaged, errc::newer_format, errc::incompatible, More...>;

}  // namespace

std::vector<target> format_targets() {
    return {
        {"frames", read_frames, frame_seeds, bad_file<>},
        {"fields", read_fields<every_field>, [] { return inputs{encode(every_field())}; },
         with_code<errc::damaged>},
        {"containers", read_fields<every_container>, container_seeds, with_code<errc::damaged>},
        {"windows", read_fields<open_windows<std::string>>, window_seeds, with_code<errc::damaged>},
        {"kafka_rows", read_fields<kafka_rows>, kafka_row_seeds, with_code<errc::damaged>},
        {"shapes", read_shapes, shape_seeds, [](const std::exception&) { return false; }},
        // The file system may refuse a stored path.
        {"channel_state", read_channel_state, channel_state_seeds,
         bad_file<errc::invalid_argument>},
        {"manifests", read_manifests, manifest_seeds, bad_file<>},
        {"descriptions", read_descriptions, description_seeds, bad_file<errc::invalid_argument>},
        {"memory_snapshot", read_snapshot,
         [] { return both_ways(memory_state_format, {golden("state/golden/memory.snapshot")}); },
         bad_file<>},
        {"state_log", read_log, log_seeds, bad_file<>},
        {"results", read_results, result_seeds, bad_file<>},
        {"partition", read_partition,
         [] { return both_ways(partition_format, {golden("shuffle/partition_v1.bin")}); },
         with_code<errc::partition_lost, errc::newer_format, errc::incompatible,
                   errc::invalid_argument>},
        {"data_sets", read_data_sets, data_set_seeds, bad_file<>},
    };
}

}  // namespace fuzz
