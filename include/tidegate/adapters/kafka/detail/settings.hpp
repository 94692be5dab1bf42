// The properties of a librdkafka client: tidegate's defaults, then the user's, then those on which
// a promise rests.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/adapters/kafka/detail/handles.hpp>
#include <tidegate/adapters/kafka/options.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/to_number.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail::kafka {

using properties = std::map<std::string, std::string>;

struct fixed_property {
    std::string_view name;
    std::string_view value;  // empty if it may not be given at all
    std::string_view reason;
};

inline constexpr auto fixed_properties = std::to_array<fixed_property>({
    {"enable.auto.commit", "false", "a commit would cover records that were only fetched"},
    {"auto.commit.enable", "false", "a commit would cover records that were only fetched"},
    {"enable.auto.offset.store", "false", "a commit would cover records that were only fetched"},
    {"auto.offset.reset", "error",
     "deleted records would be skipped in silence. Say where to begin with a kafka_start"},
    {"enable.partition.eof", "true", "the end of a partition would go unnoticed"},
    {"isolation.level", "read_committed", "aborted records would be read"},
    {"enable.idempotence", "true", "a retry could repeat or reorder records"},
    {"partitioner", "murmur2_random", "keys would not go where Java's client puts them"},
    {"acks", "all", "a record could be lost after it counted as written"},
    {"request.required.acks", "all", "a record could be lost after it counted as written"},
    {"delivery.report.only.error", "false", "a written record would never be confirmed"},
    {"bootstrap.servers", "", "it is set from `brokers`"},
    {"metadata.broker.list", "", "it is set from `brokers`"},
    {"group.id", "", "it is set from `group`"},
    {"transactional.id", "", "it is made from `group`"},
});

inline bool is_topic_character(char c) noexcept {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
}

template <class = on_use>
void check_topic_name(const std::string& name) {
    if (!name.empty() && name.size() <= 249 && name != "." && name != ".." &&
        std::all_of(name.begin(), name.end(), is_topic_character)) {
        return;
    }
    raise(errc::invalid_argument, '"' + name +
                                      "\" is no name for a Kafka topic, which has 1 to 249 "
                                      "letters, digits, dots, underscores and hyphens");
}

template <class = on_use>
class settings {
public:
    /// Throws `errc::invalid_argument` for a property that is unknown, malformed or fixed.
    settings(kafka_cluster given, std::string group_id)
        : cluster(std::move(given)), group(std::move(group_id)) {
        if (cluster.brokers.empty()) refuse("`brokers` is empty; give it as HOST:PORT");
        if (cluster.brokers.find('@') != std::string::npos) {
            refuse("`brokers` takes no credentials; give sasl.username and sasl.password");
        }
        if (group.empty() || group.find('\0') != std::string::npos) refuse("`group` needs a name");
        for (const auto& [name, value] : cluster.properties) check_is_free(name, value);
        (void)make({}, {});
    }

    /// The queue limits apply to each partition.
    [[nodiscard]] conf_ptr for_consumer(properties defaults = {}) const {
        const int session = to_number<int>(property("session.timeout.ms")).value_or(10'000);
        const std::string heartbeat = std::to_string(std::clamp(session / 4, 1, 500));
        defaults.insert({{"queued.min.messages", "20000"},
                         {"queued.max.messages.kbytes", "4096"},
                         {"fetch.wait.max.ms", "100"}});
        if (!is_older_than(2, 2)) defaults.insert({"fetch.queue.backoff.ms", "5"});
        // With Kafka 4's group protocol, the broker sets these and the client refuses them.
        if (property("group.protocol") == "consumer") {
            defaults.erase("partition.assignment.strategy");
        } else {
            defaults.insert({{"session.timeout.ms", std::to_string(session)},
                             {"heartbeat.interval.ms", heartbeat}});
        }
        return make(defaults, {{"group.id", group},
                               {"enable.auto.commit", "false"},
                               {"enable.auto.offset.store", "false"},
                               {"auto.offset.reset", "error"},
                               {"enable.partition.eof", "true"},
                               {"isolation.level", "read_committed"}});
    }

    [[nodiscard]] conf_ptr for_producer(const properties& defaults, properties fixed = {}) const {
        fixed.insert({{"enable.idempotence", "true"}, {"partitioner", "murmur2_random"}});
        return make(defaults, fixed);
    }

    /// Empty if the user has not given it.
    [[nodiscard]] std::string property(const std::string& name) const {
        const auto found = cluster.properties.find(name);
        return found == cluster.properties.end() ? "" : found->second;
    }

    /// A text of librdkafka's, fit for a message.
    [[nodiscard]] std::string without_secrets(std::string text) const {
        constexpr std::string_view hidden = "[hidden]";
        for (const auto& [name, value] : cluster.properties) {
            if (value.empty() || !is_secret(name)) continue;
            for (auto at = text.find(value); at != std::string::npos; at = text.find(value, at)) {
                text.replace(at, value.size(), hidden);
                at += hidden.size();
            }
        }
        return text;
    }

    const kafka_cluster cluster;
    const std::string group;

private:
    [[noreturn]] static void refuse(const std::string& text) {
        raise(errc::invalid_argument, "Kafka: " + text);
    }

    static bool is_secret(std::string_view name) noexcept {
        constexpr std::array<std::string_view, 6> words{"pass", "secret", ".pem",
                                                        "jaas", "config", "token"};
        return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
            return name.find(word) != std::string_view::npos;
        });
    }

    static void check_is_free(std::string_view name, std::string_view value) {
        // librdkafka also takes a topic's properties with this prefix.
        const std::string_view bare = name.substr(name.starts_with("topic.") ? 6 : 0);
        for (const fixed_property& each : fixed_properties) {
            if (each.name != bare || (value == each.value && !value.empty())) continue;
            if (each.value == "all" && value == "-1") continue;
            refuse("the property " + std::string(name) +
                   (each.value.empty() ? " cannot be given, as "
                                       : " must be " + std::string(each.value) + ", or ") +
                   std::string(each.reason));
        }
    }

    [[nodiscard]] conf_ptr make(const properties& defaults, const properties& fixed) const {
        conf_ptr conf(rd_kafka_conf_new());
        const properties common{{"client.id", "tidegate"},
                                {"reconnect.backoff.max.ms", "1000"},
                                {"socket.nagle.disable", "true"},
                                {"bootstrap.servers", cluster.brokers}};
        for (const properties* layer : {&common, &defaults, &cluster.properties, &fixed}) {
            for (const auto& [name, value] : *layer) set(*conf, name, value);
        }
        // Failures reach the user as errors. librdkafka logs only if it is asked to.
        if (property("debug").empty() && property("log_level").empty()) {
            rd_kafka_conf_set_log_cb(conf.get(), nullptr);
        }
        return conf;
    }

    void set(rd_kafka_conf_t& conf, const std::string& name, const std::string& value) const {
        std::array<char, 512> text{};
        const auto outcome =
            rd_kafka_conf_set(&conf, name.c_str(), value.c_str(), text.data(), text.size());
        if (outcome == RD_KAFKA_CONF_OK) return;
        // librdkafka may quote only a part of a long value, which without_secrets would miss.
        const bool may_quote = outcome != RD_KAFKA_CONF_UNKNOWN && is_secret(name);
        refuse("the property " + name + " is refused by librdkafka" +
               (may_quote ? "" : ": " + without_secrets(text.data())));
    }
};

}  // namespace tidegate::detail::kafka
