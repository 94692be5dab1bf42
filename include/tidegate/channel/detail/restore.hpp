// The work of a `channel_state_reader`: matches handles with sinks, and reads each file once.
//
// `Sink` is `channel_sink` and `Options` is `channel_reader_options`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/extent_reader.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail {

inline std::string channel_name(channel_side side, channel_id channel) {
    return (side == channel_side::input ? "input channel " : "output channel ") +
           std::to_string(channel.gate) + '/' + std::to_string(channel.index);
}

/// A subtask's saved state, with exactly one sink for each channel that has data.
template <class Sink>
struct subtask_to_restore {
    subtask_to_restore(channel_state saved, std::vector<Sink> given)
        : state(std::move(saved)), sinks(std::move(given)) {
        const auto key_of = [](const Sink& sink) { return std::pair(sink.side, sink.channel); };
        std::ranges::sort(sinks, {}, key_of);
        const auto twice = std::ranges::adjacent_find(sinks, {}, key_of);
        if (twice != sinks.end()) {
            raise(errc::invalid_argument,
                  channel_name(twice->side, twice->channel) + " has two sinks");
        }
        for (const channel_side side : {channel_side::input, channel_side::output}) {
            for (const channel_handle& handle : state.handles(side)) {
                if (sink_of(side, handle.channel) != nullptr) continue;
                raise(errc::incompatible,
                      channel_name(side, handle.channel) + " has " + std::to_string(handle.size) +
                          " bytes in checkpoint " + std::to_string(state.checkpoint()) +
                          ", and no sink to take them");
            }
        }
    }

    /// Null if the channel has no sink.
    [[nodiscard]] const Sink* sink_of(channel_side side, channel_id channel) const {
        const auto found = std::ranges::partition_point(sinks, [&](const Sink& sink) {
            return sink.side != side ? sink.side < side : sink.channel < channel;
        });
        const bool exists =
            found != sinks.end() && found->side == side && found->channel == channel;
        return exists ? &*found : nullptr;
    }

    channel_state state;
    std::vector<Sink> sinks;  // sorted by side and channel
};

/// Delivers inline data at once, and gathers what is wanted of each file until `read_files()`.
template <class Options>
class channel_read_plan {
public:
    explicit channel_read_plan(const Options& options) noexcept : options_(options) {}

    template <class Sink>
    void add(const subtask_to_restore<Sink>& subtask) {
        file_plan* plan = plan_for(subtask.state.parts());
        for (const channel_side side : {channel_side::input, channel_side::output}) {
            for (const channel_handle& handle : subtask.state.handles(side)) {
                route(handle, *subtask.sink_of(side, handle.channel), plan);
            }
        }
    }

    void read_files() const {
        for (const auto& [name, plan] : files_) {
            const bool whole = plan.members.size() >= plan.file->shares_left();
            read_extents(*plan.file, plan.channels, whole, options_.checksum, options_.stop);
        }
    }

private:
    struct file_plan {
        const shared_file<>* file = nullptr;
        std::set<std::uint64_t> members;
        std::vector<wanted_channel> channels;
    };

    /// Null if the state has no file.
    file_plan* plan_for(const channel_state_parts& state) {
        if (!state.file) return nullptr;
        file_plan& plan = files_[{state.file->where().path, state.file->label()}];
        plan.file = state.file.get();
        plan.members.insert(state.member);
        return &plan;
    }

    void route(const channel_handle& handle, const auto& sink, file_plan* plan) const {
        if (!sink.on_data) return;
        if (plan == nullptr) return deliver(sink, handle.bytes);
        plan->channels.push_back(
            {&handle, [this, &sink](const_bytes data) { deliver(sink, data); }});
    }

    void deliver(const auto& sink, const_bytes data) const {
        while (!data.empty()) {
            throw_if_stopped(options_.stop);
            const std::size_t count = std::min(data.size(), options_.buffer_size);
            sink.on_data(std::exchange(data, data.subspan(count)).first(count));
        }
    }

    const Options& options_;
    // By path and label, because each registry has an object of its own for a file.
    std::map<std::pair<std::string, std::uint64_t>, file_plan> files_;
};

/// What `on_end` throws becomes `first` if that is null, and is reported as unread otherwise.
template <class Sink>
void tell_end(const Sink& sink, const std::exception_ptr& failure, std::exception_ptr& first) {
    try {
        if (sink.on_end) sink.on_end(failure);
    } catch (...) {
        if (!first) first = std::current_exception();
        if (first != std::current_exception()) report_unread(std::current_exception());
    }
}

template <class Sink, class Options>
void restore_subtasks(const std::vector<subtask_to_restore<Sink>>& subtasks,
                      const Options& options) {
    std::exception_ptr failure;
    try {
        channel_read_plan<Options> plan(options);
        for (const auto& each : subtasks) plan.add(each);
        plan.read_files();
    } catch (...) {
        failure = std::current_exception();
    }
    std::exception_ptr first = failure;
    for (const auto& each : subtasks) {
        for (const Sink& sink : each.sinks) tell_end(sink, failure, first);
    }
    if (first) rethrow(first);
}

}  // namespace tidegate::detail
