// librdkafka with nothing of tidegate's around it: for the peers, the input and the checks.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <librdkafka/rdkafka.h>

#include "support/harness.hpp"

namespace bench::kafka {

using clock = std::chrono::steady_clock;
using client = std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)>;
using message = std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)>;
using offsets = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                decltype(&rd_kafka_topic_partition_list_destroy)>;

inline std::string brokers() {
    const char* const address = std::getenv("TIDEGATE_TEST_KAFKA");
    check(address != nullptr, "run this under .scripts/with_kafka");
    return address;
}

inline client make_client(rd_kafka_type_t type, std::map<std::string, std::string> properties) {
    properties.insert(
        {{"bootstrap.servers", brokers()}, {"socket.nagle.disable", "true"}, {"log_level", "2"}});
    rd_kafka_conf_t* const conf = rd_kafka_conf_new();
    for (const auto& [name, value] : properties) {
        check(rd_kafka_conf_set(conf, name.c_str(), value.c_str(), nullptr, 0) == RD_KAFKA_CONF_OK);
    }
    return {rd_kafka_new(type, conf, nullptr, 0), rd_kafka_destroy};
}

inline offsets list_of(const std::string& topic, int partition) {
    offsets list(rd_kafka_topic_partition_list_new(1), rd_kafka_topic_partition_list_destroy);
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), partition);
    return list;
}

/// Reads one partition, or with -1 all. Its queue holds over a second of work, as a fetcher that
/// finds the queue full pauses for a second.
inline client make_consumer(const std::string& group, const std::string& topic, int partition = -1,
                            std::map<std::string, std::string> properties = {}) {
    properties.insert({{"group.id", group},
                       {"auto.offset.reset", "earliest"},
                       {"fetch.wait.max.ms", "10"},
                       {"queued.min.messages", "1000000"},
                       {"queued.max.messages.kbytes", "2097151"}});
    client consumer = make_client(RD_KAFKA_CONSUMER, properties);
    rd_kafka_poll_set_consumer(consumer.get());
    (partition < 0 ? rd_kafka_subscribe : rd_kafka_assign)(consumer.get(),
                                                           list_of(topic, partition).get());
    return consumer;
}

inline message next_record(const client& consumer) {
    message given(rd_kafka_consumer_poll(consumer.get(), 60'000), rd_kafka_message_destroy);
    check(given && given->err == 0, "a record is missing");
    return given;
}

inline std::string_view key_of(const message& record) {
    return {static_cast<char*>(record->key), record->key_len};
}
inline std::string_view value_of(const message& record) {
    return {static_cast<char*>(record->payload), record->len};
}

class producer {
public:
    explicit producer(const std::string& topic, std::map<std::string, std::string> properties = {})
        : handle_((properties.insert(
                       {{"enable.idempotence", "true"}, {"partitioner", "murmur2_random"}}),
                   make_client(RD_KAFKA_PRODUCER, properties))),
          topic_(rd_kafka_topic_new(get(), topic.c_str(), nullptr), rd_kafka_topic_destroy) {}

    void send(std::string_view key, std::string_view value) const {
        auto* const bytes = const_cast<char*>(value.data());  // NOLINT(*-const-cast): it is copied
        while (rd_kafka_produce(topic_.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, bytes,
                                value.size(), key.data(), key.size(), nullptr) != 0) {
            check(rd_kafka_last_error() == RD_KAFKA_RESP_ERR__QUEUE_FULL, "cannot produce");
            rd_kafka_poll(get(), 2);
        }
    }

    void flush() const { check(rd_kafka_flush(get(), 60'000) == 0, "cannot produce"); }
    [[nodiscard]] rd_kafka_t* get() const noexcept { return handle_.get(); }

private:
    client handle_;
    std::unique_ptr<rd_kafka_topic_t, decltype(&rd_kafka_topic_destroy)> topic_;
};

/// Returns false if the topic was there already.
inline bool create_topic(const std::string& name, int partitions) {
    const client admin = make_client(RD_KAFKA_PRODUCER, {});
    rd_kafka_NewTopic_t* topic = rd_kafka_NewTopic_new(name.c_str(), partitions, 1, nullptr, 0);
    rd_kafka_queue_t* const queue = rd_kafka_queue_new(admin.get());
    rd_kafka_CreateTopics(admin.get(), &topic, 1, nullptr, queue);
    rd_kafka_event_t* const answer = rd_kafka_queue_poll(queue, -1);
    check(rd_kafka_event_error(answer) == 0, "cannot create a topic");
    std::size_t count = 0;
    const bool is_new =
        rd_kafka_topic_result_error(*rd_kafka_CreateTopics_result_topics(answer, &count)) == 0;
    rd_kafka_event_destroy(answer);
    rd_kafka_queue_destroy(queue);
    rd_kafka_NewTopic_destroy(topic);
    return is_new;
}

inline std::size_t number_in(std::string_view text) {
    std::size_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

}  // namespace bench::kafka
