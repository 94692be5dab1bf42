// A producer's transactions. Every call blocks. After any failure the outcome of the transaction
// is unknown, so the producer is discarded, and its successor asks the marker.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/produce.hpp>

namespace tidegate::detail::kafka {

template <class = on_use>
class transactional_producer {
public:
    transactional_producer(const std::shared_ptr<const settings<>>& chosen, const std::string& id,
                           properties fixed)
        : producer(chosen, RD_KAFKA_PRODUCER, configure(*chosen, id, fixed)) {}

    transactional_producer(const transactional_producer&) = delete;
    transactional_producer& operator=(const transactional_producer&) = delete;

    /// An open transaction would hold every `read_committed` reader up until it timed out.
    ~transactional_producer() {
        if (is_open_) error_ptr(rd_kafka_abort_transaction(producer.get(), 500)).reset();
        rd_kafka_purge(producer.get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                           RD_KAFKA_PURGE_F_NON_BLOCKING);
    }

    /// Fences out each earlier producer with this id, and settles its transaction.
    void take_over(const std::stop_token& stop) {
        wait_for(rd_kafka_init_transactions, "begin transactions", stop);
    }

    void begin() {
        producer.check(error_ptr(rd_kafka_begin_transaction(producer.get())),
                       "begin a transaction");
        is_open_ = true;
    }

    void send(const std::string& topic, const kafka_message& message, const std::stop_token& stop,
              std::int32_t partition = RD_KAFKA_PARTITION_UA) {
        topic_ptr& handle = topics_[topic];
        if (!handle) handle.reset(rd_kafka_topic_new(producer.get(), topic.c_str(), nullptr));
        rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
        while (handle) {
            if (stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
            code = produce(producer.get(), handle.get(), message, partition);
            if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) break;
            rd_kafka_poll(producer.get(), 2);
        }
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return;
        // The transaction has failed for an earlier record, and only a commit tells why.
        if (code == RD_KAFKA_RESP_ERR__STATE) commit(stop);
        producer.check(code, "write to topic \"" + topic + '"');
    }

    /// The offsets come from no member of the group, so that a rebalance does not refuse them.
    void send_offsets(const offset_list& offsets) const {
        const std::string& group = producer.chosen().group;
        const owned<rd_kafka_consumer_group_metadata_t, rd_kafka_consumer_group_metadata_destroy>
            committer(rd_kafka_consumer_group_metadata_new(group.c_str()));
        producer.check(error_ptr(rd_kafka_send_offsets_to_transaction(producer.get(), offsets.get(),
                                                                      committer.get(), 10'000)),
                       "commit the offsets of group \"" + group + '"');
    }

    void commit(const std::stop_token& stop) {
        wait_for(rd_kafka_commit_transaction, "commit a transaction", stop);
        is_open_ = false;
    }

    client<> producer;

private:
    static conf_ptr configure(const settings<>& chosen, const std::string& id, properties& fixed) {
        fixed.emplace("transactional.id", id);
        // A transaction waits for the one before it to end, in pauses of retry.backoff.ms.
        return chosen.for_producer({{"retry.backoff.ms", "20"}}, fixed);
    }

    /// Calling again after a timeout goes on waiting for the same request.
    void wait_for(rd_kafka_error_t* (*call)(rd_kafka_t*, int), const std::string& doing,
                  const std::stop_token& stop) const {
        const time_point give_up_at = real_now() + std::chrono::minutes(1);
        for (;;) {
            error_ptr failure(call(producer.get(), 500));
            rd_kafka_poll(producer.get(), 0);
            if (!failure) return;
            if (stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
            if (rd_kafka_error_is_retriable(failure.get()) == 0 || real_now() > give_up_at) {
                producer.check(std::move(failure), doing);
            }
        }
    }

    std::map<std::string, topic_ptr> topics_;
    bool is_open_ = false;
};

}  // namespace tidegate::detail::kafka
