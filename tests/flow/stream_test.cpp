// What the calls that build a flow do, and what they refuse.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/files/local_file_system.hpp>
#include <tidegate/flow/detail/engine/routing.hpp>

#include "files/local_directory.hpp"
#include "flow/one_thread.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

using namespace std::chrono_literals;
using numbers = std::vector<int>;
using test::collect;
using test::read_all;
using tidegate::errc;

struct forgetful {
    int kept = 0;
    int forgotten = 0;

    TIDEGATE_FIELDS(kept);
};

int same(int number) { return number; }

tidegate::timed_stream<int> read_times(tidegate::dataflow& flow, const numbers& times) {
    return read_all(flow, times).event_time(same, 0, tidegate::drop_late);
}

auto count_in(const tidegate::timed_stream<int>& times, int size) {
    return times.key_by([](int) { return 0; })
        .window("counts", tidegate::tumbling{size}, 0, [](int& count, int) { ++count; });
}

}  // namespace

TEST_CASE("a first flow runs on threads of its own, and only once", "[flow]") {
    const test::local_directory folder;
    for (int start = 0; start < 2; ++start) {
        tidegate::dataflow flow;
        read_all<std::string>(flow, {"to", "be", "to"})
            .key_by([](const std::string& word) { return std::string_view(word); })
            .process<int, std::string>(
                "count",
                [](auto& at, const std::string&) {
                    at.emit(at.key() + ',' + std::to_string(++at.state()) + '\n');
                })
            .write("counts", tidegate::output_file{folder.path() + "/out"}, {.header = "word,n\n"});
        const tidegate::job_summary done = tidegate::run(flow, folder.path() + "/job");
        CHECK((done.finished && done.records == 3 && done.results == 3));
        CHECK(tidegate::read_file(tidegate::local_file_system{}, folder.path() + "/out") ==
              "word,n\nto,1\nbe,1\nto,2\n");
        CHECK(test::code_thrown_by([&] { return tidegate::run(flow, folder.path()); }) ==
              errc::no_state);
    }
}

TEST_CASE("a stream that has a name is computed once for all its readers", "[flow]") {
    tidegate::dataflow flow;
    int calls = 0;
    const auto texts = read_all(flow, numbers{1, 2}).map([&calls](int number) {
        ++calls;
        return std::string(40, static_cast<char>('0' + number));
    });
    const auto taken =
        collect(texts.map([](std::string text) { return std::move(text.erase(1)); }), "a");
    const auto kept = collect(texts, "b");
    test::one_thread().run(flow);
    CHECK(calls == 2);
    CHECK(taken.rows() == std::vector<std::string>{"1", "2"});
    CHECK(kept.rows() == std::vector{std::string(40, '1'), std::string(40, '2')});
}

TEST_CASE("fused functions may pass what cannot be copied or saved", "[flow]") {
    tidegate::dataflow flow;
    const auto rows = collect(read_all(flow, numbers{1, 2, 3})
                                  .map([](int number) { return std::make_unique<int>(number); })
                                  .filter([](const auto& held) { return *held != 2; })
                                  .map([](std::unique_ptr<int> held) { return *held; })
                                  .flat_map([](int number) {
                                      return numbers{number, -number};
                                  })
                                  .flat_map([](int number) {
                                      return number == 1 ? std::nullopt : std::optional(number);
                                  }));
    test::one_thread().run(flow);
    CHECK(rows.rows() == numbers{-1, 3, -3});
}

TEST_CASE("splits with no event time take turns", "[flow]") {
    tidegate::dataflow flow;
    const auto rows =
        collect(flow.read("n", tidegate::generate(
                                   7, [](std::uint64_t n) { return static_cast<int>(n); }, 3)));
    test::one_thread().run(flow);
    CHECK(rows.rows() == numbers{0, 1, 2, 3, 4, 5, 6});
}

TEST_CASE("a record exactly as late as allowed is on time, and a stray time moves nothing",
          "[flow]") {
    using moment = std::chrono::sys_seconds;
    constexpr moment noon(12h);
    tidegate::dataflow flow;
    tidegate::stream<moment> late;
    const auto rows =
        collect(read_all<moment>(flow, {noon, noon - 30s, noon + 24h * 365, noon + 1s, noon - 30s})
                    .event_time([](moment time) { return time; }, 30s, late));
    const auto late_rows = collect(late, "late");
    CHECK(test::one_thread().run(flow).late == 1);
    CHECK(rows.rows().size() == 4);
    CHECK(late_rows.rows() == std::vector{noon - 30s});
}

TEST_CASE("records that branch off before event time keep their place, for any size of read",
          "[flow]") {
    const std::size_t capacity = GENERATE(1U, 3U, 100U);
    const std::string padding(30, ' ');
    tidegate::dataflow flow;
    const auto lines = read_all(flow, numbers{1, 2, -1, 12, -2, 3, 13, -3}).map([&](int time) {
        return std::to_string(time) + padding;
    });
    const auto time_of = [](const std::string& line) { return std::stoi(line); };
    const auto bad = lines.filter([&](const auto& line) { return time_of(line) < 0; }).map(time_of);
    tidegate::stream<std::string> late;
    const auto counts = count_in(lines.filter([&](const auto& line) { return time_of(line) > 0; })
                                     .event_time(time_of, 0, late)
                                     .map([&](std::string line) { return time_of(line.erase(2)); }),
                                 10);
    const auto rows = collect(bad.merge(late.map(time_of)).merge(counts.map([](const auto& window) {
        return 100 * window.value;
    })));
    test::one_thread().run(flow, {.channel_capacity = capacity});
    CHECK(rows.rows() == numbers{-1, 200, -2, 3, -3, 200});
}

TEST_CASE("the results of one time come in the order of their keys, to every later stage",
          "[flow]") {
    numbers keys;
    for (int key = 0; key < 600; ++key) keys.push_back((key * 7 % 600 - 300) * 1000);
    tidegate::dataflow flow;
    const auto rows = collect(read_all(flow, keys)
                                  .key_by(same)
                                  .process<int>(
                                      "wait", [](auto& at, int) { at.set_timer(5); },
                                      [](auto& at, tidegate::event_time) { at.emit(at.key()); })
                                  .key_by([](int key) { return std::to_string(key); })
                                  .process<int>("echo", [](auto& at, int key) { at.emit(key); }));
    test::one_thread().run(flow, {.channel_capacity = 16});
    std::ranges::sort(keys);
    CHECK(rows.rows() == keys);
}

TEST_CASE("an integer key is in the group that its bytes are in", "[flow]") {
    namespace detail = tidegate::detail;
    const detail::group_owners<> owners(3, 100);
    detail::routing_writer<> writer(owners, detail::key_form::signed_number, true);
    detail::batch_of_records batch({{&detail::saved_type<int>}});
    detail::batch_of_records* const only = &batch;
    writer.batches = &only;
    for (unsigned bits = 0; bits < 64; ++bits) {
        for (const std::uint64_t near : {0UL, 1UL, ~0UL}) {
            for (const auto key :
                 {std::int64_t((1UL << bits) + near), std::int64_t(near - (1UL << bits))}) {
                writer.add({}, 0, detail::word_of(key));
                REQUIRE(batch.headers.back().group ==
                        tidegate::key_group_of(tidegate::encode_key(key), 100));
                REQUIRE(detail::word_of_key(detail::key_form::signed_number,
                                            tidegate::encode(key)) == detail::word_of(key));
            }
        }
    }
}

TEST_CASE("a flow that cannot be right is refused, with the way out", "[flow]") {
    using builder = std::function<void(tidegate::dataflow&)>;
    const std::vector<std::pair<const char*, builder>> mistakes{
        {"has no source", [](auto&) {}},
        {"two parts named \"items\"",
         [](auto& flow) { collect(read_all(flow, numbers{}), "items"); }},
        {"nothing reads the results of stage \"counts\"",
         [](auto& flow) { (void)count_in(read_times(flow, {}), 5); }},
        {"the size of window \"counts\" must be from 1",
         [](auto& flow) { (void)count_in(read_times(flow, {}), 0); }},
        {"once for each source",
         [](auto& flow) { (void)read_times(flow, {}).event_time(same, 0, tidegate::drop_late); }},
        {"nothing reads the late records",
         [](auto& flow) {
             tidegate::stream<int> late;
             read_all(flow, numbers{}).event_time(same, 0, late).discard();
         }},
        {"both write to 'parts'",
         [](auto& flow) {
             const tidegate::memory_file_system files;
             const tidegate::stream<std::string> texts = read_all<std::string>(flow, {});
             texts.write("first", tidegate::rolling_files(files, "parts"));
             texts.write("second", tidegate::rolling_files(files, "parts/"));
         }},
        {"two flows",
         [](auto& flow) {
             tidegate::dataflow other;
             (void)read_all(flow, numbers{}).merge(read_all(other, numbers{}));
         }},
        {"this stream is empty", [](auto&) { tidegate::stream<int>().discard(); }},
    };
    for (const auto& mistake : mistakes) {
        tidegate::dataflow flow;
        CHECK_THROWS_WITH((mistake.second(flow), test::one_thread().run(flow)),
                          Contains(mistake.first));
    }
}

TEST_CASE("a checkpoint of a flow with other windows, parts or types is refused", "[flow]") {
    test::one_thread site;
    const auto run = [&](int size, const char* sink, auto value) {
        tidegate::dataflow flow;
        count_in(read_times(flow, {1}), size)
            .map([value](const auto&) { return value; })
            .write(sink, tidegate::memory_sink<decltype(value)>());
        site.run(flow);
    };
    run(5, "rows", 0);
    CHECK_THROWS_WITH(run(6, "rows", 0), Contains("tumbling windows of 5") && Contains("counts"));
    CHECK_THROWS_WITH(run(5, "other", 0), Contains("sink \"rows\", which this flow lacks"));
    CHECK_THROWS_WITH(run(5, "rows", 0.0), Contains("row of sink \"rows\"") && Contains("float64"));
}

TEST_CASE("check_codecs shows a member that a codec leaves out", "[flow]") {
    for (const bool checks : {false, true}) {
        tidegate::dataflow flow;
        const auto rows = collect(read_all(flow, numbers{1, 1})
                                      .key_by(same)
                                      .process<forgetful, int>("count", [](auto& at, int) {
                                          at.emit(++at.state().forgotten);
                                      }));
        test::one_thread().run(flow, {.check_codecs = checks});
        CHECK(rows.rows() == numbers{1, checks ? 1 : 2});
    }
}
