// A job of tasks, on a real broker. chaos_test.py kills and freezes its processes.
#include <string>
#include <vector>

#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/flow.hpp>

#include "kafka/broker.hpp"

namespace test {
namespace {

using tidegate::errc;
using tidegate::kafka_message;
using tidegate::kafka_record;
using tidegate::kafka_task;

std::int64_t time_of(const kafka_record& record) { return std::stoll(record.value); }

/// Counts the records of a key in windows of 10, where a record's value is its time.
template <class Keyed>
void count_in_windows(const Keyed& records, const tidegate::kafka_sink& sink) {
    records
        .window("windows", tidegate::tumbling{10}, 0,
                [](int& count, const kafka_record&) { ++count; })
        .map([](const auto& window) {
            return kafka_message{window.key,
                                 std::to_string(window.start) + '=' + std::to_string(window.value)};
        })
        .write("out", sink);
}

struct job_site : broker {
    using builder = std::function<void(kafka_task&)>;

    struct process {
        process(job_site& site, const builder& build)
            : job({site.cluster, site.group}, build),
              ended(job.run({site.main.get_executor(), site.pool.get_executor(),
                             site.pool.get_executor(), site.files, "job"},
                            {.subtasks = 1, .checkpoint_every = 50ms})) {}

        /// The tasks that have started.
        [[nodiscard]] std::size_t tasks() const {
            const auto all = job.status();
            return static_cast<std::size_t>(std::count_if(
                all.begin(), all.end(),
                [](const auto& task) { return task.flow.phase == tidegate::job_phase::running; }));
        }

        tidegate::kafka_job job;
        tidegate::future<void> ended;
    };

    void check_refused(const builder& build, errc code, const std::string& words) {
        process one(*this, build);
        check_fails([&] { main.run_until(std::move(one.ended)); }, code, words);
    }

    void wait_for(const lines& expected, const std::string& topic = "") {
        run_until(main, [&] { return read("%k:%s", topic).size() >= expected.size(); });
        CHECK(sorted(read("%k:%s", topic)) == expected);
    }

    void close(process& one) {
        one.job.close();
        main.run_until(std::move(one.ended));
    }

    tidegate::memory_file_system files;
    tidegate::mailbox main;
    tidegate::thread_pool pool{6};
};

/// Two topics meet in one stage.
job_site::builder both_topics(const job_site& site, const std::string& other) {
    return [&site, other](kafka_task& task) {
        const auto timed = [&](const std::string& topic) {
            return task.read(topic).event_time(&time_of, 0, tidegate::drop_late);
        };
        const auto first = timed(site.input);
        count_in_windows(first.merge(timed(other)).key_by(&kafka_record::key),
                         task.sink(site.output));
    };
}

TEST_CASE("a task moves with the state of its partition of each topic", "[broker]") {
    job_site site;
    const std::string other = site.group + "-other";
    site.create(other);
    // These keys are in the partitions 0, 1, 2 and 3.
    const auto feed = [&](const std::string& topic, const std::string& time) {
        site.feed({"21:" + time, "d:" + time, "foobar:" + time, "abc:" + time}, "", topic);
    };
    feed(site.input, "1");
    feed(other, "2");
    job_site::process first(site, both_topics(site, other));
    run_until(site.main, [&] { return site.committed() == std::vector<std::int64_t>{1, 1, 1, 1}; });
    job_site::process second(site, both_topics(site, other));
    run_until(site.main, [&] { return first.tasks() == 2 && second.tasks() == 2; });
    feed(other, "3");
    site.close(first);
    feed(site.input, "10");
    feed(other, "10");
    site.wait_for({"21:0=3", "abc:0=3", "d:0=3", "foobar:0=3"});

    site.grow(site.input, 5);
    check_fails([&] { site.main.run_until(std::move(second.ended)); }, errc::source_changed,
                "grown from 4 to 5");
    site.check_refused(both_topics(site, other), errc::incompatible, "must have the same number");
    site.grow(other, 5);
    site.check_refused(both_topics(site, other), errc::incompatible, "has 5 partitions, and had 4");
}

TEST_CASE("a process may be closed at any moment of its start", "[broker]") {
    job_site site;
    site.create(site.group + "-other");
    const job_site::builder build = both_topics(site, site.group + "-other");
    for (auto delay = 0ms; delay < 400ms; delay = 2 * delay + 3ms) {
        job_site::process one(site, build);
        site.main.run_until(tidegate::sleep_for(site.main.get_executor(), delay));
        CHECK_NOTHROW(site.close(one));
    }
}

TEST_CASE("a repartition carries watermarks, and passes over an idle task", "[broker]") {
    job_site site;
    const bool may_be_idle = GENERATE(false, true);
    job_site::process one(site, [&](kafka_task& task) {
        const auto records =
            task.read(site.input, {.idle_after = may_be_idle ? 100ms : tidegate::duration::max()})
                .event_time(&time_of, 0, tidegate::drop_late);
        tidegate::stream<kafka_record> late;
        const auto everyone = [](const kafka_record&) { return "all"; };
        count_in_windows(task.repartition("as one", records, everyone, late),
                         task.sink(site.output));
        late.map([](const kafka_record& record) {
                return kafka_message{"late", record.value};
            })
            .write("late", task.sink(site.output));
    });
    site.feed({"a:1", "a:2", "a:15"}, "-p 0");
    site.feed({"b:3", "b:25"}, "-p 1");
    if (may_be_idle) {
        site.wait_for({"all:0=3", "all:10=1"});
        site.feed({"c:4"}, "-p 2");
        site.wait_for({"all:0=3", "all:10=1", "late:4"});
    } else {
        run_until(site.main, [&] {
            return site.committed() == std::vector<std::int64_t>{3, 2, 0, 0};
        });
        site.feed({"c:4", "c:12"}, "-p 2");
        site.feed({"d:5", "d:30"}, "-p 3");
        site.wait_for({"all:0=5"});
    }
    site.close(one);
}

TEST_CASE("a job refuses what would give results for each partition", "[broker]") {
    job_site site;
    const auto timed = [&](kafka_task& task) {
        return task.read(site.input).event_time(&time_of, 0, tidegate::drop_late);
    };
    site.check_refused(
        [&](kafka_task& task) {
            count_in_windows(timed(task).key_by(&kafka_record::value), task.sink(site.output));
        },
        errc::invalid_argument, "stage \"windows\" is not keyed by the record's Kafka key");
    site.check_refused([](kafka_task&) {}, errc::invalid_argument, "reads no topic");
    site.check_refused(both_topics(site, site.input), errc::invalid_argument, "is read twice");
    site.check_refused(
        [&](kafka_task& task) {
            const auto records = timed(task);
            const auto again =
                task.repartition("again", records, &kafka_record::value, tidegate::drop_late);
            again.either(records.key_by(&kafka_record::key))
                .process<int, void>("both", [](auto&, const auto&) {});
        },
        errc::invalid_argument, "each would wait for the other");

    site.feed({":1"}, "-Z");
    site.check_refused(
        [&](kafka_task& task) {
            count_in_windows(timed(task).key_by(&kafka_record::key), task.sink(site.output));
        },
        errc::invalid_argument, "has no key");
}

}  // namespace
}  // namespace test
