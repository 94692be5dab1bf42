// What a flow says and keeps when its functions or its sinks fail.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/future/sleep.hpp>

#include "flow/one_thread.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

struct till {
    std::string shop;
    int number = 0;

    TIDEGATE_FIELDS(shop, number);
    auto operator<=>(const till&) const = default;
};

tidegate::stream<std::string> amounts(tidegate::dataflow& flow) {
    return test::read_all<std::string>(flow, {"5", "6", "n/a", "7"}, "sales");
}

int number_in(const std::string& text) {
    return text == "n/a" ? throw std::invalid_argument("no number") : std::stoi(text);
}

auto by_till(tidegate::dataflow& flow) {
    return amounts(flow).key_by([](const std::string&) { return till{"north\n", 7}; });
}

std::exception_ptr failure_of(tidegate::dataflow& flow) {
    return tidegate::result<tidegate::job_summary>::of([&] { return test::one_thread().run(flow); })
        .failure();
}

std::string newest_manifest(const tidegate::memory_file_system& files) {
    std::string newest;
    for (const auto& file : files.list("job")) {
        if (file.path.starts_with("job/manifest")) newest = std::max(newest, file.path);
    }
    return newest;
}

/// Notes each commit, and fails the first few after it has stored their rows.
struct noting_sink {
    void commit(std::uint64_t first_row, std::span<const int> rows) {
        starts->push_back(first_row);
        held.commit(first_row, rows);
        if (failures-- > 0) throw std::runtime_error("the connection broke");
    }
    [[nodiscard]] std::uint64_t committed_rows() const { return held.committed_rows(); }

    tidegate::memory_sink<int> held;
    std::vector<std::uint64_t>* starts;
    int failures = 0;
};

}  // namespace

TEST_CASE("a record that throws is named by its stage, key and position", "[flow]") {
    tidegate::dataflow flow;
    by_till(flow).process<int, void>(
        "totals", [](auto& at, const std::string& text) { at.state() += number_in(text); });
    try {
        std::rethrow_exception(failure_of(flow));
    } catch (const tidegate::stage_error& failure) {
        CHECK(
            std::string(failure.what()) ==
            R"(tidegate: stage "totals" failed on key {shop: "north\x0a", number: 7}, at record 3 of source "sales": no number)");
        CHECK((failure.place().stage == "totals" && !failure.code()));
        CHECK_THROWS_AS(failure.rethrow_nested(), std::invalid_argument);
    }
}

TEST_CASE("a failed timer, future or map is named too, and keeps its code", "[flow]") {
    const std::system_error full(std::make_error_code(std::errc::no_space_on_device));
    const auto check = [&](const char* text,
                           const std::function<void(tidegate::dataflow&)>& build) {
        tidegate::dataflow flow;
        build(flow);
        const std::exception_ptr failure = failure_of(flow);
        CHECK_THAT(tidegate::describe(failure), Contains(text));
        CHECK(tidegate::error_code_of(failure) == full.code());
    };
    check(R"(at the timer for time 9 of stage "s")", [&](auto& flow) {
        by_till(flow).template process<int, void>(
            "s", [](auto& at, const auto&) { at.set_timer(9); },
            [&](auto&, tidegate::event_time) { throw std::system_error(full); });
    });
    check(R"(at record 1 of source "sales")", [&](auto& flow) {
        by_till(flow).template process<int, void>(
            "s", [&](auto&, const auto&) { return tidegate::make_failed_future(full); });
    });
    check(R"(a function after source "n" failed at record 3 of split 1 of source "n")",
          [&](auto& flow) {
              test::collect(flow.read("n", tidegate::generate(
                                               9, [](std::uint64_t n) { return n; }, 2))
                                .filter([&](std::uint64_t n) {
                                    return n == 5 ? throw std::system_error(full) : true;
                                }));
          });
}

TEST_CASE("a dead letter says what failed, and leaves no trace in the state", "[flow]") {
    tidegate::dataflow flow;
    tidegate::stream<tidegate::dead_letter<std::string>> dead;
    const auto totals = test::collect(
        by_till(flow).dead_letters(dead).process<int>("totals", [](auto& at, std::string text) {
            at.emit(at.state() += 100);
            const std::string taken = std::move(text);
            at.emit(at.state() += number_in(taken));
        }));
    const auto letters = test::collect(dead, "dead");
    test::one_thread().run(flow);
    CHECK(totals.rows() == std::vector{100, 105, 205, 211, 311, 318});
    REQUIRE(letters.rows().size() == 1);
    const tidegate::dead_letter<std::string> letter = letters.rows()[0];
    CHECK(
        (letter.record == "n/a" && letter.cause == "no number" && letter.place.stage == "totals"));
    CHECK(letter.place.position == R"(record 3 of source "sales")");
}

TEST_CASE("calls that wait overlap across keys, and are told to stop when the job is cancelled",
          "[flow]") {
    const test::unread_failures unread;
    test::one_thread site;
    tidegate::dataflow flow;
    int started = 0;
    tidegate::stream<tidegate::dead_letter<std::uint64_t>> dead;
    flow.read("n", tidegate::generate(40, [](std::uint64_t n) { return n; }))
        .key_by([](std::uint64_t n) { return n % 10; })
        .dead_letters(dead)
        .process<int, void>("slow", [&](auto& at, std::uint64_t) {
            ++started;
            return tidegate::sleep_for(at.get_executor(), std::chrono::seconds(1), at.stop_token());
        });
    const auto letters = test::collect(dead);
    site.start(flow);
    CHECK(started == 10);
    site.pass(std::chrono::seconds(1));
    CHECK(started == 20);
    flow.cancel();
    site.loop.poll();
    CHECK(test::code_of(std::move(site.outcome)) == tidegate::errc::cancelled);
    CHECK((started == 20 && letters.rows().empty() && unread.texts().empty()));
}

TEST_CASE("a context that is used away from its subtask ends the job, and is no dead letter",
          "[flow]") {
    test::one_thread site;
    tidegate::dataflow flow;
    tidegate::stream<tidegate::dead_letter<std::string>> dead;
    by_till(flow)
        .dead_letters(dead)
        .process<int>("totals",
                      [&](auto& at, const std::string&) {
                          return tidegate::async(site.loop.get_executor(), [&at] { at.emit(1); });
                      })
        .discard();
    dead.discard();
    CHECK(test::code_thrown_by([&] { return site.run(flow); }) == tidegate::errc::wrong_thread);
}

TEST_CASE("a flow that is closed or cancelled before it runs reads nothing", "[flow]") {
    for (const bool cancels : {false, true}) {
        tidegate::dataflow flow;
        const auto rows = test::collect(amounts(flow));
        cancels ? flow.cancel() : flow.close();
        CHECK(tidegate::error_code_of(failure_of(flow)) ==
              (cancels ? tidegate::errc::cancelled : std::error_code()));
        CHECK(rows.rows().empty());
    }
}

TEST_CASE("a sink whose commit fails gets no row twice, and the failure is reported", "[flow]") {
    std::vector<std::uint64_t> starts;
    const noting_sink sink{{}, &starts, 1};
    tidegate::dataflow flow;
    test::read_all<int>(flow, {1, 2}).write("rows", sink);
    std::vector<std::string> reported;
    test::one_thread().run(
        flow, {.on_checkpoint_failure = [&](const tidegate::checkpoint_failure& failed) {
            reported.push_back(tidegate::describe(failed.cause));
        }});
    CHECK((sink.held.rows() == std::vector{1, 2} && starts == std::vector<std::uint64_t>{0}));
    CHECK(reported == std::vector<std::string>{"the connection broke"});
}

TEST_CASE("a job that has yet to commit its last rows cannot be removed", "[flow]") {
    test::one_thread site;
    std::vector<std::uint64_t> starts;
    noting_sink sink{{}, &starts, 1};
    const auto run = [&] {
        tidegate::dataflow flow;
        test::read_all<int>(flow, {1, 2}).write("rows", sink);
        return site.run(flow, {.retry_checkpoints_for = std::chrono::seconds(0)});
    };
    const tidegate::job_storage stored{"job", site.files};
    CHECK_THROWS_WITH(run(), Contains("the connection broke"));
    CHECK_THROWS_WITH(tidegate::remove_checkpoints(stored), Contains("run its job once more"));

    sink.failures = 0;
    CHECK(run().finished);
    tidegate::remove_checkpoints(stored);
    CHECK(site.files.list("job").empty());
}

TEST_CASE("a sink with more or fewer rows than the job has given it is refused", "[flow]") {
    test::one_thread site;
    const test::live_source<int> source;
    const tidegate::memory_sink<int> sink;
    const auto run = [&](test::one_thread& on, const tidegate::memory_sink<int>& to) {
        tidegate::dataflow flow;
        flow.read("n", source).write("rows", to);
        on.start(flow);
        flow.close();
        return test::code_thrown_by([&] { return on.finish(); });
    };
    for (const int number : {1, 2, 3}) {
        source.push(number);
        REQUIRE_FALSE(run(site, sink));
    }
    test::one_thread elsewhere;
    CHECK(run(elsewhere, sink) == tidegate::errc::already_exists);
    CHECK(run(site, {}) == tidegate::errc::incompatible);

    // After a fall-back the sink has rows that the checkpoint has not.
    tidegate::write_file(site.files, newest_manifest(site.files), "litter", {.overwrite = true});
    const test::unread_failures passed_over;
    source.push(4);
    CHECK_FALSE(run(site, sink));
    CHECK(sink.rows() == std::vector{1, 2, 3, 4});

    sink.commit(3, std::vector{4});  // late, from a job that has been fenced
    CHECK(sink.rows() == std::vector{1, 2, 3, 4});

    sink.commit(4, std::vector{9});
    CHECK(run(site, sink) == tidegate::errc::incompatible);
}
