// A consumer whose commits have stopped must be able to say which record holds them up.
//
//     const tidegate::kafka_consumer_status now = consumer.status();
//     // 40211 handled, 12 in flight, lag 977; key "acct-17" has held offset 4711 of ...
//     if (now.lag > 500) log(to_string(now));
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/on_use.hpp>

namespace tidegate {

/// An offset is -1 while it is not known.
struct kafka_partition_status {
    std::string topic;
    std::int32_t partition = 0;
    std::int64_t position = -1;   ///< Every record below it has finished.
    std::int64_t committed = -1;  ///< The position that the broker has confirmed.
    std::int64_t lag = 0;         ///< From `position` to the partition's end, as last fetched.
    std::size_t in_flight = 0;
    bool is_paused = false;  ///< It has its whole share of `max_in_flight` or `max_bytes`.
    /// The key of the record at `position`, if that record is in flight.
    std::optional<std::string> oldest_key{};
    duration oldest_age{};  ///< Since that record was taken.
};

struct kafka_consumer_status {
    bool is_member = false;  ///< It has been given its share of the partitions.
    bool is_closed = false;  ///< It was closed or cancelled, or has failed, and takes no records.
    std::uint64_t handled = 0;
    std::uint64_t retries = 0;
    std::uint64_t dead_letters = 0;
    std::size_t in_flight = 0;
    std::int64_t lag = 0;
    std::vector<kafka_partition_status> partitions{};
};

/// One line, which names the record that has been in flight the longest.
template <class = detail::on_use>
std::string to_string(const kafka_consumer_status& now) {
    std::string text = std::to_string(now.handled) + " handled, " + std::to_string(now.in_flight) +
                       " in flight, lag " + std::to_string(now.lag);
    const kafka_partition_status* oldest = nullptr;
    for (const kafka_partition_status& each : now.partitions) {
        if (each.oldest_key && (!oldest || each.oldest_age > oldest->oldest_age)) oldest = &each;
    }
    if (now.is_closed) text += "; closed";
    if (oldest == nullptr)
        return text + (now.is_member || now.is_closed ? "" : "; waiting for the group");
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(oldest->oldest_age);
    return text + "; key \"" + oldest->oldest_key.value_or("") + "\" has held offset " +
           std::to_string(oldest->position) + " of partition " + std::to_string(oldest->partition) +
           " of topic \"" + oldest->topic + "\" for " + std::to_string(seconds.count()) + " s";
}

}  // namespace tidegate
