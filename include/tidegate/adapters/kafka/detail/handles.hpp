// Owners of librdkafka's objects.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <librdkafka/rdkafka.h>

#include <tidegate/core/detail/freed_by.hpp>

static_assert(RD_KAFKA_VERSION >= 0x02000000, "tidegate::kafka needs librdkafka 2.0 or later.");

namespace tidegate::detail::kafka {

template <class T, auto Destroy>
using owned = std::unique_ptr<T, freed_by<Destroy>>;

using conf_ptr = owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using error_ptr = owned<rd_kafka_error_t, rd_kafka_error_destroy>;
using event_ptr = owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using message_ptr = owned<rd_kafka_message_t, rd_kafka_message_destroy>;
using queue_ptr = owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using topic_ptr = owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;

inline std::string_view view_of(const void* bytes, std::size_t size) noexcept {
    return bytes != nullptr ? std::string_view(static_cast<const char*>(bytes), size) : "";
}

/// Whether the librdkafka that is loaded is older than this release.
inline bool is_older_than(int major, int minor) noexcept {
    return rd_kafka_version() < major * 0x1000000 + minor * 0x10000;
}

struct topic_partition {
    std::string topic;
    std::int32_t number = 0;

    [[nodiscard]] std::string title() const {
        return "partition " + std::to_string(number) + " of topic \"" + topic + '"';
    }

    [[nodiscard]] std::string title_at(std::int64_t offset) const {
        return "offset " + std::to_string(offset) + " of " + title();
    }

    friend auto operator<=>(const topic_partition&, const topic_partition&) = default;
};

inline std::span<const rd_kafka_topic_partition_t> entries_of(
    const rd_kafka_topic_partition_list_t* list) noexcept {
    if (list == nullptr) return {};
    return {list->elems, static_cast<std::size_t>(list->cnt)};
}

/// Partitions, each with an offset.
class offset_list {
public:
    offset_list() : list_(rd_kafka_topic_partition_list_new(1)) {}

    offset_list(const topic_partition& place, std::int64_t offset) : offset_list() {
        add(place, offset);
    }

    // NOLINTNEXTLINE(readability-make-member-function-const): it changes the list
    void add(const topic_partition& place, std::int64_t offset = RD_KAFKA_OFFSET_INVALID,
             std::string_view metadata = {}) {
        auto* entry =
            rd_kafka_topic_partition_list_add(list_.get(), place.topic.c_str(), place.number);
        entry->offset = offset;
        if (metadata.empty()) return;
        entry->metadata = rd_kafka_mem_malloc(nullptr, metadata.size());  // the list frees it
        entry->metadata_size = metadata.size();
        std::memcpy(entry->metadata, metadata.data(), metadata.size());
    }

    [[nodiscard]] rd_kafka_topic_partition_list_t* get() const noexcept { return list_.get(); }
    [[nodiscard]] auto entries() const noexcept { return entries_of(get()); }

private:
    owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy> list_;
};

}  // namespace tidegate::detail::kafka
