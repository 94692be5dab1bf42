// Splits that have nothing to give.
#include <chrono>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "flow/one_thread.hpp"
#include "support/catch.hpp"

namespace {

using std::chrono::seconds;

/// Counts records, which are their own times, in windows of a second.
struct quiet_job {
    explicit quiet_job(const tidegate::source_options& options) {
        tidegate::stream<int> too_late;
        flow.read("times", splits, options)
            .event_time([](int time) { return time; }, 0, too_late)
            .key_by([](int) { return 0; })
            .window("counts", tidegate::tumbling{seconds(1)}, 0, [](int& count, int) { ++count; })
            .map([](const auto& window) { return window.value; })
            .write("counts by second", counts);
        too_late.write("late", late);
        const auto note = [this](const tidegate::checkpoint_report& done) {
            checkpoints.push_back(done);
        };
        site.start(flow, {.on_checkpoint = note});
    }

    void push(std::size_t split, const std::vector<int>& times) {
        for (const int time : times) splits[split].push(time);
    }

    void finish() {
        for (const auto& each : splits) each.end();
        CHECK(site.finish().finished);
    }

    std::vector<test::live_source<int>> splits{2};
    tidegate::memory_sink<int> counts;
    tidegate::memory_sink<int> late;
    std::vector<tidegate::checkpoint_report> checkpoints;
    test::one_thread site;
    tidegate::dataflow flow;
};

}  // namespace

TEST_CASE("a quiet split holds the results back, and not a checkpoint", "[flow]") {
    quiet_job job({});
    job.push(0, {100, 200, 1100, 2100});
    job.site.pass(seconds(5));
    CHECK(job.counts.rows().empty());
    REQUIRE(job.checkpoints.size() == 1);
    CHECK((job.checkpoints[0].channel_bytes > 0 && job.flow.status().saved.records == 4));
    job.push(1, {300});
    job.finish();
    CHECK((job.counts.rows() == std::vector{3, 1, 1} && job.late.rows().empty()));
}

TEST_CASE("an idle split follows the others, and counts again once it has records", "[flow]") {
    quiet_job job({.idle_after = seconds(3)});
    job.push(0, {100, 200, 1100});
    job.site.pass(seconds(2));
    CHECK(job.counts.rows().empty());
    job.site.pass(seconds(60));
    CHECK(job.counts.rows() == std::vector{2});

    job.push(1, {999, 1100, 1200});
    job.site.pass(seconds(1));
    job.push(0, {5000});
    job.site.pass(seconds(1));
    CHECK((job.counts.rows() == std::vector{2} && job.late.rows() == std::vector{999}));
    job.finish();
    CHECK(job.counts.rows() == std::vector{2, 3, 1});
}

TEST_CASE("a split that says it is behind does not become idle", "[flow]") {
    quiet_job job({.idle_after = seconds(3)});
    job.splits[1].shared->is_behind = true;
    job.push(0, {100, 1100});
    job.site.pass(seconds(20));
    CHECK(job.counts.rows().empty());
    job.splits[1].shared->is_behind = false;
    job.site.pass(seconds(5));
    CHECK(job.counts.rows() == std::vector{1});
    job.finish();
}

TEST_CASE("the clock closes a window when the whole stream is quiet", "[flow]") {
    quiet_job job({.idle_after = std::chrono::milliseconds(100), .time_follows_clock = true});
    job.site.pass(seconds(3));
    job.push(0, {50'000});
    job.site.pass(std::chrono::milliseconds(900));
    CHECK(job.counts.rows().empty());
    job.site.pass(seconds(2));
    CHECK(job.counts.rows() == std::vector{1});
    job.push(1, {53'500});
    job.finish();
    CHECK((job.counts.rows() == std::vector{1, 1} && job.late.rows().empty()));
}

TEST_CASE("endless splits with no event time interleave as they arrive", "[flow]") {
    const std::vector<test::live_source<int>> splits(3);
    test::one_thread site;
    tidegate::dataflow flow;
    const auto rows = test::collect(flow.read("n", splits)
                                        .key_by([](int n) { return n; })
                                        .process<int>("echo", [](auto& at, int n) {
                                            if (n < 0) throw std::runtime_error("negative");
                                            at.emit(n);
                                        }));
    site.start(flow);
    std::vector<int> pushed;
    for (const std::size_t split : {2U, 2U, 0U, 1U, 0U, 2U}) {
        splits[split].push(pushed.emplace_back(static_cast<int>(pushed.size())));
        site.pass(seconds(2));
        REQUIRE(rows.rows() == pushed);
    }
    splits[1].push(-1);
    CHECK_THROWS_WITH(site.finish(), Contains("record 2 of split 1"));
}

TEST_CASE("a split that the job is too busy to read is not idle", "[flow]") {
    struct closed_sink : tidegate::memory_sink<int> {
        void commit(std::uint64_t first_row, std::span<const int> added) const {
            if (*is_closed) throw std::runtime_error("the sink is away");
            memory_sink::commit(first_row, added);
        }
        const bool* is_closed;
    };
    bool is_closed = true;
    const closed_sink sink{{}, &is_closed};
    const test::live_source<int> source;
    test::one_thread site;
    tidegate::dataflow flow;
    flow.read("times", source, {.idle_after = seconds(2), .time_follows_clock = true})
        .event_time([](int time) { return time; }, 0, tidegate::drop_late)
        .write("rows", sink);
    site.start(flow, {.max_pending_output = 8, .on_checkpoint_failure = [](const auto&) {}});
    for (int second = 0; second < 40; ++second) {
        source.push(second * 1000);
        is_closed = second < 20;
        site.pass(seconds(1));
    }
    source.end();
    CHECK(site.finish().late == 0);
    CHECK(sink.rows().size() == 40);
}
