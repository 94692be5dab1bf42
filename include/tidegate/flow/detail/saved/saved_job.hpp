// A job's entries in a manifest. docs/formats.md gives the layout.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_state_reader.hpp>
#include <tidegate/channel/stored_channel_state.hpp>
#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/files/detail/frames/reader.hpp>
#include <tidegate/files/detail/frames/writer.hpp>
#include <tidegate/flow/detail/saved/job_record.hpp>
#include <tidegate/flow/detail/saved/queued_record.hpp>

namespace tidegate::detail {

/// Its version stands for all of the job's entries.
inline constexpr file_format job_format{"TGKEYJOB", 2, "a job's checkpoint"};

struct saved_timer {
    std::string key;
    event_time time = 0;
};

/// A checkpoint's entries, whichever version wrote them.
struct saved_job {
    job_record record;
    std::vector<saved_state> states{};  // of the back ends
    std::vector<saved_timer> timers{};  // only in version 1
    std::vector<queued_record> queued{};

    // `job_evolution` fills these in.
    std::vector<std::string> positions{};   // of each split
    std::vector<pending_output> outputs{};  // of each sink
};

inline std::string entry_name(std::string_view kind, std::size_t subtask) {
    return std::string(kind) + '/' + std::to_string(subtask);
}

template <class = on_use>
saved_state job_entry(const job_record& record) {
    const auto framed = frame(job_format, text_as_bytes(tidegate::encode(record)));
    return {"job", std::string(bytes_as_text(framed)), {}};
}

/// Finds the entries of a manifest. Reading channel state blocks.
template <class = on_use>
class job_entries {
public:
    job_entries(const checkpoint_manifest& manifest, const any_file_system& files,
                channel_reader_options options)
        : name("checkpoint " + std::to_string(manifest.id)),
          files_(files),
          options_(std::move(options)) {
        for (const saved_state& each : manifest.states) by_name_.push_back(&each);
        std::sort(by_name_.begin(), by_name_.end(),
                  [](const saved_state* a, const saved_state* b) { return a->name < b->name; });
    }

    [[nodiscard]] const saved_state& entry(const std::string& wanted) const {
        const saved_state* found = find(wanted);
        if (found != nullptr) return *found;
        raise(errc::incompatible, name + " is not this job's: it has no entry '" + wanted + "'");
    }

    [[nodiscard]] byte_reader fields_of(const std::string& wanted) const {
        return byte_reader(text_as_bytes(entry(wanted).description), name);
    }

    /// The data of each subtask's channel state.
    [[nodiscard]] std::vector<std::string> read_channels(std::size_t subtasks) const {
        std::vector<std::string> channels(subtasks);
        channel_state_registry registry(files_);
        channel_state_reader reader(options_);
        for (std::size_t subtask = 0; subtask < subtasks; ++subtask) {
            const saved_state* saved = find(entry_name("channel", subtask));
            if (saved == nullptr) continue;
            const auto append = [&to = channels[subtask]](const_bytes data) {
                to += bytes_as_text(data);
            };
            reader.add(registry.join(saved->description, saved->handles, name),
                       {channel_sink{.on_data = append}});
        }
        reader.restore();
        return channels;
    }

    [[nodiscard]] std::vector<saved_state> states(std::uint64_t subtasks) const {
        if (subtasks == 0) raise(errc::damaged, name + " is damaged: it has no subtask");
        std::vector<saved_state> all;
        while (all.size() < subtasks) all.push_back(entry(entry_name("state", all.size())));
        return all;
    }

    [[nodiscard]] const saved_state* find(const std::string& wanted) const {
        const auto found =
            std::partition_point(by_name_.begin(), by_name_.end(),
                                 [&](const saved_state* each) { return each->name < wanted; });
        return found != by_name_.end() && (*found)->name == wanted ? *found : nullptr;
    }

    const std::string name;

private:
    std::vector<const saved_state*> by_name_;
    const any_file_system& files_;
    channel_reader_options options_;
};

template <class = on_use>
saved_job read_version_2(const job_entries<>& entries, byte_reader record) {
    saved_job job{tidegate::decode<job_record>(record)};
    job.states = entries.states(job.record.state.backends);
    if (job.record.subtasks < job.states.size() || job.record.subtasks > max_key_groups) {
        raise(errc::damaged, entries.name + " is damaged: it has no subtask for some of its state");
    }
    for (const std::string& channel : entries.read_channels(job.record.subtasks)) {
        for (byte_reader in(text_as_bytes(channel), entries.name); !in.at_end();) {
            job.queued.push_back(queued_record::get(in));
        }
    }
    return job;
}

}  // namespace tidegate::detail
