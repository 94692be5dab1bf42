// The life of a consumer: follow the group, take records, commit, and wind down. All of it happens
// in turns on the consumer's mailbox, and no turn waits.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tidegate/adapters/kafka/detail/group_member.hpp>
#include <tidegate/adapters/kafka/detail/offset_lookup.hpp>
#include <tidegate/adapters/kafka/detail/record_runner.hpp>
#include <tidegate/flow/detail/engine/signal_watch.hpp>
#include <tidegate/future/sleep.hpp>

namespace tidegate::detail::kafka {

template <class Use = on_use>
class consumer_core : public std::enable_shared_from_this<consumer_core<Use>> {
public:
    consumer_core(mailbox_executor place, kafka_consumer_options options, erased_handler handler)
        : home(place),
          options_(std::move(options)),
          settings_(std::make_shared<settings<>>(options_.cluster, options_.group)),
          bell_(std::make_shared<doorbell<>>(place,
                                             [self = self_] {
                                                 if (const auto alive = self->lock()) alive->turn();
                                             })),
          records_(place, options_, std::move(handler), *bell_) {
        check_options();
    }

    static lazy<void> run(std::shared_ptr<consumer_core> self) {
        *self->self_ = self;
        std::optional<signal_watch<>> signals;
        if (self->options_.close_on_signal) signals.emplace();
        self->join();
        while (!self->member_->has_left()) {
            co_await sleep_for(self->home, tick);
            if (signals && signal_watch<>::has_signal()) self->is_closed_ = true;
            self->turn();
        }
        self->disconnect();
        co_await self->records_.drain();
        if (self->failure_) rethrow(self->failure_);
    }

    /// Any thread.
    void ask_to_stop(bool drops_work) noexcept {
        if (drops_work) is_cancelled_ = true;
        is_closed_ = true;
        bell_->ring();
    }

    [[nodiscard]] kafka_consumer_status status() const {
        kafka_consumer_status now = records_.counts;
        now.is_member = member_ && member_->is_steady;
        now.is_closed = is_closed_;
        for (const auto& [place, each] : partitions_) {
            now.in_flight += each.in_flight();
            if (!each.queue) continue;
            now.partitions.push_back(each.status(place, share_, home.now()));
            now.lag += now.partitions.back().lag;
        }
        return now;
    }

    const mailbox_executor home;
    bool has_run = false;

private:
    using partition = consumed_partition<Use>;

    static constexpr duration tick = std::chrono::milliseconds(50);
    static constexpr duration last_commit_timeout = std::chrono::seconds(10);
    static constexpr std::size_t most_in_a_turn = 512;  // from one partition

    void check_options() const {
        const auto refuse = [](const std::string& text) {
            raise(errc::invalid_argument, "kafka_consumer: " + text);
        };
        if (options_.topics.empty()) refuse("`topics` is empty");
        for (const std::string& topic : options_.topics) {
            check_topic_name(topic);
            if (topic == options_.dead_letter_topic) refuse("it would read its own dead letters");
        }
        if (!options_.dead_letter_topic.empty()) check_topic_name(options_.dead_letter_topic);
        require_positive(options_.max_in_flight, "kafka_consumer: max_in_flight");
        require_positive(options_.max_bytes, "kafka_consumer: max_bytes");
        detail::check_options(options_.retry);
        const std::string strategy = settings_->property("partition.assignment.strategy");
        if (strategy.find("cooperative") != std::string::npos && is_older_than(2, 10)) {
            refuse(
                "a cooperative partition.assignment.strategy needs librdkafka 2.10. In older "
                "ones, a commit during a rebalance can lose every partition");
        }
    }

    void join() {
        if (!options_.dead_letter_topic.empty()) {
            records_.dead_letters.emplace(settings_, options_.dead_letter_topic, *bell_);
        }
        member_ =
            std::make_unique<group_member<>>(settings_, options_.topics, properties(), *bell_);
    }

    void disconnect() {
        for (auto& [place, each] : partitions_) each.queue.reset();
        lookup_.reset();
        member_.reset();
        records_.dead_letters.reset();
    }

    void turn() {
        if (!member_) return;
        try {
            member_->poll();
            if (records_.dead_letters) records_.dead_letters->poll();
            if (is_leaving_) return;
            if (records_.failure) fail(std::exchange(records_.failure, nullptr));
            if (is_cancelled_) return leave_now();
            follow_group();
            if (is_closed_) return wind_down();
            take_records();
            if (home.now() >= next_commit_ && commits_under_way_ == 0) commit();
            if (is_idle()) ask_to_stop(false);
        } catch (...) {
            // A failure while winding down is not waited out.
            const bool was_closed = is_closed_;
            fail(std::current_exception());
            if (was_closed) leave_now();
        }
    }

    void fail(const std::exception_ptr& cause) {
        keep_first(failure_, cause);
        ask_to_stop(false);
    }

    // The group.

    void follow_group() {
        while (const group_change* change = member_->change()) {
            last_activity_ = home.now();
            const bool assigns = change->what == group_change::kind::assigned;
            if (!(assigns ? take_on(*change) : give_up(*change))) return;
            const auto count = std::max<std::size_t>(1, assigned_);
            share_ = {std::max<std::size_t>(1, options_.max_in_flight / count),
                      std::max<std::size_t>(1, options_.max_bytes / count)};
        }
    }

    bool take_on(const group_change& change) {
        if (is_closed_) return false;
        if (!lookup_) lookup_.emplace(member_->consumer, change.partitions, *bell_);
        const std::optional<offset_list> found = lookup_->poll();
        if (!found) return false;
        lookup_.reset();
        offset_list starts;
        for (const auto& entry : found->entries()) {
            const topic_partition place{entry.topic, entry.partition};
            const auto offset = entry.offset >= 0 ? entry.offset : logical_offset(options_.start);
            partition& added = partitions_[place];
            added.assign(member_->consumer, place, offset);
            bell_->watch(added.queue->get());
            starts.add(place, offset);
            ++assigned_;
        }
        member_->answer(starts);
        return true;
    }

    bool give_up(const group_change& change) {
        const bool is_lost = change.what == group_change::kind::lost;
        bool is_drained = true;
        for (const topic_partition& place : change.partitions) {
            if (is_lost) partitions_[place].abandon();
            is_drained = drain(place, partitions_[place]) && is_drained;
        }
        if (!is_drained) return false;
        if (!is_lost) commit();  // librdkafka rejoins only once the commit has been answered
        const std::vector<topic_partition> places = change.partitions;
        offset_list stopped;
        for (const topic_partition& place : places) stopped.add(place);
        member_->answer(stopped);
        for (const topic_partition& place : places) {
            assigned_ -= partitions_[place].queue ? 1U : 0U;
            partitions_[place].queue.reset();
        }
        return true;
    }

    /// Returns whether the partition has no more work to wait for.
    bool drain(const topic_partition& place, partition& each) {
        if (!each.drain_by) each.drain_by = deadline_after(home.now(), options_.drain_timeout);
        const auto* const oldest = each.oldest();
        if (oldest == nullptr) return true;
        if (home.now() < *each.drain_by) return false;
        report_notice(errc::timed_out, "drain_timeout has passed with " +
                                           std::to_string(each.in_flight()) + " records of " +
                                           place.title() +
                                           " unfinished, so they will be handled from offset " +
                                           std::to_string(oldest->record.offset) + " (key \"" +
                                           oldest->record.key + "\") by its next reader");
        each.abandon();
        return true;
    }

    // Records.

    void take_records() {
        const time_point now = home.now();
        for (auto& [place, each] : partitions_) {
            for (std::size_t count = 0; may_take_from(each); ++count) {
                if (count == most_in_a_turn) {
                    bell_->ring();
                    break;
                }
                const message_ptr message = each.queue->take();
                if (!message) break;
                last_activity_ = now;
                records_.submit(each, each.add(*message, now), *this);
            }
            if (each.in_flight() != 0) last_activity_ = now;
        }
    }

    [[nodiscard]] bool may_take_from(const partition& each) const noexcept {
        return each.queue && !each.drain_by && each.has_room(share_) && !is_closed_;
    }

    [[nodiscard]] bool is_idle() const {
        if (!options_.stop_when_idle || !member_->is_steady || member_->change()) return false;
        return home.now() - last_activity_ >= *options_.stop_when_idle &&
               std::all_of(partitions_.begin(), partitions_.end(), [](const auto& entry) {
                   const partition& each = entry.second;
                   return each.in_flight() == 0 && (!each.queue || each.queue->is_at_end);
               });
    }

    // Commits.

    [[nodiscard]] offset_list uncommitted() const {
        offset_list offsets;
        for (const auto& [place, each] : partitions_) {
            if (each.position() > each.committed) offsets.add(place, each.position());
        }
        return offsets;
    }

    void commit() {
        next_commit_ = deadline_after(home.now(), is_closed_ ? 4 * tick : options_.commit_every);
        const offset_list offsets = uncommitted();
        if (offsets.entries().empty()) return;
        const auto on_answer = [](rd_kafka_t*, rd_kafka_resp_err_t code,
                                  rd_kafka_topic_partition_list_t* list, void* self) {
            static_cast<consumer_core*>(self)->on_commit(code, list);
        };
        client<>& consumer = member_->consumer;
        consumer.check(
            rd_kafka_commit_queue(consumer.get(), offsets.get(), member_->queue(), on_answer, this),
            "commit");
        ++commits_under_way_;
    }

    void on_commit(rd_kafka_resp_err_t code, const rd_kafka_topic_partition_list_t* list) {
        --commits_under_way_;
        for (const auto& entry : entries_of(code == 0 ? list : nullptr)) {
            if (entry.err != 0) code = entry.err;
            if (entry.err == 0)
                partitions_[{entry.topic, entry.partition}].committed = entry.offset;
        }
        if (code == 0 || code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS) return;
        const std::exception_ptr cause =
            member_->consumer.failure(code, "commit for group \"" + options_.group + '"');
        errc_of(code) == errc::permission_denied ? fail(cause) : member_->consumer.warn(cause);
    }

    // Ending.

    void wind_down() {
        bool is_drained = true;
        for (auto& [place, each] : partitions_) is_drained = drain(place, each) && is_drained;
        if (!is_drained) return;
        if (!commit_by_) {
            commit_by_ = home.now() + last_commit_timeout;
            next_commit_ = home.now();
        }
        if (commits_under_way_ == 0 && uncommitted().entries().empty()) return leave_now();
        if (home.now() >= *commit_by_) {
            raise(errc::timed_out, "Kafka has not confirmed the last commit of group \"" +
                                       options_.group + "\", so some records may be handled again");
        }
        if (commits_under_way_ == 0 && home.now() >= next_commit_) commit();
    }

    void leave_now() {
        is_leaving_ = true;
        if (is_cancelled_ && !failure_) failure_ = stock_failure<errc::cancelled>();
        for (auto& [place, each] : partitions_) each.abandon();
        member_->leave();
    }

    const kafka_consumer_options options_;
    const std::shared_ptr<const settings<>> settings_;
    // The bell is made before there is a pointer to give it.
    const std::shared_ptr<std::weak_ptr<consumer_core>> self_ =
        std::make_shared<std::weak_ptr<consumer_core>>();
    const std::shared_ptr<doorbell<>> bell_;
    std::unique_ptr<group_member<>> member_;
    std::optional<offset_lookup<>> lookup_;
    std::map<topic_partition, partition> partitions_;
    record_runner<Use> records_;

    std::size_t assigned_ = 0;
    typename partition::share share_;
    time_point last_activity_{};
    time_point next_commit_{};
    std::size_t commits_under_way_ = 0;
    std::optional<time_point> commit_by_;

    std::atomic<bool> is_closed_ = false;
    std::atomic<bool> is_cancelled_ = false;
    bool is_leaving_ = false;
    std::exception_ptr failure_;
};

}  // namespace tidegate::detail::kafka
