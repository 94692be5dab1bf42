// Asks for a group's committed offsets, and does not wait for the answer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tidegate/adapters/kafka/detail/client.hpp>
#include <tidegate/adapters/kafka/detail/doorbell.hpp>
#include <tidegate/adapters/kafka/detail/formats.hpp>

namespace tidegate::detail::kafka {

template <class = on_use>
class offset_lookup {
public:
    offset_lookup(client<>& consumer, const std::vector<topic_partition>& partitions,
                  doorbell<>& bell)
        : client_(consumer), queue_(rd_kafka_queue_new(consumer.get())) {
        bell.watch(queue_.get());
        for (const topic_partition& each : partitions) wanted_.add(each);
    }

    offset_lookup(const offset_lookup&) = delete;
    offset_lookup& operator=(const offset_lookup&) = delete;
    ~offset_lookup() { rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr); }

    /// None until the answer has come. A partition with no commit has a negative offset.
    std::optional<offset_list> poll() {
        if (wanted_.entries().empty()) return offset_list();
        if (real_now() >= ask_at_) ask();
        const event_ptr answer(rd_kafka_queue_poll(queue_.get(), 0));
        if (!answer) return std::nullopt;
        try {
            return read(answer.get());
        } catch (const error& failure) {
            if (failure.code() != errc::io_error && failure.code() != errc::not_found) throw;
            if (++failures_ > 3) client_.warn(std::current_exception());
            ask_at_ = real_now() + std::chrono::milliseconds(200);
            return std::nullopt;
        }
    }

private:
    void ask() {
        ask_at_ = time_point::max();
        auto* request =
            rd_kafka_ListConsumerGroupOffsets_new(client_.chosen().group.c_str(), wanted_.get());
        rd_kafka_ListConsumerGroupOffsets(client_.get(), &request, 1, nullptr, queue_.get());
        rd_kafka_ListConsumerGroupOffsets_destroy(request);
    }

    offset_list read(rd_kafka_event_t* answer) const {
        const std::string group = "group \"" + client_.chosen().group + '"';
        const std::string doing = "read the offsets of " + group;
        client_.check(rd_kafka_event_error(answer), doing);
        std::size_t count = 0;
        const rd_kafka_group_result_t* result = *rd_kafka_ListConsumerGroupOffsets_result_groups(
            rd_kafka_event_ListConsumerGroupOffsets_result(answer), &count);
        client_.check(rd_kafka_error_code(rd_kafka_group_result_error(result)), doing);
        offset_list found;
        for (const auto& each : entries_of(rd_kafka_group_result_partitions(result))) {
            client_.check(each.err, doing);
            if (view_of(each.metadata, each.metadata_size).starts_with(marker_magic)) {
                raise(errc::incompatible, group + " belongs to a flow, whose marker a commit " +
                                              "would erase; give the consumer a group of its own");
            }
            found.add({each.topic, each.partition}, each.offset);
        }
        if (found.entries().size() != wanted_.entries().size()) {
            client_.check(RD_KAFKA_RESP_ERR__PARTIAL, doing);
        }
        return found;
    }

    client<>& client_;
    const queue_ptr queue_;
    offset_list wanted_;
    time_point ask_at_ = time_point::min();
    int failures_ = 0;
};

}  // namespace tidegate::detail::kafka
