// A job's entries in a manifest, and how they are dealt to any number of subtasks.
// docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_state_reader.hpp>
#include <tidegate/channel/stored_channel_state.hpp>
#include <tidegate/checkpoint/job/feed.hpp>
#include <tidegate/checkpoint/job/result_merge.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/files/frame_reader.hpp>
#include <tidegate/files/frame_writer.hpp>

namespace tidegate::detail {

/// Its version stands for all of the job's entries.
inline constexpr file_format job_format{"TGKEYJOB", 1, "a keyed_job's checkpoint"};

struct job_record {
    std::uint64_t subtasks = 0;
    source_progress source{};
    stream_position merged = 0;
    std::uint64_t results = 0;

    /// Whether all that was read is in the output.
    [[nodiscard]] bool is_drained() const noexcept { return merged >= source.position; }

    static auto fields(auto& self) {
        return std::tie(self.subtasks, self.source, self.merged, self.results);
    }
};

struct subtask_snapshot {
    saved_state state;
    std::string timers;  // the watermark, and then each key and time
    channel_state channel;
};

inline std::string entry_name(std::string_view kind, std::size_t subtask) {
    return std::string(kind) + '/' + std::to_string(subtask);
}

inline std::vector<saved_state> save_job(const job_record& record, std::string unmerged,
                                         std::vector<subtask_snapshot> subtasks) {
    std::vector<saved_state> entries;
    const auto framed = frame(job_format, text_as_bytes(tidegate::encode(record)));
    entries.push_back({"job", std::string(bytes_as_text(framed)), {}});
    entries.push_back({"results", std::move(unmerged), {}});
    for (std::size_t index = 0; index < subtasks.size(); ++index) {
        subtask_snapshot& each = subtasks[index];
        entries.emplace_back(std::move(each.state)).name = entry_name("state", index);
        entries.push_back({entry_name("timers", index), std::move(each.timers), {}});
        if (each.channel.empty()) continue;
        auto [description, handles] = split_channel_state(each.channel);
        entries.push_back(
            {entry_name("channel", index), std::move(description), std::move(handles)});
    }
    return entries;
}

struct saved_timer {
    std::string key;
    event_time time = 0;
};

/// What the subtasks of a new run start with.
///
/// After an unaligned checkpoint the old subtasks stood at different positions. The new ones all
/// start at the earliest, and see every watermark from there on. One that a key has seen before
/// does nothing to it, since the timers that it made due are gone.
struct restored_work {
    event_time watermark = start_of_time;
    std::vector<saved_state> states{};               // of all the old subtasks
    std::vector<std::vector<saved_timer>> timers{};  // for each new one
    std::vector<channel_batch> replay{};             // the same, or empty for a new job
};

class saved_job {
public:
    explicit saved_job(checkpoint_manifest checkpoint) : manifest_(std::move(checkpoint)) {
        std::ranges::sort(manifest_.states, {}, &saved_state::name);
        record_ = tidegate::decode<job_record>(
            unframe(job_format, text_as_bytes(entry("job").description), name_));
        if (record_.subtasks == 0) raise(errc::damaged, name_ + " is damaged: it has no subtask");
        if (manifest_.sources.size() != 1 || manifest_.outputs.size() != 1) {
            refuse("single source and output");
        }
    }

    [[nodiscard]] const job_record& record() const noexcept { return record_; }
    [[nodiscard]] const std::string& position() const { return manifest_.sources[0].position; }
    [[nodiscard]] const pending_output& output() const { return manifest_.outputs[0]; }
    [[nodiscard]] const std::string& unmerged() const { return entry("results").description; }

    /// Blocks to read the channel state.
    [[nodiscard]] restored_work deal(batch_router router, std::size_t subtasks,
                                     const any_file_system& files,
                                     channel_reader_options options) const {
        restored_work work{.watermark = end_of_time};
        work.timers.resize(subtasks);
        for (std::size_t old = 0; old < record_.subtasks; ++old) {
            work.states.push_back(entry(entry_name("state", old)));
            byte_reader in(text_as_bytes(entry(entry_name("timers", old)).description), name_);
            work.watermark = std::min(work.watermark, codec<event_time>::decode(in));
            while (!in.at_end()) {
                saved_timer timer{std::string(in.get_string()), codec<event_time>::decode(in)};
                work.timers[router.subtask_for(timer.key)].push_back(std::move(timer));
            }
        }
        const std::vector<std::string> channels = read_channels(files, std::move(options));
        for (const stream_element& each : in_stream_order(channels)) router.add(each);
        work.replay = router.take(record_.source.position);
        return work;
    }

private:
    [[noreturn]] void refuse(const std::string& missing) const {
        raise(errc::incompatible, name_ + " is not a keyed_job's: it has no " + missing);
    }

    [[nodiscard]] const saved_state* find(const std::string& name) const {
        const auto found = std::ranges::lower_bound(manifest_.states, name, {}, &saved_state::name);
        return found != manifest_.states.end() && found->name == name ? &*found : nullptr;
    }

    [[nodiscard]] const saved_state& entry(const std::string& name) const {
        const saved_state* found = find(name);
        if (found == nullptr) refuse("entry '" + name + "'");
        return *found;
    }

    [[nodiscard]] std::vector<std::string> read_channels(const any_file_system& files,
                                                         channel_reader_options options) const {
        std::vector<std::string> channels(record_.subtasks);
        channel_state_registry registry(files);
        channel_state_reader reader(std::move(options));
        for (std::size_t old = 0; old < channels.size(); ++old) {
            const saved_state* saved = find(entry_name("channel", old));
            if (saved == nullptr) continue;
            const auto append = [&to = channels[old]](const_bytes data) {
                to += bytes_as_text(data);
            };
            reader.add(registry.join(saved->description, saved->handles, name_),
                       {channel_sink{.on_data = append}});
        }
        reader.restore();
        return channels;
    }

    /// A watermark that waited in several channels comes once.
    [[nodiscard]] std::vector<stream_element> in_stream_order(
        const std::vector<std::string>& channels) const {
        std::vector<stream_element> elements;
        for (const std::string& channel : channels) {
            for (byte_reader in(text_as_bytes(channel), name_); !in.at_end();) {
                if (elements.emplace_back(stream_element::get(in)).position >
                    record_.source.position) {
                    in.fail("a channel holds what the source had not yet given");
                }
            }
        }
        std::ranges::sort(elements, {}, &stream_element::position);
        elements.erase(std::ranges::unique(elements, {}, &stream_element::position).begin(),
                       elements.end());
        return elements;
    }

    checkpoint_manifest manifest_;
    std::string name_ = "checkpoint " + std::to_string(manifest_.id);
    job_record record_;
};

}  // namespace tidegate::detail
