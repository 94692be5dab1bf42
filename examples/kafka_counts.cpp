// Writes, for each record of a Kafka topic, its key and that key's count so far. Start it any
// number of times with the same flags: the processes share the partitions, and any may be killed.
#include <atomic>
#include <cstdint>
#include <iostream>
#include <stdexcept>
#include <string>

#include <tidegate/adapters/kafka/job.hpp>

#include "support/kafka_flags.hpp"
#include "support/run_main.hpp"
#include "support/storage.hpp"

namespace {

/// Records with no key are spread over the partitions, so no task could count them.
bool has_key(const tidegate::kafka_record& record) {
    static std::atomic<bool> has_warned = false;
    if (record.key.is_null() && !has_warned.exchange(true)) {
        std::cerr << "kafka_counts: leaving out the records that have no key\n";
    }
    return !record.key.is_null();
}

void count_keys(tidegate::kafka_task& task, const std::string& from, const std::string& to) {
    task.read(from)
        .filter(has_key)
        .key_by(&tidegate::kafka_record::key)
        .process<std::uint64_t, tidegate::kafka_message>(
            "count by key",
            [](auto& at, const tidegate::kafka_record&) {
                at.emit(tidegate::kafka_message{.key = at.key(),
                                                .value = std::to_string(++at.state())});
            })
        .write("the counts", task.sink(to));
}

void run(int argc, const char* const* argv) {
    support::kafka_flags kafka;
    std::string from;
    std::string to;
    std::string directory;
    support::command_line flags{
        "Counts the records of each key, exactly once, on any number of processes."};
    kafka.add_to(flags);
    flags.add_text({"--from", "TOPIC", "The topic to read", true}, from);
    flags.add_text({"--to", "TOPIC", "The topic for the counts", true}, to);
    flags.add_text({"--checkpoint-dir", "DIR", "A shared directory, or s3://BUCKET/PREFIX", true},
                   directory);
    flags.parse(argc, argv);
    if (from == to) throw std::invalid_argument("--to is --from, so it would count its own counts");

    tidegate::kafka_job job{
        {.cluster = kafka.cluster, .group = kafka.group, .stop_when_idle = kafka.stop_when_idle},
        [&](tidegate::kafka_task& task) { count_keys(task, from, to); }};
    tidegate::run(job, support::file_system_for(directory), directory,
                  {.subtasks = 1, .close_on_signal = true});
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("kafka_counts", [&] { run(argc, argv); });
}
