// The private broker of .scripts/with_kafka. Records go in and out through kcat.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <tidegate/adapters/kafka.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"

namespace test {

namespace kafka = tidegate::detail::kafka;
using namespace std::chrono_literals;
using lines = std::vector<std::string>;

inline lines sorted(lines all) {
    std::sort(all.begin(), all.end());
    return all;
}

/// Runs the mailbox until the condition holds. The broker keeps real time, so this has to wait.
inline void run_until(tidegate::mailbox& main, const std::function<bool()>& holds) {
    for (const auto deadline = kafka::real_now() + 60s; !holds();) {
        if (kafka::real_now() > deadline) throw std::runtime_error("waited in vain");
        main.run_until(tidegate::sleep_for(main.get_executor(), 5ms));
    }
}

/// The code and the text of what `work` throws.
inline std::pair<std::error_code, std::string> failure_of(const std::function<void()>& work) {
    const std::exception_ptr thrown = tidegate::result<void>::of(work).failure();
    return {tidegate::error_code_of(thrown), tidegate::describe(thrown)};
}

inline void check_fails(const std::function<void()>& work, tidegate::errc code,
                        const std::string& words) {
    const auto [found, text] = failure_of(work);
    CHECK_THAT(text, Contains(words));
    CHECK(found == code);
}

/// Has names of its own for a group and two topics.
class broker {
public:
    broker() {
        create(input);
        create(output);
    }

    void create(const std::string& topic, int partitions = 4, const char* size_limit = nullptr) {
        rd_kafka_NewTopic_t* request =
            rd_kafka_NewTopic_new(topic.c_str(), partitions, 1, nullptr, 0);
        if (size_limit != nullptr)
            rd_kafka_NewTopic_set_config(request, "max.message.bytes", size_limit);
        ask([&](auto* queue) { rd_kafka_CreateTopics(admin_.get(), &request, 1, nullptr, queue); });
        rd_kafka_NewTopic_destroy(request);
        wait_for(topic, partitions);
    }

    void remove(const std::string& topic) {
        rd_kafka_DeleteTopic_t* request = rd_kafka_DeleteTopic_new(topic.c_str());
        ask([&](auto* queue) { rd_kafka_DeleteTopics(admin_.get(), &request, 1, nullptr, queue); });
        rd_kafka_DeleteTopic_destroy(request);
        wait_for(topic, 0);
    }

    void grow(const std::string& topic, int partitions) {
        auto* request = rd_kafka_NewPartitions_new(
            topic.c_str(), static_cast<std::size_t>(partitions), nullptr, 0);
        ask([&](auto* queue) {
            rd_kafka_CreatePartitions(admin_.get(), &request, 1, nullptr, queue);
        });
        rd_kafka_NewPartitions_destroy(request);
        wait_for(topic, partitions);
    }

    /// What retention does.
    void delete_before(int partition, std::int64_t offset) {
        auto* request =
            rd_kafka_DeleteRecords_new(kafka::offset_list({input, partition}, offset).get());
        ask([&](auto* queue) {
            rd_kafka_DeleteRecords(admin_.get(), &request, 1, nullptr, queue);
        });
        rd_kafka_DeleteRecords_destroy(request);
    }

    /// What an operator's reset does.
    void erase_marker() {
        kafka::offset_list offsets;
        for (int partition = 0; partition < 4; ++partition) offsets.add({input, partition}, 0);
        admin_.check(rd_kafka_commit(admin_.get(), offsets.get(), 0), "reset the offsets");
    }

    /// Of the input's four partitions, with -1 for none.
    std::vector<std::int64_t> committed() {
        kafka::offset_list offsets;
        for (int partition = 0; partition < 4; ++partition) offsets.add({input, partition});
        admin_.check(rd_kafka_committed(admin_.get(), offsets.get(), 30'000), "read the offsets");
        std::vector<std::int64_t> all;
        all.reserve(4);
        for (const auto& each : offsets.entries())
            all.push_back(std::max<std::int64_t>(each.offset, -1));
        return all;
    }

    /// Each record is "KEY:VALUE".
    void feed(const lines& records, const std::string& flags = "",
              const std::string& topic = "") const {
        const std::string command =
            kcat(topic.empty() ? input : topic) + " -P -K: -X partitioner=murmur2_random " + flags;
        std::FILE* pipe = popen(command.c_str(), "w");  // NOLINT(*-command-processor,cert-env33-c)
        for (const std::string& each : records) (void)std::fprintf(pipe, "%s\n", each.c_str());
        REQUIRE(pclose(pipe) == 0);
    }

    /// What a `read_committed` reader sees.
    [[nodiscard]] lines read(const std::string& format = "%k:%s",
                             const std::string& topic = "") const {
        const std::string command = kcat(topic.empty() ? output : topic) +
                                    " -C -e -q -Z -X fetch.wait.max.ms=10 -f '" + format + "\\n'";
        std::FILE* pipe = popen(command.c_str(), "r");  // NOLINT(*-command-processor,cert-env33-c)
        lines all(1);
        for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) {
            c == '\n' ? void(all.emplace_back()) : all.back().push_back(static_cast<char>(c));
        }
        all.pop_back();
        REQUIRE(pclose(pipe) == 0);
        return all;
    }

    const tidegate::kafka_cluster cluster{address()};
    const std::string group = "g" + std::to_string(tidegate::detail::random_bits());
    const std::string input = group + "-in";
    const std::string output = group + "-out";

private:
    static std::string address() {
        const char* const given = std::getenv("TIDEGATE_TEST_KAFKA");
        if (given == nullptr) throw std::runtime_error("run this under .scripts/with_kafka");
        return given;
    }

    [[nodiscard]] std::string kcat(const std::string& topic) const {
        return "kcat -b " + cluster.brokers + " -t " + topic;
    }

    void ask(const std::function<void(rd_kafka_queue_t*)>& send) {
        const kafka::queue_ptr queue(rd_kafka_queue_new(admin_.get()));
        send(queue.get());
        const kafka::event_ptr answer(rd_kafka_queue_poll(queue.get(), 30'000));
        REQUIRE((answer && rd_kafka_event_error(answer.get()) == 0));
    }

    void wait_for(const std::string& topic, int partitions) {
        for (int asked = 0;
             admin_.ask_about(topic, 5000).value_or(kafka::topic_answer{}).partitions !=
             partitions;) {
            if (++asked == 10'000) throw std::runtime_error("the topic has not changed");
        }
    }

    const std::shared_ptr<kafka::settings<>> settings_ =
        std::make_shared<kafka::settings<>>(cluster, group);
    kafka::client<> admin_{settings_, RD_KAFKA_CONSUMER, settings_->for_consumer()};
};

/// "k0:0", "k1:1" and so on, with the keys in turn.
inline lines numbered(int count, int keys, int first = 0) {
    lines all;
    all.reserve(static_cast<std::size_t>(count));
    for (int n = first; n < first + count; ++n) {
        all.push_back('k' + std::to_string(n % keys) + ':' + std::to_string(n));
    }
    return all;
}

/// Each key's values, in their order.
inline std::map<std::string, lines> by_key(const lines& records) {
    std::map<std::string, lines> values;
    for (const std::string& each : records) values[each.substr(0, each.find(':'))].push_back(each);
    return values;
}

}  // namespace test
