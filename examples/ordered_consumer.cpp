// Prints "KEY VALUE" for each record of a Kafka topic. Records with one key are printed in order,
// and those with different keys wait for their --latency side by side.
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <stop_token>
#include <string>
#include <system_error>
#include <utility>

#include <tidegate/adapters/kafka/consumer.hpp>
#include <tidegate/future.hpp>

#include "support/kafka_flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace std::chrono_literals;

/// The line has left the process before its record counts as done.
void print(const tidegate::kafka_record& record) {
    const std::string line = record.key + ' ' + record.value + '\n';
    if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size() ||
        std::fflush(stdout) != 0) {
        throw std::system_error(errno, std::generic_category(), "cannot write to stdout");
    }
}

void run(int argc, const char* const* argv) {
    support::kafka_flags kafka;
    std::string topic;
    std::chrono::milliseconds latency{};
    support::command_line flags{"Prints each record of a topic, in order for each key."};
    kafka.add_to(flags);
    flags.add_text({"--topic", "TOPIC", "The topic to read", true}, topic);
    flags.add_duration({"--latency", "DURATION", "How long each record takes (0)"}, latency,
                       {0ms, 24h});
    flags.parse(argc, argv);

    tidegate::mailbox main;
    const auto handle = [&](const tidegate::kafka_record& record,
                            std::stop_token stop) -> tidegate::lazy<void> {
        // This stands for a call to a service.
        if (latency > 0ms)
            co_await tidegate::sleep_for(main.get_executor(), latency, std::move(stop));
        print(record);
    };
    tidegate::kafka_consumer consumer{main,
                                      {.cluster = kafka.cluster,
                                       .group = kafka.group,
                                       .topics = {topic},
                                       .retry = {.max_attempts = 1},
                                       .stop_when_idle = kafka.stop_when_idle,
                                       .close_on_signal = true},
                                      handle};
    main.run_until(consumer.run());
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("ordered_consumer", [&] { run(argc, argv); });
}
