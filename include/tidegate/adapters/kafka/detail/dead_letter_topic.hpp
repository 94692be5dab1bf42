// Where a consumer puts the records that its handler has given up on.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/doorbell.hpp>
#include <tidegate/adapters/kafka/detail/produce.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail::kafka {

/// Used only on the consumer's mailbox.
template <class = on_use>
class dead_letter_topic {
public:
    dead_letter_topic(const std::shared_ptr<const settings<>>& chosen, std::string name,
                      doorbell<>& bell)
        : name_(std::move(name)),
          producer_(chosen, RD_KAFKA_PRODUCER, configure(*chosen), this),
          topic_(rd_kafka_topic_new(producer_.get(), name_.c_str(), nullptr)),
          reports_(rd_kafka_queue_get_main(producer_.get())) {
        bell.watch(reports_.get());
    }

    dead_letter_topic(const dead_letter_topic&) = delete;
    dead_letter_topic& operator=(const dead_letter_topic&) = delete;
    ~dead_letter_topic() { rd_kafka_queue_cb_event_enable(reports_.get(), nullptr, nullptr); }

    /// Ready once the broker has the record.
    future<void> send(const kafka_record& record, const std::string& cause) {
        kafka_message letter{.key = record.key.or_null(),
                             .value = record.value,
                             .headers = record.headers,
                             .is_tombstone = record.is_tombstone};
        letter.headers.push_back({"tidegate.topic", record.topic});
        letter.headers.push_back({"tidegate.partition", std::to_string(record.partition)});
        letter.headers.push_back({"tidegate.offset", std::to_string(record.offset)});
        letter.headers.push_back({"tidegate.time", std::to_string(record.time)});
        letter.headers.push_back({"tidegate.cause", cause.substr(0, 2000)});
        auto sent = std::make_unique<promise<void>>();
        future<void> outcome = sent->get_future();
        void* const key = sent.get();
        waiting_.emplace(key, std::move(sent));
        const auto code =
            produce(producer_.get(), topic_.get(), letter, RD_KAFKA_PARTITION_UA, key);
        if (code != RD_KAFKA_RESP_ERR_NO_ERROR) settle(key, code);
        return outcome;
    }

    void poll() const { rd_kafka_poll(producer_.get(), 0); }

private:
    /// The broker judges a record's size, since whatever it gave us it may take again.
    static conf_ptr configure(const settings<>& chosen) {
        conf_ptr conf = chosen.for_producer({{"message.max.bytes", "1000000000"}});
        rd_kafka_conf_set_dr_msg_cb(
            conf.get(), [](rd_kafka_t*, const rd_kafka_message_t* report, void* opaque) {
                client<>::owner_of<dead_letter_topic>(opaque).settle(report->_private, report->err);
            });
        return conf;
    }

    void settle(void* key, rd_kafka_resp_err_t code) {
        const auto entry = waiting_.extract(key);
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return entry.mapped()->set_value();
        entry.mapped()->set_exception(
            producer_.failure(code, "write to the dead-letter topic \"" + name_ + '"'));
    }

    const std::string name_;
    std::map<void*, std::unique_ptr<promise<void>>> waiting_;
    client<> producer_;
    const topic_ptr topic_;
    const queue_ptr reports_;
};

}  // namespace tidegate::detail::kafka
