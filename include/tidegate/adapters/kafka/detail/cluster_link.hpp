// The one consumer that fetches for all the splits of a job in this process. It joins no group. A
// thread of its own watches the topics, since a change to them need not show in any fetch.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <tidegate/adapters/kafka/detail/client.hpp>

namespace tidegate::detail::kafka {

/// Any thread may use it.
template <class = on_use>
class cluster_link {
public:
    explicit cluster_link(std::shared_ptr<const settings<>> given)
        : chosen(std::move(given)),
          consumer(chosen, RD_KAFKA_CONSUMER, chosen->for_consumer()),
          watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

    /// Blocks the first time. From then on, a change in the number fails `check_topics`.
    std::int32_t partitions_of(const std::string& topic, const std::stop_token& stop = {}) {
        std::unique_lock lock(mutex_);
        if (const auto found = watched_.find(topic); found != watched_.end()) return found->second;
        lock.unlock();
        const std::int32_t count = consumer.wait_for_topic(topic, stop);
        lock.lock();
        return watched_.emplace(topic, count).first->second;
    }

    void check_topics() const {
        if (has_changed_) rethrow(change_);
    }

    /// Whether the lack of new records can be believed.
    [[nodiscard]] bool is_in_touch() const noexcept { return real_now() < in_touch_until_.load(); }

    /// Blocks. A topic that exists is left as it is.
    void create_topic(const std::string& name, std::int32_t partitions,
                      const std::stop_token& stop) {
        const owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> topic(
            rd_kafka_NewTopic_new(name.c_str(), partitions, -1, nullptr, 0));
        rd_kafka_NewTopic_t* request = topic.get();
        if (request == nullptr) raise(errc::invalid_argument, "Kafka: too many partitions");
        rd_kafka_NewTopic_set_config(request, "cleanup.policy", "delete");
        const queue_ptr queue(rd_kafka_queue_new(consumer.get()));
        rd_kafka_CreateTopics(consumer.get(), &request, 1, nullptr, queue.get());
        const event_ptr answer = wait_for_answer(queue, stop);
        rd_kafka_resp_err_t code = rd_kafka_event_error(answer.get());
        if (std::size_t count = 0; code == 0) {
            code = rd_kafka_topic_result_error(*rd_kafka_CreateTopics_result_topics(
                rd_kafka_event_CreateTopics_result(answer.get()), &count));
        }
        if (code == 0 || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
            consumer.wait_for_topic(name, stop, /*was_created=*/true);
            return;
        }
        // Someone who has the right may have made it.
        const std::optional<topic_answer> found = consumer.ask_about(name, 5000);
        if (!found || found->error != 0) consumer.check(code, "create topic \"" + name + '"');
    }

    /// The topic's `max.message.bytes`, unless the cluster will not say. Blocks the first time.
    std::optional<std::size_t> size_limit_of(const std::string& topic) {
        std::unique_lock lock(mutex_);
        if (const auto found = limits_.find(topic); found != limits_.end()) return found->second;
        lock.unlock();
        const std::optional<std::size_t> limit = ask_for_size_limit(topic);
        lock.lock();
        return limits_[topic] = limit;
    }

    /// The least of the limits that `size_limit_of` has given.
    [[nodiscard]] std::size_t least_size_limit() {
        const std::lock_guard lock(mutex_);
        std::size_t least = SIZE_MAX;
        for (const auto& [topic, limit] : limits_) least = std::min(least, limit.value_or(least));
        return least;
    }

    const std::shared_ptr<const settings<>> chosen;
    client<> consumer;

private:
    /// A broker that is starting may not know a topic yet, so one such answer proves nothing.
    static constexpr int answers_to_be_sure = 5;
    static constexpr duration look_every = std::chrono::seconds(2);

    static event_ptr wait_for_answer(const queue_ptr& queue, const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            if (event_ptr answer{rd_kafka_queue_poll(queue.get(), 100)}) return answer;
        }
        rethrow(stock_failure<errc::cancelled>());
    }

    [[nodiscard]] std::optional<std::size_t> ask_for_size_limit(const std::string& topic) const {
        const owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resource(
            rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
        rd_kafka_ConfigResource_t* request = resource.get();
        const queue_ptr queue(rd_kafka_queue_new(consumer.get()));
        rd_kafka_DescribeConfigs(consumer.get(), &request, 1, nullptr, queue.get());
        const event_ptr answer(rd_kafka_queue_poll(queue.get(), 5000));
        if (!answer || rd_kafka_event_error(answer.get()) != 0) return std::nullopt;
        std::size_t count = 0;
        const auto* const* described = rd_kafka_DescribeConfigs_result_resources(
            rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
        if (count != 1) return std::nullopt;
        const auto* const* entries = rd_kafka_ConfigResource_configs(*described, &count);
        for (const rd_kafka_ConfigEntry_t* each : std::span(entries, count)) {
            const char* const value = rd_kafka_ConfigEntry_value(each);
            if (value && std::string_view(rd_kafka_ConfigEntry_name(each)) == "max.message.bytes")
                return to_number<std::size_t>(value);
        }
        return std::nullopt;
    }

    void watch(const std::stop_token& stop) {
        std::mutex alone;
        std::condition_variable_any never;
        std::map<std::string, int> doubts;
        time_point last_answer = real_now();
        time_point last_doubt = time_point::min();
        for (time_point next_look = real_now() + look_every; !stop.stop_requested();) {
            rd_kafka_poll(consumer.get(), 0);
            // A process that was frozen has not heard of what was written meanwhile.
            if (real_now() > last_answer + 2 * look_every) last_doubt = real_now();
            if (real_now() >= next_look) {
                (look_at_topics(doubts, stop) ? last_answer : last_doubt) = real_now();
                next_look = real_now() + look_every;
            }
            last_doubt = std::max(last_doubt, consumer.last_trouble());
            const bool is_calm = real_now() > last_doubt + 2 * look_every;
            in_touch_until_ = is_calm ? last_answer + 2 * look_every : time_point::min();
            std::unique_lock lock(alone);
            never.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
        }
    }

    /// Returns whether each partition has a leader.
    bool look_at_topics(std::map<std::string, int>& doubts, const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        const std::map<std::string, std::int32_t> watched = watched_;
        lock.unlock();
        bool is_well = true;
        for (const auto& [topic, count] : watched) {
            if (stop.stop_requested()) break;
            const std::optional<topic_answer> now = consumer.ask_about(topic, 1000);
            if (!now) return false;
            is_well = is_well && now->error == 0 && now->has_all_leaders;
            const bool is_missing = errc_of(now->error) == errc::not_found;
            const bool has_fewer = now->error == 0 && now->partitions < count;
            doubts[topic] = is_missing || has_fewer ? doubts[topic] + 1 : 0;
            if (now->partitions > count) {
                note_change("topic \"" + topic + "\" has grown from " + std::to_string(count) +
                            " to " + std::to_string(now->partitions) +
                            " partitions, which moves keys to other partitions");
            } else if (doubts[topic] >= answers_to_be_sure) {
                note_change("topic \"" + topic + "\" was deleted or recreated");
            }
        }
        return is_well;
    }

    void note_change(const std::string& text) {
        if (has_changed_) return;
        change_ = make_failure(errc::source_changed, text);
        has_changed_ = true;
    }

    std::mutex mutex_;  // guards the two maps
    std::map<std::string, std::int32_t> watched_;
    std::map<std::string, std::optional<std::size_t>> limits_;
    std::exception_ptr change_;  // published by has_changed_
    std::atomic<bool> has_changed_ = false;
    std::atomic<time_point> in_touch_until_{time_point::min()};
    std::jthread watcher_;
};

}  // namespace tidegate::detail::kafka
