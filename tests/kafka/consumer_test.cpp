// The ordered consumer, on a real broker.
#include <algorithm>
#include <future>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "kafka/broker.hpp"
#include "support/failures.hpp"

namespace test {
namespace {

using tidegate::errc;
using tidegate::kafka_record;

/// A consumer whose records finish at once, but for those that `holds` picks.
struct member {
    member(tidegate::mailbox& main, const broker& kafka, tidegate::kafka_consumer_options options)
        : consumer(main, filled(kafka, std::move(options)),
                   [this](const kafka_record& record, const std::stop_token& stop) {
                       return handle(record, stop);
                   }),
          ended(consumer.run()) {}

    static tidegate::kafka_consumer_options filled(const broker& kafka,
                                                   tidegate::kafka_consumer_options options) {
        options.cluster.brokers = kafka.cluster.brokers;
        options.group = kafka.group;
        if (options.topics.empty()) options.topics = {kafka.input};
        options.commit_every = 20ms;
        options.retry.initial_delay = 1ms;
        return options;
    }

    tidegate::future<void> handle(const kafka_record& record, const std::stop_token& stop) {
        started.push_back(record.key + ':' + record.value);
        if (fails(record)) throw std::runtime_error("out of stock");
        if (!holds(record)) return tidegate::make_ready_future();
        last_stop = stop;
        return held.emplace_back().get_future();
    }

    void release() {
        for (auto& each : std::exchange(held, {})) each.set_value();
    }

    std::function<bool(const kafka_record&)> holds = [](const kafka_record&) { return false; };
    std::function<bool(const kafka_record&)> fails = holds;
    lines started;
    std::vector<tidegate::promise<>> held;
    std::stop_token last_stop;
    tidegate::kafka_consumer consumer;
    tidegate::future<void> ended;
};

using offsets = std::vector<std::int64_t>;

TEST_CASE("a consumer overlaps what its order allows, and keeps that order", "[broker]") {
    using tidegate::kafka_order;
    const auto [order, at_once] =
        GENERATE(table<kafka_order, std::size_t>({{kafka_order::by_key, 1000},
                                                  {kafka_order::by_partition, 4},
                                                  {kafka_order::unordered, 3000}}));
    broker kafka;
    kafka.feed(numbered(3000, 1000));
    tidegate::mailbox main;
    member one(main, kafka, {.cluster = {}, .group = "", .topics = {}, .order = order});
    one.holds = [](const kafka_record&) { return true; };
    run_until(main, [&] { return one.consumer.status().in_flight == 3000; });
    CHECK(one.started.size() == at_once);
    CHECK(kafka.committed() <= offsets{0, 0, 0, 0});

    one.holds = [](const kafka_record&) { return false; };
    one.release();
    one.consumer.close();
    main.run_until(std::move(one.ended));
    CHECK(to_string(one.consumer.status()) == "3000 handled, 0 in flight, lag 0; closed");
    CHECK(by_key(one.started) == by_key(numbered(3000, 1000)));
    const offsets done = kafka.committed();
    CHECK(done[0] + done[1] + done[2] + done[3] == 3000);
}

TEST_CASE("a stuck key is named, and holds only its own partition", "[broker]") {
    broker kafka;
    kafka.feed({"fine:0", "stuck:1", "fine:2"}, "-p 1");
    kafka.feed(lines(100, "stuck:more"), "-p 1");
    kafka.feed(numbered(500, 7), "-p 2");
    tidegate::mailbox main;
    member one(main, kafka,
               {.cluster = {"", {{"session.timeout.ms", "1500"}, {"max.poll.interval.ms", "1500"}}},
                .group = "",
                .topics = {},
                .max_in_flight = 40});
    one.holds = [](const kafka_record& record) {
        return record.value == "1" && record.key == "stuck";
    };
    run_until(main, [&] {
        const auto now = one.consumer.status();
        return now.handled == 502 && now.partitions[1].oldest_age > 2500ms;
    });
    const tidegate::kafka_consumer_status now = one.consumer.status();
    CHECK((now.is_member && now.in_flight == 10 && now.lag == 102 && now.partitions[1].is_paused));
    CHECK_THAT(to_string(now), Contains("key \"stuck\" has held offset 1 of partition 1"));
    CHECK(kafka.committed() == offsets{0, 1, 500, 0});

    one.release();
    run_until(main, [&] { return kafka.committed() == offsets{0, 103, 500, 0}; });
    CHECK(one.started.size() == 603);
    one.consumer.cancel();
    check_fails([&] { main.run_until(std::move(one.ended)); }, errc::cancelled, "cancelled");
}

TEST_CASE("a revoked partition drains, or is handed over at the deadline", "[broker]") {
    const bool is_in_time = GENERATE(true, false);
    const char* const strategy =
        is_in_time || kafka::is_older_than(2, 10) ? "range" : "cooperative-sticky";
    const tidegate::kafka_cluster sharing{"", {{"partition.assignment.strategy", strategy}}};
    const unread_failures reported;
    broker kafka;
    for (const char* each : {"-p 0", "-p 1", "-p 2", "-p 3"})
        kafka.feed({"a:done", "a:slow", "a:after"}, each);
    tidegate::mailbox main;
    member first(
        main, kafka,
        {.cluster = sharing, .group = "", .topics = {}, .drain_timeout = is_in_time ? 60s : 0s});
    first.holds = [](const kafka_record& record) { return record.value == "slow"; };
    run_until(main,
              [&] { return first.held.size() == 4 && first.consumer.status().in_flight == 8; });

    member second(main, kafka, {.cluster = sharing, .group = "", .topics = {}});
    if (is_in_time) {
        main.run_until(tidegate::sleep_for(main.get_executor(), 1200ms));  // two heartbeats
        CHECK(!second.consumer.status().is_member);
        first.release();
    }
    const std::size_t repeated = is_in_time ? 0 : 4;
    run_until(main, [&] {
        return second.consumer.status().partitions.size() == 2 && second.started.size() >= repeated;
    });
    CHECK(sorted(second.started) ==
          (is_in_time ? lines{} : lines{"a:after", "a:after", "a:slow", "a:slow"}));
    CHECK(first.started.size() == (is_in_time ? 12 : 8));
    CHECK(reported.texts().empty() == is_in_time);

    first.holds = [](const kafka_record&) { return false; };
    first.release();
    run_until(main, [&] { return kafka.committed() == offsets{3, 3, 3, 3}; });
    first.consumer.close();
    second.consumer.close();
    main.run_until(std::move(first.ended));
    main.run_until(std::move(second.ended));
}

TEST_CASE("a record that keeps failing goes to the dead-letter topic", "[broker]") {
    broker kafka;
    kafka.feed({"a:bad", "a:flaky", "a:good"}, "-p 3 -H trace=7");
    tidegate::mailbox main;
    member one(main, kafka,
               {.cluster = {},
                .group = "",
                .topics = {},
                .dead_letter_topic = kafka.output,
                .stop_when_idle = 50ms});
    one.fails = [&](const kafka_record& record) {
        return record.value == "bad" || (record.value == "flaky" && one.started.size() == 4);
    };
    main.run_until(std::move(one.ended));
    CHECK(one.started == lines{"a:bad", "a:bad", "a:bad", "a:flaky", "a:flaky", "a:good"});
    const auto now = one.consumer.status();
    CHECK((now.handled == 2 && now.retries == 3 && now.dead_letters == 1));
    const lines letters = kafka.read("%k:%s %h");
    REQUIRE(letters.size() == 1);
    CHECK_THAT(letters[0], Contains("a:bad trace=7,tidegate.topic=" + kafka.input +
                                    ",tidegate.partition=3,tidegate.offset=0") &&
                               Contains("tidegate.cause=out of stock"));
    CHECK(kafka.committed()[3] == 3);
}

TEST_CASE("a record that cannot be set aside ends the consumer, uncommitted", "[broker]") {
    const bool has_topic = GENERATE(false, true);
    broker kafka;
    if (has_topic) kafka.create(kafka.group + "-tiny", 1, "70");
    kafka.feed({"a:good", "a:bad", "a:never"}, "-p 0");
    tidegate::mailbox main;
    member one(main, kafka,
               {.cluster = {},
                .group = "",
                .topics = {},
                .should_retry = [](const auto&) { return false; },
                .dead_letter_topic = has_topic ? kafka.group + "-tiny" : ""});
    one.fails = [](const kafka_record& record) { return record.value == "bad"; };
    CHECK_THROWS_WITH(main.run_until(std::move(one.ended)),
                      Contains("key \"a\", at offset 1 of partition 0") &&
                          Contains(has_topic ? "too large" : "out of stock"));
    CHECK(one.started == lines{"a:good", "a:bad"});
    CHECK(kafka.committed()[0] == 1);
}

TEST_CASE("a consumer skips neither deleted records nor a missing topic", "[broker]") {
    broker kafka;
    kafka.feed({"a:old"}, "-p 0");
    tidegate::mailbox main;
    member late(main, kafka,
                {.cluster = {},
                 .group = "",
                 .topics = {},
                 .start = tidegate::kafka_start::latest,
                 .stop_when_idle = 1ms});
    main.run_until(std::move(late.ended));
    CHECK((late.started.empty() && kafka.committed()[0] == 1));

    kafka.feed({"a:lost", "a:lost", "a:kept"}, "-p 0");
    kafka.delete_before(0, 3);
    member behind(main, kafka, {});
    check_fails([&] { main.run_until(std::move(behind.ended)); }, errc::source_changed,
                "from offset 1, and now begins at 3");
    CHECK(behind.started.empty());

    member mistyped(main, kafka, {.cluster = {}, .group = "", .topics = {"odrers"}});
    check_fails([&] { main.run_until(std::move(mistyped.ended)); }, errc::not_found, "odrers");

    member first(main, kafka,
                 {.cluster = {"", {{"allow.auto.create.topics", "true"}}},
                  .group = "",
                  .topics = {kafka.group + "-new"}});
    run_until(main, [&] { return first.consumer.status().partitions.size() == 4; });
    first.consumer.close();
    main.run_until(std::move(first.ended));
}

TEST_CASE("a topic that was just created is awaited for longer than a mistyped one", "[broker]") {
    broker site;
    const auto settings = std::make_shared<kafka::settings<>>(site.cluster, site.group);
    kafka::client<> asking{settings, RD_KAFKA_CONSUMER, settings->for_consumer()};
    const std::string topic = site.group + "-slow";
    auto created =
        std::async(std::launch::async, [&] { return asking.wait_for_topic(topic, {}, true); });
    check_fails([&] { asking.wait_for_topic(topic); }, errc::not_found, topic);
    CHECK(created.wait_for(500ms) == std::future_status::timeout);
    site.create(topic);
    CHECK(created.get() == 4);
}

}  // namespace
}  // namespace test
