// Takes each of a consumer's records through its turn, its attempts and the dead-letter topic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <tidegate/adapters/kafka/detail/consumed_partition.hpp>
#include <tidegate/adapters/kafka/detail/dead_letter_topic.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/flow/stage_error.hpp>
#include <tidegate/future/retry.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/order/keyed_runner.hpp>

namespace tidegate::detail::kafka {

/// It gives an empty future if the handler has finished already.
using erased_handler = std::function<future<void>(const kafka_record&, const std::stop_token&)>;

/// Records with equal turns run one after another.
struct turn_key {
    const void* partition = nullptr;
    std::int64_t offset = 0;
    std::string key{};

    friend bool operator==(const turn_key&, const turn_key&) = default;
};

struct turn_policy : default_runner_policy {
    template <class Key>
    struct hash {
        std::size_t operator()(const Key& of) const noexcept {
            return std::hash<std::string>{}(of.key) + std::hash<const void*>{}(of.partition) +
                   static_cast<std::size_t>(of.offset);
        }
    };
};

/// Used only on the consumer's mailbox.
template <class Use = on_use>
class record_runner {
public:
    using partition = consumed_partition<Use>;
    using ticket = typename partition::ticket;

    record_runner(mailbox_executor home, const kafka_consumer_options& options,
                  erased_handler handler, doorbell<>& bell)
        : home_(home),
          options_(options),
          handler_(std::move(handler)),
          bell_(bell),
          // The partitions' shares are the limit.
          runner_(home, {.max_in_flight = std::numeric_limits<std::size_t>::max() / 2}) {}

    /// `owner` has this object and the partition, and is kept until the record's work has ended.
    void submit(partition& from, ticket taken, auto& owner) {
        // A record that is alone in its partition needs no turn, unless its handler waits.
        future<void> begun;
        if (from.in_flight() == 1 && !has_time_limit()) {
            begun = call(taken->record, from.token);
            if (!begun.valid()) return finish(from, taken);
        }
        turn_key turn{&from};
        if (options_.order == kafka_order::by_key) turn.key = std::string_view(taken->record.key);
        if (options_.order == kafka_order::unordered) turn.offset = taken->record.offset;
        runner_.submit(std::move(turn), [this, &from, taken, begun = std::move(begun),
                                         alive = owner.shared_from_this()]() mutable {
            return begun.valid() ? follow(from, taken, std::move(begun)) : start(from, taken);
        });
    }

    future<void> drain() { return runner_.drain(); }

    std::optional<dead_letter_topic<>> dead_letters;
    std::exception_ptr failure;  // of the first record that could be neither handled nor set aside
    kafka_consumer_status counts;

private:
    [[nodiscard]] bool has_time_limit() const noexcept {
        return options_.retry.attempt_timeout || options_.retry.deadline;
    }

    /// Most records need one attempt, and so do not pay for `retry`.
    future<void> start(partition& from, ticket taken) {
        if (taken->is_abandoned || has_time_limit())
            return spawn(home_, persist(from, taken, nullptr));
        future<void> first = call(taken->record, from.token);
        return follow(from, taken, first.valid() ? std::move(first) : make_ready_future());
    }

    future<void> call(const kafka_record& record, const std::stop_token& stop) const {
        try {
            return handler_(record, stop);
        } catch (...) {
            return make_failed_future(std::current_exception());
        }
    }

    future<void> follow(partition& from, ticket taken, future<void> first) {
        return std::move(first).handle(home_, [this, &from, taken](const result<void>& outcome) {
            if (!outcome) return spawn(home_, persist(from, taken, outcome.failure()));
            finish(from, taken);
            bell_.ring();
            return make_ready_future();
        });
    }

    void finish(partition& from, ticket taken) noexcept {
        ++counts.handled;
        from.remove(taken);
    }

    /// `first_failure` is that of the first attempt, if it has been made.
    lazy<void> persist(partition& from, ticket taken, std::exception_ptr first_failure) {
        std::size_t attempts = 0;
        const auto attempt = [&](const std::stop_token& stop) {
            if (++attempts == 1 && first_failure) return make_failed_future(first_failure);
            counts.retries += attempts > 1 ? 1 : 0;
            future<void> pending = call(taken->record, stop);
            return pending.valid() ? std::move(pending) : make_ready_future();
        };
        const auto is_worth_it = [this](const result<void>& outcome) {
            return !outcome && (!options_.should_retry || options_.should_retry(outcome.failure()));
        };
        if (!taken->is_abandoned) {
            auto tried = settled(retry(home_, options_.retry, attempt, is_worth_it, from.token));
            result<void> outcome = co_await std::move(tried);
            counts.handled += outcome ? 1U : 0U;
            if (!outcome && !taken->is_abandoned && dead_letters) {
                auto sent = settled(dead_letters->send(taken->record, describe(outcome.failure())));
                outcome = co_await std::move(sent);
                counts.dead_letters += outcome ? 1U : 0U;
            }
            if (!outcome && !taken->is_abandoned) give_up(from, taken->record, outcome.failure());
        }
        from.remove(taken);
        bell_.ring();
    }

    /// The later records of the key must not start, and no commit may pass this one.
    void give_up(partition& from, const kafka_record& record, const std::exception_ptr& cause) {
        from.abandon();
        if (std::exchange(last_cause_, describe(cause)) == describe(cause)) return;  // told already
        const std::string position =
            topic_partition{record.topic, record.partition}.title_at(record.offset);
        const std::string key = '"' + record.key + '"';
        try {
            rethrow(cause);
        } catch (...) {
            const std::exception_ptr named = std::make_exception_ptr(stage_error(
                {options_.group, key, position}, "tidegate: the consumer failed on key " + key +
                                                     ", at " + position + ": " +
                                                     std::string(without_prefix(describe(cause)))));
            failure ? report_unread(named) : void(failure = named);
        }
    }

    const mailbox_executor home_;
    const kafka_consumer_options& options_;
    const erased_handler handler_;
    doorbell<>& bell_;
    std::optional<std::string> last_cause_;
    keyed_runner<deferred<turn_key, Use>, turn_policy> runner_;
};

}  // namespace tidegate::detail::kafka
