// One partition as a split of a flow's source.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/adapters/kafka/detail/committer.hpp>
#include <tidegate/adapters/kafka/detail/partition_queue.hpp>
#include <tidegate/flow/source.hpp>

namespace tidegate::detail::kafka {

/// Of a topic that the job's own tasks write.
struct repartition_input {
    std::size_t senders = 0;
    std::uint32_t shape = 0;
};

template <class Use = on_use>
class partition_reader {
public:
    partition_reader(std::shared_ptr<committer<Use>> shared, const topic_partition& place,
                     kafka_start start, std::optional<repartition_input> from_tasks)
        : joint(std::move(shared)),
          ledger(joint->add_split(place)),
          start_(start),
          title_(place.title()),
          at_{.topic = place.topic} {
        if (!from_tasks) return;
        shape_ = from_tasks->shape;
        senders_.emplace(from_tasks->senders);
        at_.next = 0;  // so that retention cannot take records before the first read either
    }

    partition_reader(const partition_reader&) = delete;
    partition_reader& operator=(const partition_reader&) = delete;
    ~partition_reader() { stop_fetching(); }

    /// What was read before a failure is given first, so that the job commits it.
    void read(source_input<kafka_record>& input) {
        if (failure_) rethrow(failure_);
        joint->link->check_topics();
        message_ptr last;
        try {
            take_records(input, last);
        } catch (...) {
            failure_ = std::current_exception();
        }
        if (last) {
            at_.last = last->offset;
            at_.last_hash = fingerprint(*last);
        }
        const bool is_at_end = !failure_ && queue_->is_at_end;
        ledger.next = at_.next;
        ledger.is_at_end = is_at_end;
        if (queue_ && at_.next >= 0)
            ledger.lag = std::max<std::int64_t>(queue_->end() - at_.next, 0);
        const bool may_get_more = senders_ && senders_->status() == stream_status::active;
        if (!is_at_end || may_get_more || !joint->link->is_in_touch()) input.mark_behind();
    }

    [[nodiscard]] std::string position() {
        if (senders_) at_.senders = senders_->state();
        return at_.bytes();
    }

    void resume(std::string_view position) {
        split_position<Use> saved = split_position<Use>::parse(position);
        if (saved.topic != at_.topic ||
            saved.senders.inputs.size() != (senders_ ? senders_->size() : 0)) {
            raise(errc::source_changed, "the checkpoint has read topic \"" + saved.topic +
                                            "\" where this job reads \"" + at_.topic + '"');
        }
        at_ = std::move(saved);
        if (senders_) senders_.emplace(at_.senders);
    }

    const std::shared_ptr<committer<Use>> joint;
    split_ledger& ledger;

private:
    static constexpr std::size_t most_bytes_in_a_read = std::size_t{1} << 20U;

    [[nodiscard]] client<>& consumer() const noexcept { return joint->link->consumer; }

    static std::uint64_t fingerprint(const rd_kafka_message_t& message) noexcept {
        const auto time = static_cast<std::uint64_t>(rd_kafka_message_timestamp(&message, nullptr));
        return hash_of(view_of(message.payload, message.len),
                       hash_of(view_of(message.key, message.key_len), time));
    }

    void fetch_from(std::int64_t offset) {
        stop_fetching();
        queue_.emplace(consumer(), ledger.place, offset);
        const offset_list list(ledger.place, offset);
        consumer().check(error_ptr(rd_kafka_incremental_assign(consumer().get(), list.get())),
                         "read " + title_);
    }

    void stop_fetching() noexcept {
        if (!queue_) return;
        const offset_list list(ledger.place, RD_KAFKA_OFFSET_INVALID);
        error_ptr(rd_kafka_incremental_unassign(consumer().get(), list.get())).reset();
        queue_.reset();
    }

    void take_records(source_input<kafka_record>& input, message_ptr& last) {
        if (!queue_) {
            is_checking_ = at_.last >= 0;
            fetch_from(is_checking_ ? at_.last : at_.next >= 0 ? at_.next : logical_offset(start_));
        }
        std::size_t bytes = 0;
        for (std::size_t count = 0; count < input.room() && bytes < most_bytes_in_a_read; ++count) {
            message_ptr message = is_checking_ ? take_after_check() : queue_->take();
            if (!message) break;
            senders_ ? unpack(*message, input) : add(*message, input);
            at_.next = message->offset + 1;
            bytes += message->len;
            last = std::move(message);
        }
        at_.next = std::max(at_.next, queue_->next);
    }

    /// A restart fetches the last record again. If another has its offset, the topic is another.
    message_ptr take_after_check() {
        message_ptr message;
        try {
            message = queue_->take();
        } catch (const error& failure) {
            if (failure.code() != errc::source_changed) throw;
            is_checking_ = false;  // retention may have taken that record, and none after it
            fetch_from(at_.next);
            return nullptr;
        }
        if (!message) {
            if (queue_->is_at_end && queue_->next < at_.next) fail_recreated();
            return nullptr;
        }
        if (message->offset >= at_.next) {
            is_checking_ = false;
            return message;
        }
        if (message->offset != at_.last || fingerprint(*message) != at_.last_hash) fail_recreated();
        return nullptr;
    }

    [[noreturn]] void fail_recreated() const {
        raise(errc::source_changed, title_ + " does not hold what was read up to offset " +
                                        std::to_string(at_.next) +
                                        ": the topic was recreated or truncated");
    }

    void add(const rd_kafka_message_t& message, source_input<kafka_record>& input) const {
        input.add_result_of([&] {
            kafka_record record{.topic = at_.topic};
            copy_into(record, message);
            return record;
        });
    }

    /// Gives a repartitioned record as a `kafka_record` of its encoded value and its event time.
    void unpack(const rd_kafka_message_t& message, source_input<kafka_record>& input) {
        const auto read = repartitioned<Use>::parse(view_of(message.payload, message.len), title_);
        if (read.sender) {
            if (*read.sender >= senders_->size())
                raise(errc::damaged, title_ + " is another job's");
            (void)senders_->on_status(*read.sender, stream_status::active);
            (void)senders_->on_watermark(*read.sender, read.time);
            if (read.is_idle) (void)senders_->on_status(*read.sender, stream_status::idle);
            return input.add_watermark(senders_->watermark());
        }
        if (read.shape != shape_) {
            raise(
                errc::incompatible,
                title_ + " has a record of another type at offset " +
                    std::to_string(message.offset) +
                    ". Let the earlier program read the topic to its end before the type changes");
        }
        input.add({.value = std::string(read.record), .time = read.time, .offset = message.offset});
    }

    const kafka_start start_;
    const std::string title_;
    split_position<Use> at_;
    std::optional<partition_queue<>> queue_;
    bool is_checking_ = false;
    std::exception_ptr failure_;
    std::optional<watermark_valve> senders_;
    std::uint32_t shape_ = 0;
};

/// The `flow_source` around a `partition_reader`.
template <class Use = on_use>
class partition_split {
public:
    using record = kafka_record;
    static constexpr bool never_waits = true;

    partition_split(std::shared_ptr<committer<Use>> shared, const topic_partition& place,
                    kafka_start start, std::optional<repartition_input> from_tasks = {})
        : reader_(std::make_unique<partition_reader<Use>>(std::move(shared), place, start,
                                                          from_tasks)) {}

    bool read(source_input<kafka_record>& input, const std::stop_token& /*stop*/) {
        reader_->read(input);
        return true;
    }

    [[nodiscard]] std::string position() const { return reader_->position(); }
    void resume(std::string_view position) { reader_->resume(position); }
    [[nodiscard]] static bool endless() noexcept { return true; }

    [[nodiscard]] std::shared_ptr<joint_commit> joint() const { return reader_->joint; }

    void note_final(std::string_view position) const {
        if (!position.empty()) reader_->ledger.final = split_position<Use>::parse(position).next;
    }

    [[nodiscard]] std::string place_of(const kafka_record& read) const {
        return reader_->ledger.place.title_at(read.offset);
    }

private:
    std::unique_ptr<partition_reader<Use>> reader_;
};

}  // namespace tidegate::detail::kafka
