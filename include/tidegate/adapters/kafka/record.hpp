// What is read from a Kafka topic, and what is written to one.
//
//     tidegate::kafka_message shout(const tidegate::kafka_record& record) {
//         return {.key = record.key, .value = record.value + '!'};
//     }
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/codec.hpp>
#include <tidegate/core/field_names.hpp>
#include <tidegate/order/event_time.hpp>

namespace tidegate {

/// The key that a record had in its topic. It is a string, with a type of its own so that a
/// `kafka_job` can tell that all the records of a stage's key are in one partition.
class kafka_key : public std::string {
public:
    /// The key of a record that has none. It is empty.
    kafka_key() = default;

    /// For tests. In a `kafka_job`, a key that is made up gives results for each partition.
    static kafka_key unchecked(std::string_view text) { return kafka_key(text); }

    [[nodiscard]] bool is_null() const noexcept { return is_null_; }

    /// For a `kafka_message` that must have no key if the record had none.
    [[nodiscard]] std::optional<std::string> or_null() const {
        return is_null_ ? std::nullopt : std::optional<std::string>(*this);
    }

private:
    explicit kafka_key(std::string_view text) : std::string(text), is_null_(false) {}

    bool is_null_ = true;
};

struct kafka_header {
    std::string name;
    std::optional<std::string> value{};

    TIDEGATE_FIELDS(name, value);
    friend bool operator==(const kafka_header&, const kafka_header&) = default;
};

/// A record that was read.
struct kafka_record {
    kafka_key key{};
    std::string value{};
    std::vector<kafka_header> headers{};
    event_time time = 0;  ///< Kafka's timestamp, in milliseconds since 1970. -1 if there is none.
    std::string topic{};
    std::int32_t partition = 0;
    std::int64_t offset = 0;
    bool is_tombstone = false;  ///< It has no value, which is not the same as an empty one.

    TIDEGATE_FIELDS(key, value, headers, time, topic, partition, offset, is_tombstone);
};

/// A record to write.
struct kafka_message {
    /// It decides the partition, as in Java's client. With none, any partition will do.
    std::optional<std::string> key{};
    std::string value{};
    std::vector<kafka_header> headers{};
    event_time time = 0;  ///< In milliseconds since 1970. Unless above 0, the time of sending.
    std::string topic{};  ///< If empty, the sink's topic.
    bool is_tombstone = false;

    TIDEGATE_FIELDS(key, value, headers, time, topic, is_tombstone);
};

namespace detail::kafka {

struct stored_key {
    std::optional<std::string> kafka_key;
    TIDEGATE_FIELDS(kafka_key);
};

}  // namespace detail::kafka

/// Refuses a null key as the key of a stage, since such records are spread over the partitions.
template <>
struct codec<kafka_key> {
    using stored_as = detail::kafka::stored_key;

    static void encode(const kafka_key& key, byte_writer& out) {
        if (key.is_null() && out.purpose() == encoding::key) {
            detail::raise(errc::invalid_argument,
                          "the Kafka record has no key to group it by; leave such records out with "
                          "a filter on !record.key.is_null()");
        }
        out.put_number(key.is_null() ? 0 : 1);
        if (!key.is_null()) out.put_string(key);
    }

    static std::size_t heap_size(const kafka_key& key) noexcept {
        return key.capacity() < 16 ? 0 : key.capacity() + 16;
    }

    static kafka_key decode(byte_reader& in) {
        return in.get_number(1) == 0 ? kafka_key() : kafka_key::unchecked(in.get_string());
    }
};

}  // namespace tidegate
