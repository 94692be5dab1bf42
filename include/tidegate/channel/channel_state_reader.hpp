// After a restart, the data that was in flight at the checkpoint must reach its channels again. The
// reader checks that data and hands it back, and reads each shared file once.
//
//     const auto on_data = [&](tidegate::const_bytes bytes) { refill(bytes); };
//     tidegate::channel_state_reader reader;
//     reader.add(state, {{tidegate::channel_side::input, {.gate = 0, .index = 3}, on_data}});
//     reader.restore();
#pragma once

#include <cstddef>
#include <exception>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/channel/channel_handle.hpp>
#include <tidegate/channel/detail/restore.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/files/checksum.hpp>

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
    callback<void(const_bytes)> on_data{};
    /// Optional. Called once, after all data of all channels: with null, or with why it failed.
    callback<void(const std::exception_ptr&)> on_end{};
};

/// Restores any number of subtasks, and opens each file that they share once.
///
/// Thread safety: one thread at a time. Sinks are called inside `restore()`.
/// Blocking: `restore()` does I/O, so run it on an I/O executor. It holds about 1 MiB of a file.
class channel_state_reader {
public:
    template <class = detail::on_use>
    explicit channel_state_reader(channel_reader_options options = {})
        : options_(std::move(options)) {
        detail::require_positive(options_.buffer_size, "buffer_size");
    }

    /// `sinks` are the subtask's channels, with or without saved data. Adds nothing and throws if a
    /// channel has two (`errc::invalid_argument`), or has data and none (`errc::incompatible`).
    template <class Use = detail::on_use>
    void add(channel_state state, std::vector<channel_sink> sinks) {
        using subtask = detail::subtask_to_restore<detail::deferred<channel_sink, Use>>;
        subtasks_.push_back(subtask(std::move(state), std::move(sinks)));
    }

    /// Restores what has been added, and forgets it. If a file or a sink fails, every channel is
    /// told, and then this throws the same. A bad file is `errc::damaged` or `newer_format`, with
    /// its name and the offset; the channels may have been given a part of their data by then.
    template <class = detail::on_use>
    void restore() {
        detail::restore_subtasks(std::exchange(subtasks_, {}), options_);
    }

private:
    channel_reader_options options_;
    std::vector<detail::subtask_to_restore<channel_sink>> subtasks_;
};

}  // namespace tidegate
