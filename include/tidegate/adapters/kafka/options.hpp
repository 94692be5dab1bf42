// How to reach a Kafka cluster, and the options of the parts that use one.
//
//     const tidegate::kafka_cluster cluster{
//         .brokers = "kafka-1:9093,kafka-2:9093",
//         .properties = {{"security.protocol", "SASL_SSL"}, {"sasl.mechanism", "PLAIN"},
//                        {"sasl.username", "orders"}, {"sasl.password", password}}};
#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <tidegate/core/clock.hpp>
#include <tidegate/future/retry_options.hpp>

namespace tidegate {

struct kafka_cluster {
    std::string brokers;  ///< `HOST:PORT`, or several with commas between them.
    /// Any of librdkafka's properties. One that would break a promise is refused by its name.
    std::map<std::string, std::string> properties{};
    /// A start fails if no broker has answered by then. A later outage is waited out.
    duration connect_timeout = std::chrono::seconds(15);
};

/// Where to begin in a partition that has not been read before.
enum class kafka_start { earliest, latest };

/// Which records of a partition wait for each other.
enum class kafka_order {
    by_key,        ///< Those with one key. Records with no key count as having the empty key.
    by_partition,  ///< All.
    unordered,     ///< None.
};

struct kafka_consumer_options {
    kafka_cluster cluster;
    std::string group;
    std::vector<std::string> topics;
    kafka_order order = kafka_order::by_key;
    kafka_start start = kafka_start::earliest;

    /// For a record whose handler fails. Its key waits meanwhile.
    retry_options retry{};
    /// Says whether a failure is worth another attempt. By default each is.
    std::function<bool(const std::exception_ptr&)> should_retry{};
    /// Where a record goes once its attempts are used up. With none, that ends the consumer.
    std::string dead_letter_topic{};

    /// Records that are taken and unfinished, and their bytes. Partitions get equal shares of each.
    std::size_t max_in_flight = 10'000;
    std::size_t max_bytes = std::size_t{64} << 20U;
    duration commit_every = std::chrono::seconds(1);
    /// How long the records that are taken may need, at `close()` or when their partition moves.
    duration drain_timeout = std::chrono::seconds(10);
    /// The consumer closes itself once it has had nothing to do for this long.
    std::optional<duration> stop_when_idle{};
    /// SIGINT and SIGTERM close the consumer while it runs. A later signal ends the process.
    bool close_on_signal = false;
};

/// What to do with a checkpoint's rows if Kafka has forgotten whether they were sent.
enum class kafka_doubt { refuse, send_again, skip };

struct kafka_ends_options {
    kafka_cluster cluster;
    /// Where the job commits its offsets and its marker. Nothing else may use this group.
    std::string group;
    kafka_doubt if_marker_is_lost = kafka_doubt::refuse;
};

struct kafka_job_options {
    kafka_cluster cluster;
    /// The same in each of the job's processes. Nothing else may use this group.
    std::string group;
    kafka_doubt if_marker_is_lost = kafka_doubt::refuse;
    /// How long a task may take over its last checkpoint. It is cancelled after that.
    duration drain_timeout = std::chrono::seconds(30);
    /// The process leaves the job once all its tasks have had nothing to do for this long.
    std::optional<duration> stop_when_idle{};
};

}  // namespace tidegate
