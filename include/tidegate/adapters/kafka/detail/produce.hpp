// Hands one message to a producer.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include <tidegate/adapters/kafka/detail/client.hpp>
#include <tidegate/adapters/kafka/record.hpp>

namespace tidegate::detail::kafka {

/// The producer copies the message. `opaque` comes back in its delivery report.
template <class = on_use>
rd_kafka_resp_err_t produce(rd_kafka_t* producer, rd_kafka_topic_t* topic,
                            const kafka_message& message,
                            std::int32_t partition = RD_KAFKA_PARTITION_UA,
                            void* opaque = nullptr) {
    owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers;
    if (!message.headers.empty()) headers.reset(rd_kafka_headers_new(message.headers.size()));
    for (const kafka_header& each : message.headers) {
        rd_kafka_header_add(headers.get(), each.name.data(), std::ssize(each.name),
                            each.value ? each.value->data() : nullptr,
                            each.value ? std::ssize(*each.value) : 0);
    }
    const auto bytes = [](const std::string* text) -> decltype(rd_kafka_vu_t().u.mem) {
        if (text == nullptr) return {nullptr, 0};
        return {const_cast<char*>(text->data()), text->size()};  // NOLINT(*-const-cast): only read
    };
    const std::array<rd_kafka_vu_t, 8> fields{{
        {RD_KAFKA_VTYPE_RKT, {.rkt = topic}},
        {RD_KAFKA_VTYPE_PARTITION, {.i32 = partition}},
        {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        {RD_KAFKA_VTYPE_KEY, {.mem = bytes(message.key ? &*message.key : nullptr)}},
        {RD_KAFKA_VTYPE_VALUE, {.mem = bytes(message.is_tombstone ? nullptr : &message.value)}},
        {RD_KAFKA_VTYPE_TIMESTAMP, {.i64 = std::max<event_time>(message.time, 0)}},
        {RD_KAFKA_VTYPE_OPAQUE, {.ptr = opaque}},
        {RD_KAFKA_VTYPE_HEADERS, {.headers = headers.get()}},
    }};
    const error_ptr error(rd_kafka_produceva(producer, fields.data(), headers ? 8 : 7));
    if (error) return rd_kafka_error_code(error.get());
    (void)headers.release();  // NOLINT(bugprone-unused-return-value): the producer has taken them
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

}  // namespace tidegate::detail::kafka
