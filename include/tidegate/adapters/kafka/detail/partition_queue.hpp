// The fetched records of one partition, in a queue of their own. librdkafka stops fetching a
// partition whose queue is full. So a reader pauses a partition by not taking from the queue, and
// neither loses what was fetched nor holds the other partitions up.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/client.hpp>
#include <tidegate/adapters/kafka/record.hpp>

namespace tidegate::detail::kafka {

inline std::int64_t logical_offset(kafka_start start) noexcept {
    return start == kafka_start::earliest ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_END;
}

/// Keeps the memory that `record` has. The topic is the caller's to set.
template <class = on_use>
void copy_into(kafka_record& record, const rd_kafka_message_t& message) {
    record.key = message.key != nullptr
                     ? kafka_key::unchecked(view_of(message.key, message.key_len))
                     : kafka_key();
    record.value = view_of(message.payload, message.len);
    record.time = rd_kafka_message_timestamp(&message, nullptr);
    record.partition = message.partition;
    record.offset = message.offset;
    record.is_tombstone = message.payload == nullptr;
    record.headers.clear();
    rd_kafka_headers_t* headers = nullptr;
    if (rd_kafka_message_headers(&message, &headers) != 0) return;
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    while (rd_kafka_header_get_all(headers, record.headers.size(), &name, &value, &size) == 0) {
        record.headers.push_back({name});
        if (value != nullptr) record.headers.back().value = view_of(value, size);
    }
}

/// Make it before the partition is assigned. One thread at a time.
template <class = on_use>
class partition_queue {
public:
    /// `offset` is where the partition will be assigned, and may be logical.
    partition_queue(client<>& consumer, topic_partition where, std::int64_t offset)
        : place(std::move(where)),
          next(std::max<std::int64_t>(offset, -1)),
          client_(consumer),
          queue_(rd_kafka_queue_get_partition(consumer.get(), place.topic.c_str(), place.number)) {
        if (!queue_) raise(errc::not_found, "Kafka has no " + place.title());
        rd_kafka_queue_forward(queue_.get(), nullptr);
    }

    partition_queue(const partition_queue&) = delete;
    partition_queue& operator=(const partition_queue&) = delete;

    ~partition_queue() {
        rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr);
        while (message_ptr(rd_kafka_consume_queue(queue_.get(), 0))) {
        }
    }

    [[nodiscard]] rd_kafka_queue_t* get() const noexcept { return queue_.get(); }

    /// The next record, or null if none has been fetched. Never waits, except to explain a failure.
    message_ptr take() {
        while (message_ptr message{rd_kafka_consume_queue(queue_.get(), 0)}) {
            if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) [[likely]] {
                next = message->offset + 1;
                is_at_end = false;
                count(message->len + message->key_len);
                return message;
            }
            on_event(*message);
        }
        return nullptr;
    }

    /// The offset after the partition's last record, as of the last fetch. -1 before that.
    [[nodiscard]] std::int64_t end() const noexcept {
        std::int64_t low = 0;
        std::int64_t high = -1;
        rd_kafka_get_watermark_offsets(client_.get(), place.topic.c_str(), place.number, &low,
                                       &high);
        return std::max<std::int64_t>(high, -1);
    }

    const topic_partition place;
    /// Offsets have gaps, so this may move with no record. -1 until it is known.
    std::int64_t next;
    bool is_at_end = false;

private:
    void on_event(const rd_kafka_message_t& event) {
        if (event.err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            next = std::max(next, event.offset);
            is_at_end = true;
            return;
        }
        is_at_end = false;
        if (event.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET && next >= 0) fail_out_of_range();
        const std::exception_ptr failure =
            client_.failure(event.err, "read " + place.title(), rd_kafka_message_errstr(&event));
        // After other errors, such as a batch that cannot be unpacked, librdkafka skips records.
        if (errc_of(event.err) != errc::not_found) rethrow(failure);
        client_.warn(failure);
    }

    [[noreturn]] void fail_out_of_range() const {
        const std::optional<std::int64_t> first = ask_for(RD_KAFKA_OFFSET_BEGINNING, 2000);
        const std::optional<std::int64_t> last = ask_for(RD_KAFKA_OFFSET_END, 2000);
        std::string cause = "has no such offset: its records were deleted, or the topic was";
        if (first && *first > next) {
            cause = "now begins at " + std::to_string(*first) +
                    ": retention has deleted records that were not read";
        } else if (last && *last < next) {
            cause = "ends at " + std::to_string(*last) + ": the topic was recreated or truncated";
        }
        raise(errc::source_changed, place.title() + " was to be read from offset " +
                                        std::to_string(next) + ", and " + cause);
    }

    std::optional<std::int64_t> ask_for(std::int64_t logical, int milliseconds) const {
        const offset_list list(place, logical);
        if (rd_kafka_offsets_for_times(client_.get(), list.get(), milliseconds) != 0) return {};
        return list.entries()[0].err == 0 ? std::optional(list.entries()[0].offset) : std::nullopt;
    }

    /// Before 2.2, a fetcher that has found the queue full sleeps for a second, unless it has a
    /// request to send. So it is given one, whose answer is not waited for.
    void count(std::size_t bytes) {
        taken_ += bytes + 200;
        if (taken_ < std::size_t{1} << 20U) return;
        taken_ = 0;
        if (is_older_than(2, 2)) (void)ask_for(RD_KAFKA_OFFSET_END, 0);
    }

    client<>& client_;
    const queue_ptr queue_;
    std::size_t taken_ = 0;
};

}  // namespace tidegate::detail::kafka
