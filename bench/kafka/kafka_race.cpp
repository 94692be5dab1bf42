// kafka_race WORKLOAD SUBJECT: one sample of K1 to K4, in ns, under .scripts/with_kafka.
// K1 to K3 are timed from the first record, so neither side pays for joining its group.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <tidegate/adapters/kafka.hpp>
#include <tidegate/future.hpp>

#include "kafka/plain_client.hpp"
#include "support/temporary_folder.hpp"

namespace bench::kafka {
namespace {

using namespace std::chrono_literals;
using tidegate::kafka_message;
using tidegate::kafka_record;

constexpr std::size_t keys = 10'000;
constexpr std::size_t records = 3'000'000;

std::string new_name() { return "K" + std::to_string(clock::now().time_since_epoch().count()); }

/// Each value is its key's count so far, with blanks after it up to `size`.
std::string input_of(std::size_t size) {
    std::string topic = "counts-" + std::to_string(size);
    if (!create_topic(topic, 4)) return topic;
    const producer out(topic);
    for (std::size_t n = 0; n < records; ++n) {
        std::string value = std::to_string(n / keys + 1);
        value.resize(std::max(size, value.size()), ' ');
        out.send(std::to_string(n % keys), value);
    }
    out.flush();
    return topic;
}

/// Checks the order of each key.
struct tally {
    void start() {
        if (began == clock::time_point()) began = clock::now();
    }

    /// Returns whether that was the last record.
    bool add(std::string_view key, std::string_view value) {
        check(++counts[number_in(key)] == number_in(value));
        if (++seen == records) ended = clock::now();
        return seen == records;
    }

    [[nodiscard]] double each() const {
        check(seen == records);
        return static_cast<double>((ended - began).count()) / records;
    }

    std::vector<std::size_t> counts = std::vector<std::size_t>(keys);
    std::size_t seen = 0;
    clock::time_point began;
    clock::time_point ended;
};

double ordered_consumer(bool waits) {
    const tidegate::kafka_consumer_options options{{brokers()}, new_name(), {input_of(100)}};
    tidegate::mailbox main;
    tally done;
    std::optional<tidegate::kafka_consumer> consumer;
    const auto finish = [&](const kafka_record& record) {
        done.start();
        if (done.add(record.key, record.value)) consumer->close();
    };
    const auto wait_and_finish = [&](const kafka_record& record) -> tidegate::lazy<void> {
        done.start();
        co_await tidegate::sleep_for(main.get_executor(), 10ms);
        finish(record);
    };
    waits ? consumer.emplace(main, options, wait_and_finish)
          : consumer.emplace(main, options, finish);
    main.run_until(consumer->run());
    return done.each();
}

/// It reads only the first records, as all would take two hours.
double thread_for_each_partition() {
    constexpr int share = 100;
    const std::string topic = input_of(100);
    std::atomic<clock::rep> total = 0;
    std::vector<std::jthread> threads(4);
    for (int partition = 0; std::jthread & each : threads) {
        each = std::jthread([&, own = partition++] {
            const client consumer =
                make_consumer(new_name(), topic, own, {{"queued.min.messages", "1000"}});
            tally done;
            for (int count = 0; count < share; ++count) {
                const message record = next_record(consumer);
                done.start();
                std::this_thread::sleep_for(10ms);
                done.add(key_of(record), value_of(record));
            }
            total += (clock::now() - done.began).count();
        });
    }
    threads.clear();
    return static_cast<double>(total) / 4 / (4 * share);
}

double poll_loop(const std::string& topic) {
    const client consumer = make_consumer(new_name(), topic);
    tally done;
    for (bool is_last = false; !is_last;) {
        const message record = next_record(consumer);
        done.start();
        is_last = done.add(key_of(record), value_of(record));
    }
    return done.each();
}

/// The job of examples/kafka_counts.cpp. Its output is the same as a copy of its input.
double counting_job() {
    const std::string from = input_of(0);
    const std::string name = new_name();
    create_topic(name, 4);
    const temporary_folder checkpoints;
    std::atomic<clock::time_point> began{};
    std::atomic<std::size_t> whole_keys = 0;
    std::optional<tidegate::kafka_job> job;
    const auto count = [&](auto& at, const kafka_record&) {
        if (began.load() == clock::time_point()) began = clock::now();
        at.emit(kafka_message{at.key(), std::to_string(++at.state())});
        if (at.state() == records / keys && ++whole_keys == keys) job->close();
    };
    clock::time_point ended;
    const auto note_commit = [&](const tidegate::checkpoint_report& done) {
        if (done.output_bytes != 0) ended = clock::now();
    };
    job.emplace(tidegate::kafka_job_options{{brokers()}, name}, [&](tidegate::kafka_task& task) {
        task.read(from)
            .key_by(&kafka_record::key)
            .process<std::size_t, kafka_message>("count", count)
            .write("out", task.sink(name));
    });
    tidegate::run(*job, checkpoints.path(), {.subtasks = 1, .on_checkpoint = note_commit});
    poll_loop(name);  // checks the output
    return static_cast<double>((ended - began.load()).count()) / records;
}

/// One transaction a second, as the job has one checkpoint a second.
double transactional_copy() {
    const std::string name = new_name();
    create_topic(name, 4);
    const client consumer = make_consumer(name, input_of(0), -1, {{"enable.auto.commit", "false"}});
    const producer out(name,
                       {{"transactional.id", name}, {"queue.buffering.max.messages", "1000000"}});
    const auto succeed = [](const rd_kafka_error_t* error) {
        check(error == nullptr, "a transaction failed");
    };
    succeed(rd_kafka_init_transactions(out.get(), -1));
    tally timing;
    while (timing.seen < records) {
        succeed(rd_kafka_begin_transaction(out.get()));
        for (const auto until = clock::now() + 1s; timing.seen < records;) {
            const message record = next_record(consumer);
            timing.start();
            out.send(key_of(record), value_of(record));
            if (++timing.seen % 1024 == 0 && clock::now() >= until) break;
        }
        rd_kafka_topic_partition_list_t* positions = nullptr;
        rd_kafka_assignment(consumer.get(), &positions);
        rd_kafka_position(consumer.get(), positions);
        auto* const member = rd_kafka_consumer_group_metadata(consumer.get());
        succeed(rd_kafka_send_offsets_to_transaction(out.get(), positions, member, -1));
        succeed(rd_kafka_commit_transaction(out.get(), -1));
        rd_kafka_consumer_group_metadata_destroy(member);
        rd_kafka_topic_partition_list_destroy(positions);
    }
    timing.ended = clock::now();
    poll_loop(name);  // checks the output
    return timing.each();
}

/// A member of K4's job, which shares only the broker and the folder with the other. A record with
/// a value sets its key's state. One with none is answered with the member's name and the state's
/// size.
struct member {
    member(const std::string& group, const std::string& folder, const std::string& name)
        : job({{brokers()}, group},
              [=](tidegate::kafka_task& task) {
                  const auto keep = [name](auto& at, const kafka_record& record) {
                      if (!record.value.empty()) return at.set_state(record.value);
                      at.emit(kafka_message{name, std::to_string(at.state().size())});
                  };
                  task.read(group)
                      .key_by(&kafka_record::key)
                      .process<std::string, kafka_message>("keep", keep)
                      .write("out", task.sink(group + "-out"));
              }),
          thread([this, folder] { tidegate::run(job, folder); }) {}

    tidegate::kafka_job job;
    std::jthread thread;
};

/// One partition has all the state: a million keys of 100 bytes.
double hand_over() {
    const std::string group = new_name();
    create_topic(group, 1);
    create_topic(group + "-out", 1);
    const producer in(group);
    for (int key = 0; key < 1'000'000; ++key) in.send(std::to_string(key), std::string(100, 'x'));
    const std::jthread asker([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) in.send("123456", "");
    });
    const client results = make_consumer(group + "-reader", group + "-out", 0);
    const auto next_is_from = [&](std::string_view name) {
        const message result = next_record(results);
        check(value_of(result) == "100");
        return key_of(result) == name;
    };

    const temporary_folder checkpoints;
    member first(group, checkpoints.path(), "first");
    check(next_is_from("first"));
    member second(group, checkpoints.path(), "second");
    for (const auto settled = clock::now() + 2500ms; clock::now() < settled;)
        check(next_is_from("first"));
    const clock::time_point left = clock::now();
    first.job.close();
    while (!next_is_from("second")) {
    }
    const clock::duration taken = clock::now() - left;
    second.job.close();
    return static_cast<double>(taken.count());
}

}  // namespace
}  // namespace bench::kafka

int main(int argc, char** argv) try {
    using namespace bench::kafka;
    const std::map<std::string, std::function<double()>> subjects{
        {"K1 tidegate", [] { return ordered_consumer(true); }},
        {"K1 threads", thread_for_each_partition},
        {"K2 tidegate", [] { return ordered_consumer(false); }},
        {"K2 librdkafka", [] { return poll_loop(input_of(100)); }},
        {"K3 tidegate", counting_job},
        {"K3 librdkafka", transactional_copy},
        {"K4 tidegate", hand_over}};
    bench::check(argc == 3, "usage: kafka_race WORKLOAD SUBJECT");
    std::printf("%f\n", subjects.at(std::string(argv[1]) + ' ' + argv[2])());
} catch (const std::exception& failure) {
    bench::check(false, failure.what());
}
