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
#include <utility>

#include <tidegate/adapters/kafka/detail/consumed_partition.hpp>
#include <tidegate/adapters/kafka/detail/dead_letter_topic.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/flow/stage_error.hpp>
#include <tidegate/future/retry.hpp>
#include <tidegate/future/settled.hpp>
#include <tidegate/order/keyed_runner.hpp>

namespace tidegate::detail::kafka {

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

/// It belongs to the consumer's mailbox.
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

    /// `alive` keeps this object and the partition until the record's work has ended.
    void submit(partition& from, ticket taken, std::shared_ptr<void> alive) {
        turn_key turn{&from};
        if (options_.order == kafka_order::by_key) turn.key = taken->record.key;
        if (options_.order == kafka_order::unordered) turn.offset = taken->record.offset;
        runner_.submit(std::move(turn), [this, &from, taken, alive = std::move(alive)] {
            return start(from, taken);
        });
    }

    future<void> drain() { return runner_.drain(); }

    std::optional<dead_letter_topic<>> dead_letters;
    std::exception_ptr failure;  // of the first record that could be neither handled nor set aside
    kafka_consumer_status counts;

private:
    /// Most records need one attempt, and so do not pay for `retry`.
    future<void> start(partition& from, ticket taken) {
        if (taken->is_abandoned) {
            end(from, taken);
            return make_ready_future();
        }
        if (options_.retry.attempt_timeout || options_.retry.deadline) {
            return spawn(home_, persist(from, taken, nullptr));
        }
        future<void> first = call(taken->record, from.stop.get_token());
        if (first.is_ready()) {
            return after_first(from, taken, result<void>::of([&] { std::move(first).get(); }));
        }
        return std::move(first).handle(home_, [this, &from, taken](const result<void>& outcome) {
            return after_first(from, taken, outcome);
        });
    }

    future<void> call(const kafka_record& record, const std::stop_token& stop) const {
        try {
            future<void> pending = handler_(record, stop);
            (void)pending.is_ready();  // throws if the handler gave an empty future
            return pending;
        } catch (...) {
            return make_failed_future(std::current_exception());
        }
    }

    future<void> after_first(partition& from, ticket taken, const result<void>& outcome) {
        if (!outcome) return spawn(home_, persist(from, taken, outcome.failure()));
        ++counts.handled;
        end(from, taken);
        return make_ready_future();
    }

    /// `first_failure` is that of the first attempt, if it has been made.
    lazy<void> persist(partition& from, ticket taken, std::exception_ptr first_failure) {
        std::size_t attempts = 0;
        const auto attempt = [&](const std::stop_token& stop) {
            if (++attempts == 1 && first_failure) return make_failed_future(first_failure);
            counts.retries += attempts > 1 ? 1 : 0;
            return call(taken->record, stop);
        };
        const auto is_worth_it = [this](const result<void>& outcome) {
            return !outcome && (!options_.should_retry || options_.should_retry(outcome.failure()));
        };
        if (!taken->is_abandoned) {
            auto tried =
                settled(retry(home_, options_.retry, attempt, is_worth_it, from.stop.get_token()));
            result<void> outcome = co_await std::move(tried);
            counts.handled += outcome ? 1U : 0U;
            if (!outcome && !taken->is_abandoned && dead_letters) {
                auto sent = settled(dead_letters->send(taken->record, describe(outcome.failure())));
                outcome = co_await std::move(sent);
                counts.dead_letters += outcome ? 1U : 0U;
            }
            if (!outcome && !taken->is_abandoned) give_up(from, taken->record, outcome.failure());
        }
        end(from, taken);
    }

    /// The later records of the key must not start, and no commit may pass this one.
    void give_up(partition& from, const kafka_record& record, const std::exception_ptr& cause) {
        const std::string position = "offset " + std::to_string(record.offset) + " of " +
                                     topic_partition{record.topic, record.partition}.title();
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
        from.abandon();
    }

    void end(partition& from, ticket taken) {
        from.remove(taken);
        bell_.ring();
    }

    const mailbox_executor home_;
    const kafka_consumer_options& options_;
    const erased_handler handler_;
    doorbell<>& bell_;
    keyed_runner<deferred<turn_key, Use>, turn_policy> runner_;
};

}  // namespace tidegate::detail::kafka
