// Sends what a final checkpoint holds for Kafka in one transaction: the rows of each sink, the
// offsets of each source, and the marker that counts the rows. The manifest is the commit point,
// and the marker only says whether a transaction that may have been cut off went through.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/kafka/detail/cluster_link.hpp>
#include <tidegate/adapters/kafka/detail/sink_ledger.hpp>
#include <tidegate/adapters/kafka/detail/transactional_producer.hpp>

namespace tidegate::detail::kafka {

/// What a split shares with its committer. Offsets are -1 until they are known.
struct split_ledger {
    topic_partition place;
    std::atomic<std::int64_t> next = -1;
    std::atomic<std::int64_t> final = -1;  // in the latest checkpoint
    std::atomic<std::int64_t> committed = -1;
    std::atomic<std::int64_t> lag = 0;
    std::atomic<bool> is_at_end = false;
};

/// Splits and sinks are added while the flow is built. The engine's calls come one at a time.
template <class Use = on_use>
class committer final : public joint_commit {
public:
    /// `task` is the partition of a `kafka_job`'s task, and none for a whole flow.
    committer(std::shared_ptr<cluster_link<Use>> shared, std::optional<std::int32_t> task,
              kafka_doubt if_lost)
        : link(std::move(shared)), task_(task), if_lost_(if_lost) {}

    split_ledger& add_split(const topic_partition& place) {
        for (const split_ledger& each : splits) {
            if (each.place != place) continue;
            raise(errc::invalid_argument, "topic \"" + place.topic +
                                              "\" is read twice. Read it once, and give that " +
                                              "stream a name to send it to several readers");
        }
        splits.emplace_back().place = place;
        return splits.back();
    }

    /// Comes before the job takes over, and changes nothing but for topics that the broker creates.
    void find_topics() {
        if (producer_ || sinks.empty()) return;
        const auto own = to_number<std::size_t>(link->chosen->property("message.max.bytes"));
        for (sink_ledger<Use>& each : sinks) {
            const std::optional<std::size_t> topic = link->size_limit_of(each.topic);
            each.size_limit =
                std::min(own.value_or(SIZE_MAX), topic.value_or(own.value_or(1'000'000)));
        }
        make_producer();
        for (const sink_ledger<Use>& each : sinks) producer_->producer.wait_for_topic(each.topic);
    }

    void commit(const commit_context& job) override {
        try {
            if (!held_) ask_about_named_topics();
            if (batch_size() < batch_size_) drop_producer();
            if (!held_) take_over(job);
            send(*held_, job.stop);
        } catch (...) {
            drop_producer();
            if (job.stop.stop_requested()) rethrow(stock_failure<errc::cancelled>());
            // A job that has been replaced meets all kinds of failure, and this is their cause.
            job.confirm_writer();
            throw;
        }
    }

    /// Any thread. How long every record has been read and committed, with nothing new to send.
    [[nodiscard]] duration idle_for() const noexcept {
        for (const split_ledger& each : splits) {
            if (!each.is_at_end || each.next != each.committed) return duration::zero();
        }
        return real_now() - last_news_.load();
    }

    [[nodiscard]] std::int64_t lag() const noexcept {
        std::int64_t sum = 0;
        for (const split_ledger& each : splits) sum += each.lag;
        return sum;
    }

    const std::shared_ptr<cluster_link<Use>> link;
    std::deque<split_ledger> splits;
    std::deque<sink_ledger<Use>> sinks;

private:
    /// A batch must fit every topic, as the producer does not split one that is refused.
    [[nodiscard]] std::size_t batch_size() const {
        std::size_t least = link->least_size_limit();
        for (const sink_ledger<Use>& each : sinks) least = std::min(least, each.size_limit);
        return std::min<std::size_t>(
            std::max<std::size_t>(least, 256) - 128,
            to_number(link->chosen->property("batch.size")).value_or(1'000'000));
    }

    /// For the rows of an earlier run. A sink asks about the topics of those that it is given.
    void ask_about_named_topics() const {
        for (const sink_ledger<Use>& each : sinks) {
            each.for_each_row([this](std::uint64_t /*number*/, const kafka_message& row) {
                if (!row.topic.empty()) link->size_limit_of(row.topic);
            });
        }
    }

    void drop_producer() {
        held_.reset();
        producer_.reset();
    }

    void make_producer() {
        std::size_t largest = 1'000'000;
        for (const sink_ledger<Use>& each : sinks) {
            largest = std::clamp<std::size_t>(each.size_limit, largest, 1'000'000'000);
        }
        batch_size_ = batch_size();
        const std::string id =
            link->chosen->group + "-tidegate" + (task_ ? '-' + std::to_string(*task_) : "");
        producer_.emplace(link->chosen, id,
                          properties{{"message.max.bytes", std::to_string(largest)},
                                     {"batch.size", std::to_string(batch_size_)}});
    }

    /// A successor takes the checkpoints over before it takes the producer's id. So if this job is
    /// still the writer once it has the id, any successor will fence this producer out.
    void take_over(const commit_context& job) {
        job.confirm_writer();
        if (!producer_) make_producer();
        // With no connection yet, librdkafka would pause for half a second.
        if (!producer_->producer.has_had_contact()) {
            producer_->producer.wait_for_topic(marked_places().front().topic, job.stop);
        }
        producer_->take_over(job.stop);
        marker<Use> found = read_marker();
        job.confirm_writer();
        for (sink_ledger<Use>& each : sinks) {
            const auto entry = found.sinks.find(hash_of(each.name));
            const auto* const known = entry != found.sinks.end() ? &entry->second : nullptr;
            const std::uint64_t rows = each.rows_in_kafka(known, if_lost_, link->chosen->group);
            found.sinks[hash_of(each.name)] = {each.note.identity, rows};
        }
        held_ = std::move(found);
        must_send_ = true;
    }

    /// A job with no Kafka source keeps its marker on a partition that it writes to.
    [[nodiscard]] std::vector<topic_partition> marked_places() const {
        if (splits.empty()) return {{sinks.front().topic, 0}};
        std::vector<topic_partition> places;
        places.reserve(splits.size());
        for (const split_ledger& each : splits) places.push_back(each.place);
        return places;
    }

    [[nodiscard]] marker<Use> read_marker() const {
        offset_list offsets;
        for (const topic_partition& place : marked_places()) offsets.add(place);
        const std::string doing = "read the offsets of group \"" + link->chosen->group + '"';
        link->consumer.check(rd_kafka_committed(link->consumer.get(), offsets.get(), 10'000),
                             doing);
        marker<Use> newest;
        for (const auto& each : offsets.entries()) {
            link->consumer.check(each.err, doing);
            const auto found = marker<Use>::parse(view_of(each.metadata, each.metadata_size));
            if (found && found->sequence > newest.sequence) newest = *found;
        }
        return newest;
    }

    [[nodiscard]] bool has_news() const {
        const auto has_moved = [](const split_ledger& each) {
            return each.final != each.committed;
        };
        const auto has_output = [](const sink_ledger<Use>& each) {
            return !each.pending.bytes.empty() || owes_progress(each);
        };
        return std::any_of(splits.begin(), splits.end(), has_moved) ||
               std::any_of(sinks.begin(), sinks.end(), has_output);
    }

    static bool owes_progress(const sink_ledger<Use>& sink) {
        return sink.tells_time && !sink.pending.name.empty() && sink.told_note != sink.pending.name;
    }

    void send(marker<Use>& next, const std::stop_token& stop) {
        if (!must_send_ && !has_news()) return;
        producer_->begin();
        for (const sink_ledger<Use>& each : sinks) {
            std::uint64_t& held = next.sinks[hash_of(each.name)].rows;
            const std::uint64_t end =
                each.for_each_row([&](std::uint64_t number, const kafka_message& row) {
                    if (number >= held)
                        producer_->send(row.topic.empty() ? each.topic : row.topic, row, stop);
                });
            held = std::max(held, end);
            if (owes_progress(each)) send_progress(each, stop);
        }
        ++next.sequence;
        producer_->send_offsets(offsets_with(next.text()));
        producer_->commit(stop);

        must_send_ = false;
        last_news_ = real_now();
        for (split_ledger& each : splits) each.committed = each.final.load();
        for (sink_ledger<Use>& each : sinks) {
            each.told_note = each.pending.name;
            each.pending.bytes = std::string();
        }
    }

    /// It follows the rows in each partition, so the next task has those when it hears of it.
    void send_progress(const sink_ledger<Use>& sink, const std::stop_token& stop) {
        const kafka_message message{.value = repartitioned<Use>::of_progress(
                                        static_cast<std::uint64_t>(task_.value_or(0)),
                                        sink_note<Use>::parse(sink.pending.name).progress)};
        const std::int32_t count = link->partitions_of(sink.topic, stop);
        for (std::int32_t each = 0; each < count; ++each)
            producer_->send(sink.topic, message, stop, each);
    }

    /// librdkafka would leave out an offset that is negative, and the marker with it.
    [[nodiscard]] offset_list offsets_with(const std::string& text) const {
        offset_list offsets;
        if (splits.empty()) offsets.add(marked_places().front(), 0, text);
        for (const split_ledger& each : splits) {
            offsets.add(each.place, std::max<std::int64_t>(each.final, 0), text);
        }
        return offsets;
    }

    const std::optional<std::int32_t> task_;
    const kafka_doubt if_lost_;
    std::optional<transactional_producer<Use>> producer_;
    std::size_t batch_size_ = 0;       // of that producer
    std::optional<marker<Use>> held_;  // what Kafka has; none until the producer has taken over
    bool must_send_ = false;
    std::atomic<time_point> last_news_{real_now()};
};

}  // namespace tidegate::detail::kafka
