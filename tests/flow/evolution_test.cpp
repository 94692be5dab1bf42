// A changed program resumes from the checkpoints of the one before it, or is refused.
#include <algorithm>
#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/keyed_job.hpp>

#include "flow/changing_flow.hpp"
#include "flow/one_thread.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace {
namespace evolving {

using Catch::Matchers::Contains;
using changing::old_sum;
using changing::sum;
using tidegate::dataflow;
using tidegate::job_options;
using numbers = tidegate::timed_stream<int>;
using program = std::function<void(dataflow&)>;

struct counted_sum {
    void add(int value) { credit += value; }
    [[nodiscard]] int total() const { return calls * 1000 + credit; }

    int calls = 5;
    int credit = 0;
    TIDEGATE_FIELDS(calls, credit);
};

/// One checkpoint directory, and the sources and sinks of the programs that run on it.
struct site {
    /// Runs the program until it has nothing to do, and closes it. Returns its failure, if any.
    std::string deploy(const program& build, job_options options = {}) {
        dataflow flow;
        build(flow);
        try {
            on.start(flow, std::move(options));
            flow.close();
            (void)on.finish();
        } catch (const tidegate::error& failure) {
            code = failure.code();
            return failure.what();
        }
        return "";
    }

    static numbers read(dataflow& flow, const char* name, const test::live_source<int>& source) {
        return flow.read(name, source).event_time(std::identity{}, 0, tidegate::drop_late);
    }

    template <class Sum, class Key = int>
    static numbers totals(const numbers& in, const char* name = "totals") {
        return in.key_by([](int) { return Key{}; })
            .template process<Sum, int>(name, [](auto& at, int value) {
                at.state().add(value);
                at.emit(at.state().total());
            });
    }

    template <class Sum, class Key = int>
    program summing() {
        return [this](dataflow& flow) { totals<Sum, Key>(read(flow, "a", a)).write("rows", rows); };
    }

    test::one_thread on;
    test::live_source<int> a;
    test::live_source<int> b;
    tidegate::memory_sink<int> rows;
    std::error_code code;
};

job_options upgrading(const std::function<sum(old_sum)>& convert = [](old_sum old) {
    return sum{-old.debt};
}) {
    return {.upgrades = {tidegate::upgrade<old_sum>(convert)}};
}

TEST_CASE("a changed type is refused with its stage and both shapes, or upgraded", "[upgrade]") {
    site job;
    job.a.push(3);
    REQUIRE(job.deploy(job.summing<old_sum>()).empty());
    job.a.push(4);
    CHECK_THAT(
        job.deploy(job.summing<sum>()),
        Contains("the state of stage \"totals\" as {debt: int32}") && Contains("{credit: int32}"));
    CHECK(job.code == tidegate::errc::incompatible);
    CHECK_THAT((job.deploy(job.summing<old_sum, unsigned>())),
               Contains("key's type cannot change"));

    CHECK(job.deploy(job.summing<sum>(), upgrading()).empty());
    job.a.push(5);
    CHECK(job.deploy(job.summing<sum>(), upgrading()).empty());
    CHECK(job.rows.rows() == std::vector{3, 7, 12});
}

TEST_CASE("an upgrade that fails leaves the checkpoint to the old program", "[upgrade]") {
    site job;
    for (const int value : {3, 4}) {
        job.a.push(value);
        REQUIRE(job.deploy(job.summing<old_sum>()).empty());
    }
    // The checkpoint before the newest would pass, if the job fell back to it.
    const job_options failing = upgrading([](old_sum old) {
        if (old.total() == 7) throw tidegate::error(tidegate::errc::damaged, "too much");
        return sum{old.total()};
    });
    job.a.push(5);
    CHECK_THAT(job.deploy(job.summing<sum>(), failing),
               Contains("upgrade of the state of stage \"totals\" failed") && Contains("too much"));
    CHECK(job.code == tidegate::errc::incompatible);
    CHECK(job.deploy(job.summing<old_sum>()).empty());
    CHECK(job.rows.rows() == std::vector{3, 7, 12});
}

TEST_CASE("a program that is rolled back loses no field unless it is told to", "[upgrade]") {
    site job;
    job.a.push(3);
    REQUIRE(job.deploy(job.summing<sum>()).empty());
    REQUIRE(job.deploy(job.summing<counted_sum>()).empty());
    job.a.push(4);
    CHECK_THAT(job.deploy(job.summing<sum>()), Contains("roll-back") && Contains("totals.calls"));
    CHECK(job.deploy(job.summing<sum>(), {.drop = {"totals.calls"}}).empty());
    job.a.push(5);
    CHECK(job.deploy(job.summing<counted_sum>()).empty());
    CHECK(job.rows.rows() == std::vector{3, 7, 5012});
}

template <class Sum>
struct summing_logic {
    using key = int;
    using record = int;
    using state = Sum;

    static void on_record(tidegate::job_task<int, Sum>& at, int value) {
        at.state().add(value);
        at.emit(std::to_string(at.state().total()) + ' ');
    }
};

/// Gives the numbers from 1 to `last`, and stays open.
struct counting_source {
    bool read(tidegate::job_input<int, int>& input, const std::stop_token& /*stop*/) {
        while (given < last) input.add(0, ++given);
        return true;
    }
    [[nodiscard]] std::string position() const { return tidegate::encode(given); }
    void resume(std::string_view at) { given = tidegate::decode<int>(at); }

    int last;
    int given = 0;
};

TEST_CASE("a keyed_job is upgraded as a flow is, and no flow takes its checkpoint", "[upgrade]") {
    site place;
    const tidegate::memory_output output;
    const auto deploy = [&](auto logic, int last, job_options options) {
        const auto here = place.on.loop.get_executor();
        tidegate::keyed_job job(counting_source{last}, logic, output,
                                {here, here, here, place.on.files, "job"}, std::move(options));
        place.on.outcome = job.run();
        place.on.loop.poll();
        job.close();
        (void)place.on.finish();
    };
    deploy(summing_logic<old_sum>{}, 2, {});
    CHECK_THROWS_WITH(deploy(summing_logic<sum>{}, 3, {}), Contains("the job's state as {debt"));
    deploy(summing_logic<sum>{}, 3, upgrading());
    CHECK(output.contents() == "1 3 6 ");
    CHECK_THAT(place.deploy(place.summing<sum>()), Contains("is of a keyed_job"));
}

TEST_CASE("a part that is gone must be dropped, and cannot come back", "[upgrade]") {
    site job;
    const program without = [&](dataflow& flow) {
        site::read(flow, "a", job.a).write("rows", job.rows);
    };
    job.a.push(3);
    REQUIRE(job.deploy(job.summing<sum>()).empty());
    job.a.push(4);
    CHECK_THAT(job.deploy(without), Contains("stage \"totals\", which this flow lacks"));
    CHECK(job.deploy(without, {.drop = {"totals"}}).empty());
    CHECK(job.deploy(without, {.drop = {"totals"}}).empty());
    CHECK(job.deploy(without).empty());
    CHECK_THAT(job.deploy(job.summing<sum>()), Contains("an earlier deploy dropped"));
    CHECK(job.rows.rows() == std::vector{3, 4});
}

TEST_CASE("a part cannot change its kind, its role or its number of splits", "[upgrade]") {
    site job;
    const auto distinct = [&](int span, std::size_t splits) -> program {
        return [&job, span, splits](dataflow& flow) {
            flow.read("a", std::vector(splits, job.a))
                .event_time(std::identity{}, 0, tidegate::drop_late)
                .key_by(std::identity{})
                .distinct("once", span)
                .write("rows", job.rows);
        };
    };
    job.a.push(1);
    REQUIRE(job.deploy(distinct(5, 1)).empty());
    CHECK_THAT(job.deploy(distinct(6, 1)),
               Contains("'distinct for 5'") && Contains("another name"));
    CHECK_THAT(job.deploy(distinct(5, 2)), Contains("source \"a\" with 1 splits"));
    CHECK_THAT(
        job.deploy([&](dataflow& flow) { site::read(flow, "a", job.a).write("once", job.rows); }),
        Contains("this flow has sink \"once\""));
}

TEST_CASE("options that cannot do what they say are refused", "[upgrade]") {
    site job;
    const auto same = [](sum one) { return one; };
    const auto convert = [](old_sum old) { return sum{old.total()}; };
    CHECK_THAT(job.deploy(job.summing<sum>(), {.drop = {"totals"}}), Contains("still has"));
    CHECK_THAT(job.deploy(job.summing<sum>(), {.upgrades = {tidegate::upgrade<sum>(same)}}),
               Contains("on both sides"));
    CHECK_THAT(job.deploy(job.summing<sum>(),
                          {.upgrades = {tidegate::upgrade<old_sum>("total", convert)}}),
               Contains("no such part"));
    CHECK(job.code == tidegate::errc::invalid_argument);
}

TEST_CASE("a new sink must be empty, and gets its header once", "[upgrade]") {
    site job;
    const auto with = [&](const tidegate::memory_output& text) -> program {
        return [&job, text](dataflow& flow) {
            const numbers in = site::read(flow, "a", job.a);
            in.map([](int value) { return std::to_string(value); }).write("text", text, {"head "});
            site::totals<sum>(in).write("rows", job.rows);
        };
    };
    job.a.push(3);
    REQUIRE(job.deploy(job.summing<sum>()).empty());
    const tidegate::memory_output used;
    used.commit(used.prepare("other"));
    CHECK_FALSE(job.deploy(with(used)).empty());
    CHECK(job.code == tidegate::errc::already_exists);

    const tidegate::memory_output text;
    for (const int value : {4, 5}) {
        job.a.push(value);
        CHECK(job.deploy(with(text)).empty());
    }
    CHECK(text.contents() == "head 45");
    CHECK(job.rows.rows() == std::vector{3, 7, 12});
}

TEST_CASE("nothing reaches a stage from before the time that it has passed", "[upgrade]") {
    site job;
    const program merged = [&](dataflow& flow) {
        site::totals<sum>(site::read(flow, "b", job.b).merge(site::read(flow, "a", job.a)))
            .write("rows", job.rows);
    };
    for (const int value : {10, 20}) job.a.push(value);
    for (const int value : {1, 2}) job.b.push(value);

    SECTION("a new source's earlier records are late") {
        REQUIRE(job.deploy(job.summing<sum>()).empty());
        job.b.push(100);
        job.a.end();
        job.b.end();
        dataflow flow;
        merged(flow);
        CHECK(job.on.run(flow).late == 2);
        CHECK(job.rows.rows() == std::vector{10, 30, 130});
    }
    SECTION("an old source that is further back is refused") {
        REQUIRE(job.deploy([&](dataflow& flow) {
                       job.summing<sum>()(flow);
                       site::read(flow, "b", job.b).discard();
                   })
                    .empty());
        CHECK_THAT(job.deploy(merged), Contains("may be further on in event time"));
    }
    SECTION("a job that has finished takes no new part") {
        job.a.end();
        REQUIRE(job.deploy(job.summing<sum>()).empty());
        CHECK_THAT(job.deploy(merged), Contains("has seen its input end"));
        CHECK_THAT(job.deploy([&](dataflow& flow) {
            site::totals<sum>(site::totals<sum>(site::read(flow, "a", job.a)), "more")
                .write("rows", job.rows);
        }),
                   Contains("would get nothing"));
    }
}

TEST_CASE("dropping the source that held the others back lets their records through", "[upgrade]") {
    site job;
    for (const int value : {10, 20, 30}) job.a.push(value);
    job.a.end();
    REQUIRE(job.deploy([&](dataflow& flow) {
                   site::totals<sum>(
                       site::read(flow, "b", job.b).merge(site::read(flow, "a", job.a)))
                       .write("rows", job.rows);
               })
                .empty());
    REQUIRE(job.rows.rows().size() < 3);
    CHECK(job.deploy(job.summing<sum>(), {.drop = {"b"}}).empty());
    CHECK(job.rows.rows() == std::vector{10, 30, 60});
}

TEST_CASE("a flow that changes between crashes loses and repeats nothing", "[upgrade]") {
    int had_queues = 0;
    int went_back = 0;
    const auto run = [&](tidegate::seeded_scheduler& scheduler) {
        changing::flow flow(scheduler);
        seeded::lives job(
            scheduler, [&](dataflow& into) { flow.build(into, job.is_last); },
            [&] { flow.consider_going_back(); });
        job.adjust = [&](job_options& options) { flow.adjust(options); };
        (void)job.run();
        flow.check();
        went_back += flow.has_gone_back ? 1 : 0;
        had_queues += job.restarts.rescaled_queued_records ? 1 : 0;
    };
    REQUIRE_NOTHROW(tidegate::for_each_seed(test::affordable(50U, 3U), run));
    CHECK(std::min(had_queues, went_back) >= test::affordable(1, 0));  // few seeds do either
}

}  // namespace evolving
}  // namespace
