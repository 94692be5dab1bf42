// Membership of a consumer group, with no call that waits. The group waits for the answer to each
// change, while librdkafka keeps sending heartbeats, so an owner can finish its work first.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/client.hpp>
#include <tidegate/adapters/kafka/detail/doorbell.hpp>

namespace tidegate::detail::kafka {

struct group_change {
    enum class kind {
        assigned,
        revoked,
        lost,  // others may have the partitions already
    };

    kind what = kind::assigned;
    std::vector<topic_partition> partitions{};
};

template <class = on_use>
class group_member {
public:
    group_member(const std::shared_ptr<const settings<>>& chosen,
                 const std::vector<std::string>& topics, const properties& defaults,
                 doorbell<>& bell)
        : consumer(chosen, RD_KAFKA_CONSUMER, with_callback(chosen->for_consumer(defaults)), this) {
        std::array<char, 128> strategy{};
        std::size_t size = strategy.size();
        rd_kafka_conf_get(rd_kafka_conf(consumer.get()), "partition.assignment.strategy",
                          strategy.data(), &size);
        is_cooperative_ = std::string_view(strategy.data()).starts_with("cooperative");
        rd_kafka_poll_set_consumer(consumer.get());
        queue_.reset(rd_kafka_queue_get_consumer(consumer.get()));
        bell.watch(queue_.get());
        offset_list list;
        topics_.reserve(topics.size());
        for (const std::string& topic : topics) {
            list.add({topic, RD_KAFKA_PARTITION_UA});
            topics_.emplace_back(rd_kafka_topic_new(consumer.get(), topic.c_str(), nullptr));
        }
        consumer.check(rd_kafka_subscribe(consumer.get(), list.get()), "subscribe");
    }

    group_member(const group_member&) = delete;
    group_member& operator=(const group_member&) = delete;

    /// Before 2.3, librdkafka aborts the process if a cooperative member is destroyed in the middle
    /// of its first join. Such a client is closed and left behind, with its idle threads.
    ~group_member() {
        rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr);
        if (!is_cooperative_ || has_joined_ || !is_older_than(2, 3)) return;
        if (!leave_by_)
            error_ptr(rd_kafka_consumer_close_queue(consumer.get(), queue_.get())).reset();
        consumer.may_destroy = false;
    }

    /// Runs librdkafka's callbacks. Call it often, or the member is put out of the group.
    void poll() {
        while (const message_ptr event{rd_kafka_consume_queue(queue_.get(), 0)}) {
            if (!leave_by_) on_error(*event);
        }
        if (leave_by_) return dismiss_changes();
        if (!consumer.has_had_contact()) check_first_contact();
    }

    /// The oldest change that has not been answered, or null.
    [[nodiscard]] const group_change* change() const noexcept {
        return changes_.empty() ? nullptr : &changes_.front();
    }

    /// Answers `change()` with the partitions that the client starts or stops fetching.
    void answer(const offset_list& partitions) {
        const bool assigns = changes_.front().what == group_change::kind::assigned;
        changes_.pop_front();
        rd_kafka_t* const handle = consumer.get();
        const char* const protocol = rd_kafka_rebalance_protocol(handle);
        const std::string doing = "follow group \"" + consumer.chosen().group + '"';
        if (protocol != nullptr && std::string_view(protocol) == "COOPERATIVE") {
            const auto call = assigns ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign;
            consumer.check(error_ptr(call(handle, partitions.get())), doing);
            is_steady = is_steady || assigns;
        } else {
            consumer.check(rd_kafka_assign(handle, assigns ? partitions.get() : nullptr), doing);
            is_steady = assigns;
        }
    }

    /// Tells the group, so that it need not wait for the session to time out.
    void leave() {
        if (leave_by_) return;
        leave_by_ = real_now() + std::chrono::seconds(consumer.has_had_contact() ? 3 : 0);
        dismiss_changes();
        const error_ptr refusal(rd_kafka_consumer_close_queue(consumer.get(), queue_.get()));
        if (refusal) leave_by_ = real_now();
    }

    [[nodiscard]] bool has_left() const noexcept {
        return leave_by_ &&
               (rd_kafka_consumer_closed(consumer.get()) != 0 || real_now() >= *leave_by_);
    }

    /// Where the answers to requests should go, so that `poll` runs their callbacks.
    [[nodiscard]] rd_kafka_queue_t* queue() const noexcept { return queue_.get(); }

    client<> consumer;
    bool is_steady = false;  // it has been given its share, which may be nothing

private:
    static conf_ptr with_callback(conf_ptr conf) {
        rd_kafka_conf_set_rebalance_cb(
            conf.get(),
            [](rd_kafka_t*, rd_kafka_resp_err_t code, rd_kafka_topic_partition_list_t* list,
               void* opaque) { client<>::owner_of<group_member>(opaque).on_change(code, list); });
        return conf;
    }

    void on_change(rd_kafka_resp_err_t code, const rd_kafka_topic_partition_list_t* list) {
        consumer.note_contact();
        has_joined_ = true;
        group_change& added = changes_.emplace_back();
        if (code != RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
            const bool is_lost = rd_kafka_assignment_lost(consumer.get()) != 0;
            added.what = is_lost ? group_change::kind::lost : group_change::kind::revoked;
            is_steady = is_steady && !is_lost;
        }
        for (const auto& each : entries_of(list))
            added.partitions.push_back({each.topic, each.partition});
    }

    void dismiss_changes() {
        while (!changes_.empty()) {
            offset_list stopped;
            if (changes_.front().what != group_change::kind::assigned) stopped = fetched();
            (void)result<void>::of([&] { answer(stopped); }).failure();  // it is leaving anyway
        }
    }

    [[nodiscard]] offset_list fetched() const {
        rd_kafka_topic_partition_list_t* list = nullptr;
        offset_list all;
        if (rd_kafka_assignment(consumer.get(), &list) != 0) return all;
        for (const auto& each : entries_of(list)) all.add({each.topic, each.partition});
        rd_kafka_topic_partition_list_destroy(list);
        return all;
    }

    /// Joining can take as long as a dead member's session, so any broker's answer is enough.
    void check_first_contact() {
        char* const id = rd_kafka_clusterid(consumer.get(), 0);
        if (id == nullptr) return consumer.check_first_contact(began_);
        rd_kafka_mem_free(consumer.get(), id);
        consumer.note_contact();
    }

    void on_error(const rd_kafka_message_t& event) {
        if (event.err == RD_KAFKA_RESP_ERR_NO_ERROR) {
            raise(errc::io_error, "Kafka: a record came outside its partition's queue");
        }
        const std::exception_ptr failure =
            consumer.failure(event.err, "consume in group \"" + consumer.chosen().group + '"',
                             rd_kafka_message_errstr(&event));
        const errc cause = errc_of(event.err);
        // A topic may be missing only until the broker has made it, or while a broker restarts.
        const bool may_appear =
            has_joined_ || consumer.chosen().property("allow.auto.create.topics") == "true";
        if (cause == errc::not_found && may_appear) return;
        if (cause != errc::io_error || event.err == RD_KAFKA_RESP_ERR__FATAL) rethrow(failure);
        consumer.warn(failure);
    }

    queue_ptr queue_;
    std::vector<topic_ptr>
        topics_;  // a subscription alone does not make a broker create its topics
    std::deque<group_change> changes_;
    const time_point began_ = real_now();
    std::optional<time_point> leave_by_;
    bool has_joined_ = false;
    bool is_cooperative_ = false;
};

}  // namespace tidegate::detail::kafka
