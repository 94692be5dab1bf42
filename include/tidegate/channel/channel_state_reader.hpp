// Gives saved in-flight data back to the channels that it came from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/extent_reader.hpp>
#include <tidegate/core/unread_failure.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate {

struct channel_reader_options {
    /// The most that a channel is given at once. It need not be the size that was written.
    std::size_t buffer_size = std::size_t{32} << 10U;
    any_checksum checksum{};  ///< The writer's.
    std::stop_token stop{};
};

/// Where one channel's data goes.
struct channel_sink {
    channel_side side = channel_side::input;
    channel_id channel{};
    /// Gets the channel's next bytes, which have been checked and are valid during the call. With
    /// no function, the data is passed over.
    std::function<void(const_bytes)> on_data{};
    /// Optional. Called once, after all data of all channels: with null, or with why it failed.
    std::function<void(const std::exception_ptr&)> on_end{};
};

/// Restores any number of subtasks, and opens each file that they share once.
///
/// Thread safety: one thread at a time. Sinks are called inside `restore()`.
/// Blocking: `restore()` does I/O, so run it on an I/O executor. It holds about 1 MiB of a file.
class channel_state_reader {
public:
    explicit channel_state_reader(channel_reader_options options = {})
        : options_(std::move(options)) {
        detail::require_positive(options_.buffer_size, "buffer_size");
    }

    /// `sinks` are the subtask's channels, with or without saved data. Adds nothing and throws if a
    /// channel has two (`errc::invalid_argument`), or has data and none (`errc::incompatible`).
    void add(channel_state state, std::vector<channel_sink> sinks) {
        std::ranges::sort(sinks, {}, key_of);
        if (const auto twice = std::ranges::adjacent_find(sinks, {}, key_of);
            twice != sinks.end()) {
            detail::raise(errc::invalid_argument, name_of(key_of(*twice)) + " has two sinks");
        }
        for (const channel_side side : {channel_side::input, channel_side::output}) {
            for (const channel_handle& handle : state.handles(side)) {
                const key wanted{side, handle.channel};
                if (std::ranges::binary_search(sinks, wanted, {}, key_of)) continue;
                detail::raise(errc::incompatible,
                              name_of(wanted) + " has " + std::to_string(handle.size) +
                                  " bytes in checkpoint " + std::to_string(state.checkpoint()) +
                                  ", and no sink to take them");
            }
        }
        subtasks_.push_back({std::move(state), std::move(sinks)});
    }

    /// Restores what has been added, and forgets it. If a file or a sink fails, every channel is
    /// told, and then this throws the same. A bad file is `errc::damaged` or `newer_format`, with
    /// its name and the offset; the channels may have been given a part of their data by then.
    void restore() {
        const std::vector<subtask> subtasks = std::exchange(subtasks_, {});
        std::exception_ptr failure;
        try {
            read(subtasks);
        } catch (...) {
            failure = std::current_exception();
        }
        std::exception_ptr first = failure;
        for (const subtask& each : subtasks) {
            for (const channel_sink& sink : each.sinks) tell_end(sink, failure, first);
        }
        if (first) detail::rethrow(first);
    }

private:
    using key = std::pair<channel_side, channel_id>;

    struct subtask {
        channel_state state;
        std::vector<channel_sink> sinks;  // sorted
    };

    struct file_plan {
        const detail::shared_file* file = nullptr;
        std::set<std::uint64_t> members;
        std::vector<detail::wanted_channel> channels;
    };

    static key key_of(const channel_sink& sink) noexcept { return {sink.side, sink.channel}; }

    static std::string name_of(const key& of) {
        return (of.first == channel_side::input ? "input channel " : "output channel ") +
               std::to_string(of.second.gate) + '/' + std::to_string(of.second.index);
    }

    static void tell_end(const channel_sink& sink, const std::exception_ptr& failure,
                         std::exception_ptr& first) {
        try {
            if (sink.on_end) sink.on_end(failure);
        } catch (...) {
            if (!first) first = std::current_exception();
            if (first != std::current_exception()) detail::report_unread(std::current_exception());
        }
    }

    void read(const std::vector<subtask>& subtasks) const {
        // Not by object: states that came through different registries may share a file too.
        std::map<std::pair<std::string, std::uint64_t>, file_plan> plans;
        for (const subtask& each : subtasks) {
            file_plan* plan = nullptr;
            if (const detail::shared_file* file = each.state.parts().file.get()) {
                plan = &plans[{file->where().path, file->label()}];
                plan->file = file;
                plan->members.insert(each.state.parts().member);
            }
            for (const channel_side side : {channel_side::input, channel_side::output}) {
                for (const channel_handle& handle : each.state.handles(side)) {
                    route(handle,
                          *std::ranges::lower_bound(each.sinks, key{side, handle.channel}, {},
                                                    key_of),
                          plan);
                }
            }
        }
        for (const auto& [name, plan] : plans) {
            const bool whole = plan.members.size() >= plan.file->shares_left();
            detail::read_extents(*plan.file, plan.channels, whole, options_.checksum,
                                 options_.stop);
        }
    }

    /// Inline data is delivered now, and the rest joins its file's plan.
    void route(const channel_handle& handle, const channel_sink& sink, file_plan* plan) const {
        if (!sink.on_data) return;
        if (plan == nullptr) return deliver(sink, handle.bytes);
        plan->channels.push_back(
            {&handle, [this, &sink](const_bytes data) { deliver(sink, data); }});
    }

    void deliver(const channel_sink& sink, const_bytes data) const {
        while (!data.empty()) {
            detail::throw_if_stopped(options_.stop);
            const std::size_t count = std::min(data.size(), options_.buffer_size);
            sink.on_data(std::exchange(data, data.subspan(count)).first(count));
        }
    }

    channel_reader_options options_;
    std::vector<subtask> subtasks_;
};

}  // namespace tidegate
