// The source and the sink of a flow, on a real broker.
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include <tidegate/files/memory_file_system.hpp>
#include <tidegate/flow.hpp>

#include "kafka/broker.hpp"

namespace test {
namespace {

using tidegate::errc;
using tidegate::kafka_doubt;
using tidegate::kafka_message;
using tidegate::kafka_record;

enum class crash { never, before_sending, after_sending };

/// Commits before Kafka does, so its failure comes between the checkpoint and the transaction.
struct tripwire {
    static constexpr bool idempotent = true;

    void commit(std::uint64_t /*first_row*/, std::span<const kafka_message> /*rows*/) const {
        if (is_set) throw tidegate::error(errc::protocol_error, "crashed");
    }

    bool is_set = false;
};

struct copy_job : broker {
    /// Copies the input to the output until there is no more.
    void run(crash when = crash::never, kafka_doubt if_lost = kafka_doubt::refuse) {
        const tidegate::kafka_ends kafka({reached, group, if_lost});
        tidegate::dataflow flow;
        tidegate::stream<kafka_message> rows;
        if (own_rows.empty()) {
            std::vector<tidegate::kafka_split> splits = kafka.source(input);
            if (splits.size() == 5) {
                rows = flow.read("added", std::move(splits.back())).map(change);
                splits.pop_back();
                rows = rows.merge(flow.read("in", std::move(splits)).map(change));
            } else {
                rows = flow.read("in", std::move(splits)).map(change);
            }
        } else {
            rows = flow.read("in", tidegate::range_source{own_rows});
        }
        rows.write("tripwire", tripwire{when == crash::before_sending});
        if (!target.empty()) rows.write("out", kafka.sink(target));
        const auto after = [when](const tidegate::checkpoint_report& done) {
            if (when != crash::after_sending || done.output_bytes == 0) return;
            throw tidegate::error(errc::protocol_error, "crashed");
        };
        auto ended =
            flow.run({main.get_executor(), pool.get_executor(), pool.get_executor(), files, "job"},
                     {.checkpoint_every = 50ms, .on_checkpoint = after});
        if (meanwhile) {
            run_until(main, [&] { return kafka.idle_for() > 0s; });
            meanwhile();
        }
        run_until(main, [&] {
            return ended.is_ready() || (!meanwhile && own_rows.empty() && kafka.idle_for() > 0s);
        });
        flow.close();
        main.run_until(std::move(ended));
    }

    void check_fails(errc code, const std::string& words, crash when = crash::never) {
        test::check_fails([&] { run(when); }, code, words);
    }

    std::function<kafka_message(const kafka_record&)> change = [](const kafka_record& record) {
        return kafka_message{record.key.or_null(), record.value, record.headers,
                             record.time,          "",           record.is_tombstone};
    };
    std::vector<kafka_message> own_rows;
    tidegate::kafka_cluster reached = cluster;
    std::string target = output;
    std::function<void()> meanwhile;
    tidegate::memory_file_system files;
    tidegate::mailbox main;
    tidegate::thread_pool pool{2};
};

TEST_CASE("a flow copies records whole, to the partitions that Java would choose", "[broker]") {
    copy_job job;
    job.feed(numbered(200, 50), "-H a=1 -H b");
    job.feed({"gone:"}, "-Z");
    job.feed({"empty:"});
    job.run();
    const std::string whole = "%p %k %S %s %T %h";
    CHECK(sorted(job.read(whole)) == sorted(job.read(whole, job.input)));
    CHECK(by_key(job.read()) == by_key(job.read("%k:%s", job.input)));
    const std::vector<std::int64_t> done = job.committed();
    CHECK(done[0] + done[1] + done[2] + done[3] == 202);

    // Kafka's own tests give these hashes for Java's murmur2: -973932308, -790332482, 479470107.
    job.feed({"21:x", "foobar:x", "abc:x", ":no key"}, "-p 0 -Z");
    job.change = [&](const kafka_record& record) {
        return kafka_message{.key = record.key.or_null(), .topic = job.group + "-other"};
    };
    job.run();
    const lines placed = sorted(job.read("%k %p", job.group + "-other"));
    REQUIRE(placed.size() == 4);
    CHECK((placed[0] == "21 0" && placed[1].starts_with("NULL ") && placed[2] == "abc 3" &&
           placed[3] == "foobar 2"));
}

TEST_CASE("rows come once, whichever side of the transaction a crash is on", "[broker]") {
    copy_job job;
    int fed = 0;
    for (const crash when : {crash::before_sending, crash::after_sending, crash::after_sending}) {
        job.feed(numbered(20, 5, std::exchange(fed, fed + 20)));
        job.check_fails(errc::protocol_error, "crashed", when);
        if (when == crash::before_sending) CHECK(job.read().empty());
    }
    job.run();
    CHECK(by_key(job.read()) == by_key(numbered(fed, 5)));
}

TEST_CASE("a lost marker matters only while rows are in doubt", "[broker]") {
    const kafka_doubt choice = GENERATE(kafka_doubt::skip, kafka_doubt::send_again);
    copy_job job;
    job.feed({"a:1"});
    job.run();
    job.erase_marker();
    job.feed({"a:2"});
    job.check_fails(errc::protocol_error, "crashed", crash::after_sending);
    job.erase_marker();
    job.check_fails(errc::incompatible, "1 rows may or may not have been sent");
    job.run(crash::never, choice);
    CHECK(job.read() ==
          (choice == kafka_doubt::skip ? lines{"a:1", "a:2"} : lines{"a:1", "a:2", "a:2"}));
}

TEST_CASE("a function that fails on a record names the record's offset", "[broker]") {
    copy_job job;
    job.feed({"a:1", "a:2"}, "-p 2");
    job.run();
    job.feed({"a:3", "a:4", "a:x", "a:6"}, "-p 2");
    job.change = [](const kafka_record& record) {
        if (record.value == "x") throw tidegate::error(errc::damaged, "no number");
        return kafka_message{};
    };
    job.check_fails(errc::damaged,
                    "(offset 4 of partition 2 of topic \"" + job.input + "\"): no number");
}

TEST_CASE("a group serves one job", "[broker]") {
    copy_job job;
    job.feed({"a:1"});
    job.run();
    job.files = {};
    job.check_fails(errc::incompatible, "1 rows from a job with other checkpoints");
    tidegate::kafka_consumer other(job.main, {job.cluster, job.group, {job.input}},
                                   [](const kafka_record&) {});
    check_fails([&] { job.main.run_until(other.run()); }, errc::incompatible, "belongs to a flow");
    CHECK(job.read() == lines{"a:1"});
}

TEST_CASE("credentials reach every client, and wrong ones are refused at once", "[broker]") {
    copy_job job;
    job.feed({"a:1"});
    job.reached = {std::getenv("TIDEGATE_TEST_KAFKA_SASL"),
                   {{"security.protocol", "SASL_PLAINTEXT"},
                    {"sasl.mechanism", "PLAIN"},
                    {"sasl.username", "tidegate"},
                    {"sasl.password", "for-tests"}}};
    job.run();
    CHECK(job.read() == lines{"a:1"});

    job.reached.properties["sasl.password"] = "mistyped";
    job.check_fails(errc::permission_denied, "Invalid username or password");
    tidegate::kafka_consumer other(job.main, {job.reached, "other", {job.input}},
                                   [](const kafka_record&) {});
    check_fails([&] { job.main.run_until(other.run()); }, errc::permission_denied,
                "Invalid username");
}

TEST_CASE("a sink needs no Kafka source, and a source no Kafka sink", "[broker]") {
    copy_job job;
    SECTION("a sink alone") {
        job.own_rows = {{"a", "1"}, {"a", "2"}};
        job.check_fails(errc::protocol_error, "crashed", crash::before_sending);
        job.run();
        job.run();
        CHECK(job.read() == lines{"a:1", "a:2"});
    }
    SECTION("a source alone") {
        job.target.clear();
        job.feed({"a:1", "a:2"}, "-p 2 -X transactional.id=" + job.group);
        job.run();
        // The transaction's control record has an offset too, and may be written a moment later.
        run_until(job.main, [&] {
            return job.run(), job.committed() == std::vector<std::int64_t>{0, 0, 3, 0};
        });
    }
}

TEST_CASE("a flow never skips what has changed under its checkpoint", "[broker]") {
    copy_job job;
    job.feed({"a:0", "a:1"}, "-p 0");
    job.run();
    SECTION("retention") {
        job.feed({"a:2"}, "-p 0");
        job.delete_before(0, 2);
        job.run();
        job.feed({"a:3", "a:4"}, "-p 0");
        job.delete_before(0, 4);
        job.check_fails(errc::source_changed, "from offset 3, and now begins at 4");
        CHECK(job.read() == lines{"a:0", "a:1", "a:2"});
    }
    SECTION("a recreated topic") {
        job.remove(job.input);
        job.check_fails(errc::not_found, job.input);
        job.create(job.input);
        job.check_fails(errc::source_changed, "recreated");
        job.feed({"b:0", "b:1", "b:2"}, "-p 0");
        job.check_fails(errc::source_changed, "recreated");
        CHECK(job.read() == lines{"a:0", "a:1"});
    }
    SECTION("added partitions") {
        job.meanwhile = [&] { job.grow(job.input, 5); };
        job.check_fails(errc::source_changed, "has grown from 4 to 5 partitions");
        job.meanwhile = nullptr;
        job.feed({"a:2"}, "-p 4");
        job.run();
        CHECK(job.read() == lines{"a:0", "a:1", "a:2"});
    }
}

TEST_CASE("an oversized record fails the job before a checkpoint holds it", "[broker]") {
    copy_job job;
    const std::string small = job.group + "-small";
    job.create(small, 1, "2000");
    const bool rows_name_it = GENERATE(false, true);
    const std::string named = rows_name_it ? small : "";
    if (!rows_name_it) job.target = small;
    job.feed(numbered(2000, 1));
    job.feed({"k0:" + std::string(3000, 'x')});
    std::size_t kept = std::string::npos;
    job.change = [&](const kafka_record& record) {
        return kafka_message{
            .key = record.key, .value = record.value.substr(0, kept), .topic = named};
    };
    job.check_fails(errc::invalid_argument,
                    "with the key \"k0\", and topic \"" + small + "\" takes 2000");
    kept = 9;
    job.check_fails(errc::protocol_error, "crashed", crash::before_sending);
    job.run();
    lines expected = numbered(2000, 1);
    expected.emplace_back("k0:xxxxxxxxx");
    CHECK(job.read("%k:%s", small) == expected);
}

}  // namespace
}  // namespace test
