// The flags that the Kafka examples share.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include <tidegate/adapters/kafka/options.hpp>

#include "support/command_line.hpp"

namespace support {

struct kafka_flags {
    /// This object must outlive `flags.parse()`.
    void add_to(command_line& flags) {
        using namespace std::chrono_literals;
        flags.add_text({"--brokers", "HOST:PORT", "Brokers, with commas between them", true},
                       cluster.brokers);
        flags.add_text({"--group", "NAME", "The consumer group", true}, group);
        flags.add({"--session-timeout", "DURATION", "When a silent process counts as dead (10s)"},
                  [this](const std::string& text) {
                      cluster.properties["session.timeout.ms"] =
                          std::to_string(parse_duration(text, {1ms, 1h}).count());
                  });
        flags.add({"--stop-when-idle", "DURATION", "Exit after this long with nothing to do"},
                  [this](const std::string& text) {
                      stop_when_idle = parse_duration(text, {1ms, 365 * 24h});
                  });
    }

    // As with Java's consumer, a broker that creates topics on first use may do so for a reader.
    tidegate::kafka_cluster cluster{.brokers = "",
                                    .properties = {{"allow.auto.create.topics", "true"}}};
    std::string group;
    std::optional<tidegate::duration> stop_when_idle;
};

}  // namespace support
