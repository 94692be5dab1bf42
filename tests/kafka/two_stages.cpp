// two_stages BROKERS GROUP DIR: the job that chaos_test.py kills, until SIGTERM. It numbers the
// records of each key in GROUP-in, and sends them through a repartition topic to their key's last
// digit. There it numbers them again, into GROUP-out, and counts them in windows, into
// GROUP-windows. A record's value is its time.
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

#include <tidegate/adapters/kafka.hpp>

#include "support/run_main.hpp"
#include "support/storage.hpp"

namespace {

using tidegate::kafka_message;
using tidegate::kafka_record;

void build(tidegate::kafka_task& task, const std::string& group) {
    const auto numbered =
        task.read(group + "-in")
            .event_time([](const kafka_record& record) { return std::stoll(record.value); }, 0,
                        tidegate::drop_late)
            .key_by(&kafka_record::key)
            .process<int, std::string>("of key", [](auto& at, const kafka_record&) {
                at.emit(std::to_string(++at.state()) + ' ' + at.key());
            });
    const auto last_digit = [](const std::string& text) { return text.substr(text.size() - 1); };
    const auto by_digit = task.repartition("by digit", numbered, last_digit, tidegate::drop_late);
    by_digit
        .process<int, kafka_message>(
            "of digit",
            [](auto& at, const std::string& text) {
                at.emit(kafka_message{at.key(), std::to_string(++at.state()) + ' ' + text});
            })
        .write("out", task.sink(group + "-out"));
    by_digit
        .window("windows", tidegate::tumbling{1000}, 0,
                [](int& count, const std::string&) { ++count; })
        .map([](const auto& window) {
            return kafka_message{window.key,
                                 std::to_string(window.start) + ' ' + std::to_string(window.value)};
        })
        .write("counts", task.sink(group + "-windows"));
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("two_stages", [&] {
        if (argc != 4) throw std::invalid_argument("usage: two_stages BROKERS GROUP DIR");
        const std::string group = argv[2];
        const tidegate::kafka_cluster cluster{
            argv[1], {{"session.timeout.ms", "1500"}}, std::chrono::minutes(2)};
        tidegate::kafka_job job({cluster, group},
                                [&](tidegate::kafka_task& task) { build(task, group); });
        tidegate::run(job, support::file_system_for(argv[3]), argv[3],
                      {.subtasks = 1,
                       .checkpoint_every = std::chrono::milliseconds(100),
                       .close_on_signal = true});
    });
}
