// What the Kafka adapter does with no broker: its settings, its formats and its count of rows.
#include <fstream>
#include <iterator>
#include <string>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kafka/broker.hpp"

namespace test {
namespace {

using tidegate::errc;

/// A port on loopback that is ours, and where nothing listens.
struct dead_port {
    dead_port() {
        sockaddr_in place{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        socklen_t size = sizeof place;
        auto* const general = reinterpret_cast<sockaddr*>(&place);  // NOLINT(*-reinterpret-cast)
        REQUIRE(
            (bind(descriptor, general, size) == 0 && getsockname(descriptor, general, &size) == 0));
        address = "127.0.0.1:" + std::to_string(ntohs(place.sin_port));
    }
    dead_port(const dead_port&) = delete;
    dead_port& operator=(const dead_port&) = delete;
    ~dead_port() { close(descriptor); }

    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    std::string address;
};

void consume(const tidegate::kafka_cluster& cluster, const std::string& topic = "orders") {
    tidegate::mailbox main;
    tidegate::kafka_consumer consumer(
        main, {cluster, "billing", {topic}},
        [](const tidegate::kafka_record&) -> tidegate::lazy<int> { co_return 1; });
    main.run_until(consumer.run());
}

TEST_CASE("a property that would break a promise is refused by name", "[kafka]") {
    const dead_port port;
    const auto [name, value] =
        GENERATE(table<std::string, std::string>({{"enable.auto.commit", "true"},
                                                  {"topic.auto.offset.reset", "latest"},
                                                  {"isolation.level", "read_uncommitted"},
                                                  {"acks", "1"},
                                                  {"partitioner", "random"},
                                                  {"transactional.id", "x"},
                                                  {"group.id", ""},
                                                  {"no.such.thing", "1"},
                                                  {"session.timeout.ms", "soon"}}));
    const tidegate::kafka_cluster cluster{port.address, {{name, value}}};
    check_fails([&] { consume(cluster); }, errc::invalid_argument, "the property " + name);
    check_fails([&] { consume({port.address}, "^orders.*"); }, errc::invalid_argument,
                "no name for a Kafka topic");
}

TEST_CASE("a cluster that does not answer fails the start, and no secret is told", "[kafka]") {
    const dead_port port;
    tidegate::kafka_cluster cluster{port.address,
                                    {{"security.protocol", "SASL_PLAINTEXT"},
                                     {"sasl.mechanism", "PLAIN"},
                                     {"sasl.username", "me"},
                                     {"sasl.password", "refused"},
                                     {"acks", "-1"}},
                                    200ms};
    check_fails([&] { consume(cluster); }, errc::timed_out, "Connection [hidden]");
    check_fails(
        [&] {
            (void)tidegate::kafka_ends({cluster, "billing"}).source("orders");
        },
        errc::timed_out, port.address + " has not answered");
    cluster.properties["sasl.pasword"] = "hunter2";
    CHECK_THAT(failure_of([&] { consume(cluster); }).second,
               Contains("sasl.pasword") && !Contains("hunter2"));
    CHECK_THAT(failure_of([&] { consume({"me:hunter2@" + port.address}); }).second,
               Contains("credentials") && !Contains("hunter2"));
}

std::string golden(const std::string& name) {
    std::ifstream file(TIDEGATE_TEST_DIR "/kafka/golden/" + name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

TEST_CASE("the Kafka adapter's formats stay as they are", "[kafka]") {
    const kafka::marker<> marker{7, {{kafka::hash_of("out"), {42, 1000}}, {1, {2, 3}}}};
    CHECK(marker.text() == golden("marker"));
    CHECK(kafka::marker<>::parse(golden("marker")).value_or(kafka::marker<>{}).sinks ==
          marker.sinks);
    CHECK(!kafka::marker<>::parse("another tool's"));
    check_fails([] { (void)kafka::marker<>::parse("tidegate/2 7"); }, errc::newer_format,
                "later release");
    check_fails([] { (void)kafka::marker<>::parse("tidegate/1 7 1:2"); }, errc::damaged, "marker");

    CHECK(kafka::sink_note<>{42, 9, {-5, true}}.text() == golden("note"));
    CHECK(kafka::sink_note<>::parse(golden("note")).text() == golden("note"));

    const kafka::split_position<> position{
        "orders", 9, 7, 300, {5, {{5}, {8, tidegate::stream_status::idle}}}};
    CHECK(position.bytes() == golden("position"));
    CHECK(kafka::split_position<>::parse(golden("position")).senders == position.senders);

    tidegate::byte_writer record;
    kafka::repartitioned<>::put_record_start(record, 0x01020304, 60'000);
    const std::string start = std::move(record).take();
    CHECK(start + "row" == golden("record"));
    CHECK(kafka::repartitioned<>::parse(golden("record"), "t").record == "row");
    CHECK(kafka::repartitioned<>::of_progress(3, {59'999, true}) == golden("progress"));
    CHECK(kafka::repartitioned<>::parse(golden("progress"), "t").sender == 3U);
}

TEST_CASE("a marker that the checkpoint does not explain is refused", "[kafka]") {
    const std::string row = '\0' + tidegate::encode(tidegate::kafka_message{});
    const tidegate::pending_output rows_10_and_11{
        kafka::sink_note<>{42, kafka::hash_of("g")}.text(), 10, row + row};
    const auto rows_in_kafka = [&](std::uint64_t marked, bool has_fallen_back, bool is_repeatable,
                                   const char* group = "g") {
        kafka::sink_ledger<> ledger{"out", "topic"};
        tidegate::recovery_point from;
        from.damaged.resize(has_fallen_back ? 1 : 0);
        ledger.start(ledger.pending = rows_10_and_11, from, is_repeatable);
        const kafka::marker<>::entry found{42, marked};
        return ledger.rows_in_kafka(&found, tidegate::kafka_doubt::refuse, group);
    };
    CHECK((rows_in_kafka(10, false, true) == 10 && rows_in_kafka(12, false, true) == 12));
    CHECK(rows_in_kafka(20, true, true) == 20);
    check_fails([&] { rows_in_kafka(20, true, false); }, errc::incompatible,
                "older than the output");
    check_fails([&] { rows_in_kafka(20, false, true); }, errc::incompatible,
                "older than the output");
    check_fails([&] { rows_in_kafka(9, false, true); }, errc::incompatible, "Kafka has lost");
    check_fails([&] { rows_in_kafka(10, false, true, "other"); }, errc::incompatible,
                "may or may not");
}

}  // namespace
}  // namespace test
