// The unfinished records of one of a consumer's partitions. No commit may pass the first of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <stop_token>
#include <utility>

#include <tidegate/adapters/kafka/consumer_status.hpp>
#include <tidegate/adapters/kafka/detail/partition_queue.hpp>

namespace tidegate::detail::kafka {

/// It outlives an assignment, so that abandoned records still count against its share.
template <class = on_use>
class consumed_partition {
public:
    struct work {
        kafka_record record;
        time_point taken_at{};
        std::size_t bytes = 0;
        bool is_abandoned = false;  // it must not start, and its end counts for nothing
    };

    using ticket = typename std::list<work>::iterator;

    struct share {
        std::size_t records = 0;
        std::size_t bytes = 0;
    };

    void assign(client<>& consumer, const topic_partition& place, std::int64_t offset) {
        queue.emplace(consumer, place, offset);
        committed = std::max<std::int64_t>(offset, -1);
        drain_by.reset();
        stop_ = {};
        token = stop_.get_token();
    }

    [[nodiscard]] bool has_room(const share& most) const noexcept {
        return in_flight() < most.records && bytes_ < most.bytes;
    }

    ticket add(const rd_kafka_message_t& message, time_point now) {
        if (spare_.empty()) spare_.push_back({.record = {.topic = queue->place.topic}});
        const ticket added = spare_.begin();
        copy_into(added->record, message);
        added->taken_at = now;
        added->bytes = message.key_len + message.len;
        for (const kafka_header& each : added->record.headers) {
            added->bytes += sizeof each + each.name.size() + (each.value ? each.value->size() : 0);
        }
        bytes_ += added->bytes;
        unfinished_.splice(unfinished_.end(), spare_, added);
        return added;
    }

    void remove(ticket done) noexcept {
        bytes_ -= done->bytes;
        if (done->is_abandoned) {
            abandoned_.erase(done);
        } else if (done->bytes <= 1024 && spare_.size() < 256) {
            spare_.splice(spare_.begin(), unfinished_, done);
        } else {
            unfinished_.erase(done);
        }
    }

    /// Fixes the position where it is, and asks the running handlers to stop.
    void abandon() {
        if (queue) queue->next = position();
        if (!drain_by) drain_by = time_point::min();
        for (work& each : unfinished_) each.is_abandoned = true;
        abandoned_.splice(abandoned_.end(), unfinished_);
        stop_.request_stop();
    }

    [[nodiscard]] std::int64_t position() const noexcept {
        if (!unfinished_.empty()) return unfinished_.front().record.offset;
        return queue ? queue->next : -1;
    }

    [[nodiscard]] std::size_t in_flight() const noexcept {
        return unfinished_.size() + abandoned_.size();
    }

    [[nodiscard]] const work* oldest() const noexcept {
        return unfinished_.empty() ? nullptr : &unfinished_.front();
    }

    [[nodiscard]] kafka_partition_status status(const topic_partition& place, const share& most,
                                                time_point now) const {
        kafka_partition_status seen{place.topic, place.number, position(), committed};
        if (queue && seen.position >= 0)
            seen.lag = std::max<std::int64_t>(queue->end() - seen.position, 0);
        seen.in_flight = in_flight();
        seen.is_paused = !has_room(most);
        if (const work* first = oldest()) {
            seen.oldest_key = first->record.key;
            seen.oldest_age = now - first->taken_at;
        }
        return seen;
    }

    std::optional<partition_queue<>> queue;  // while it is assigned
    std::optional<time_point> drain_by;      // once it is being given up
    std::int64_t committed = -1;
    std::stop_token token;  // for the handlers of this assignment

private:
    std::stop_source stop_;
    std::list<work> unfinished_;  // by offset
    std::list<work> abandoned_;
    std::list<work> spare_;  // saves two allocations for each small record
    std::size_t bytes_ = 0;
};

}  // namespace tidegate::detail::kafka
