// What a job's checkpoint says about itself, and what it holds for one key. See
// checkpoint_reader.hpp.
//
//     for (const tidegate::checkpoint_info& each : tidegate::list_checkpoints({"checkpoints"})) {
//         std::cout << each.id << ": " << (each.damage.empty() ? "whole" : each.damage) << '\n';
//     }
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/checkpoint/manifest.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

struct split_info {
    std::string name{};      ///< The source's, with "/N" for a split after the first.
    std::string position{};  ///< In the source's own encoding.
    std::uint64_t records = 0;
    event_time watermark = start_of_time;
    bool has_ended = false;
};

/// The shapes are empty in a checkpoint of the first release.
struct stage_info {
    std::string name{};
    std::string kind{};  ///< Such as "process", or a window with its lengths.
    std::string key_shape{};
    std::string record_shape{};
    std::string state_shape{};
};

struct sink_info {
    std::string name{};
    std::uint64_t rows = 0;
};

struct checkpoint_info {
    checkpoint_id id = 0;  ///< 0 if its manifest cannot be read.
    std::string path{};    ///< Of its manifest.
    /// Empty unless it cannot be used. The members after this one may then be empty.
    std::string damage{};

    bool is_savepoint = false;
    bool is_finished = false;
    std::string backend{};    ///< "memory", "rocksdb" or "redis", or empty for another.
    std::uint64_t bytes = 0;  ///< Of its manifest and its files, which others may share.
    std::uint64_t queued_records = 0;
    std::vector<job_setting> settings{};
    std::vector<split_info> sources{};
    std::vector<stage_info> stages{};
    std::vector<sink_info> sinks{};
};

struct stage_size {
    std::string name{};
    std::uint64_t keys = 0;
    std::uint64_t timers = 0;
    std::uint64_t bytes = 0;  ///< Of the encoded keys and states.
};

struct timer_info {
    event_time time = 0;
    std::int64_t tag = 0;

    friend bool operator==(const timer_info&, const timer_info&) = default;
};

template <class Key, class State>
struct saved_key {
    Key key;
    std::optional<State> state{};         ///< None if the key has only timers.
    std::vector<timer_info> timers{};     ///< The earliest first.
    std::optional<event_time> expires{};  ///< When the state's time to live ends.
};

/// A key and its state as their codecs encode them.
using encoded_saved_key = saved_key<std::string, std::string>;

}  // namespace tidegate
