#include <chrono>
#include <exception>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "shuffle/scripted_service.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace shuffle_test {
namespace {

using test::code_of;
using test::code_thrown_by;
using test::take;
using enum partition_state;

const std::vector<partition_options> kept_in_5{{.keep_in = 5}};

std::exception_ptr missing(const partition_id& id) {
    return std::make_exception_ptr(partition_error(id, "no such file"));
}

TEST_CASE_METHOD(rig, "a pipelined partition is neither registered nor tracked") {
    run(0, 1, {{partition_kind::pipelined}, {partition_kind::blocking}});
    CHECK(registered == ids{first_try(0, 1)});
    CHECK(tracker.state_of(first_try(0, 0)) == std::nullopt);
    CHECK(tracker.lose_worker(1).lost == registered);
}

TEST_CASE_METHOD(rig, "a lost worker takes its local and its unfinished external partitions") {
    is_local = false;
    run(0, 1);
    start(1, 1);
    CHECK_FALSE(tracker.holds_partitions(1));
    is_local = true;
    run(2, 1);
    run(3, 2);
    CHECK(tracker.holds_partitions(1));

    CHECK(rerun_of(tracker.lose_worker(1)) == tasks{1, 2});
    main.poll();
    CHECK(released(release_cause::producer_failed) == ids{first_try(1)});
    CHECK(released(release_cause::holder_lost) == ids{first_try(2)});
    CHECK(tracker.state_of(first_try(0)) == finished);
    CHECK(tracker.status().finished == 2);

    (void)tracker.finish_job(job);
    main.poll();
    CHECK(released(release_cause::unneeded) == ids{first_try(0), first_try(3)});
}

TEST_CASE_METHOD(rig, "a partition goes with the worker that holds it, not the one that made it") {
    on_register = [](const partition_id& id, worker_id) {
        return make_ready_future(partition_descriptor{id, 9});
    };
    run(0, 1);
    CHECK(tracker.lose_worker(1).empty());
    CHECK(tracker.lose_worker(9).lost == ids{first_try(0)});
}

TEST_CASE_METHOD(rig, "a partition that ends while it registers gets its notice afterwards") {
    struct ending {
        void (*happen)(partition_tracker<>&);
        release_cause cause;
        errc code;
    };
    const ending each = GENERATE(
        ending{[](auto& t) { t.lose_partitions({first_try(0)}); }, release_cause::reported_lost,
               errc::cancelled},
        ending{[](auto& t) {
                   t.fail({job, 0, 1});
               },
               release_cause::producer_failed, errc::cancelled},
        ending{[](auto& t) { t.lose_worker(9); }, release_cause::holder_lost, errc::partition_lost},
        ending{[](auto& t) { t.cancel(); }, release_cause::unneeded, errc::cancelled});
    promise<partition_descriptor> answer;
    on_register = [&](const partition_id&, worker_id) { return answer.get_future(); };
    started_task started = tracker.start({job, 0}, 1, {{}});
    CHECK(code_thrown_by([&] { tracker.finish(started.attempt); }) == errc::protocol_error);
    each.happen(tracker);
    const future<void> drained = tracker.drain(job);
    main.poll();
    CHECK((releases.empty() && !drained.is_ready()));

    answer.set_value(partition_descriptor{first_try(0), 9});
    main.poll();
    CHECK(code_of(take(started.outputs)) == each.code);
    CHECK(released(each.cause) == ids{first_try(0)});
    CHECK((releases.size() == 1 && drained.is_ready() && !tracker.holds_partitions(9)));
}

TEST_CASE_METHOD(rig,
                 "a refused registration fails the outputs, and only the others are released") {
    on_register = [](const partition_id& id, worker_id) {
        if (id.output == 0) throw error(errc::io_error);
        return make_ready_future(partition_descriptor{id});
    };
    CHECK(code_thrown_by([&] { start(0, 1, {{}, {}}); }) == errc::io_error);
    tracker.fail({job, 0, 1});
    main.poll();
    CHECK(released(release_cause::producer_failed) == ids{first_try(0, 1)});
}

TEST_CASE("the service's loss report reruns all its producers in one round") {
    std::vector<tasks> heard;
    rig with({.on_loss = [&](const recovery& cost) { heard.push_back(rerun_of(cost)); }});
    with.is_local = false;
    with.tracker.connect(job, {{0, 1}, {2}});
    with.run(0, 1);
    with.run(1, 1);
    std::jthread([&] { with.report({first_try(0), first_try(1), first_try(8)}); }).join();
    with.main.poll();
    CHECK(heard == std::vector<tasks>{{0, 1}});

    with.run(0, 1);
    with.run(1, 1);
    with.run(2, 1, {});
    CHECK(with.registered.size() == 4);
    CHECK(with.released(release_cause::reported_lost) == ids{first_try(0), first_try(1)});
    CHECK(with.released(release_cause::unneeded) == ids{{job, 0, 2}, {job, 1, 2}});
}

TEST_CASE_METHOD(rig,
                 "with nobody to hear of a loss, a consumer's failure finds every lost input") {
    tracker.connect(job, {{0, 1, 2}, {3}});
    for (const std::uint32_t task : {0U, 1U, 2U}) run(task, task);
    report({first_try(0), first_try(2)});
    main.poll();
    REQUIRE(tracker.is_ready({job, 3}));
    const task_attempt consumer = start(3, 1, {});
    const auto inputs = result<void>::of([&] { (void)tracker.inputs({job, 3}); });
    CHECK(lost_partition_of(inputs.failure()) == first_try(0));
    CHECK(rerun_of(tracker.fail(consumer, inputs.failure())) == tasks{0, 2, 3});
}

TEST_CASE_METHOD(rig, "a partition error counts through nested causes, and only for its attempt") {
    tracker.connect(job, {{0}, {1, 2}});
    run(0, 1);
    const auto nested = result<void>::of([] {
        try {
            std::rethrow_exception(missing(first_try(0)));
        } catch (...) {
            std::throw_with_nested(std::runtime_error("the join failed"));
        }
    });
    const task_attempt slow = start(2, 3, {});
    CHECK(rerun_of(tracker.fail(start(1, 2, {}), nested.failure())) == tasks{0, 1, 2});
    run(0, 1);
    CHECK(released(release_cause::unreadable) == ids{first_try(0)});

    CHECK(tracker.fail(slow, missing(first_try(0))).empty());
    CHECK_FALSE(tracker.finish(slow));
    CHECK(tracker.state_of({job, 0, 2}) == finished);
}

TEST_CASE_METHOD(rig, "an input is released after its last consumer, and made again if needed") {
    tracker.connect(job, {{0}, {1, 2}});
    tracker.connect(job, {{1}, {3}});
    run(0, 1);
    run(1, 2);
    CHECK(releases.empty());
    run(2, 1, {});
    CHECK(released(release_cause::unneeded) == ids{first_try(0)});
    CHECK(rerun_of(tracker.lose_worker(2)) == tasks{0, 1, 2});  // 3 has never started
}

TEST_CASE_METHOD(rig,
                 "a hybrid partition can be read while it is produced, and perhaps only once") {
    const bool once = GENERATE(false, true);
    tracker.connect(job, {.producers = {0}, .consumers = {2}, .read_once = once});
    tracker.connect(job, {.producers = {0}, .consumers = {3}, .output = 1});
    start(0, 1, {{partition_kind::hybrid}, {partition_kind::blocking}});
    CHECK((tracker.is_ready({job, 2}) && !tracker.is_ready({job, 3})));
    CHECK(tracker.inputs({job, 2}) == std::vector{partition_descriptor{first_try(0), 1}});
    CHECK(code_thrown_by([&] { return tracker.inputs({job, 3}); }) == errc::protocol_error);
    CHECK(rerun_of(tracker.fail(start(2, 1, {}))) == (once ? tasks{0, 2} : tasks{2}));
}

TEST_CASE_METHOD(rig, "a release is sent until it is acknowledged, and delays no other holder's") {
    const std::size_t refusals = GENERATE(4U, 5U);
    std::size_t tries = 0;
    on_release = [&](const release_notice& notice, const std::stop_token&) {
        if (notice.holder == 1 && ++tries <= refusals) throw std::runtime_error("no route");
        return make_ready_future();
    };
    run(0, 1);
    run(1, 2);
    tracker.release({first_try(0), first_try(1), first_try(1), first_try(9)});
    main.poll();
    CHECK(tracker.status().unacknowledged == decltype(tracker_status::unacknowledged){{1, 1}});

    wait_out_retries();
    CHECK((tries == 5 && releases.size() == 6 && tracker.status().unacknowledged.empty()));
    future<void> ended = tracker.finish_job(job);
    if (refusals == 4) return std::move(ended).get();
    CHECK_THROWS_WITH(take(ended).get(), Contains(to_string(first_try(0)) + ": no route"));
}

TEST_CASE_METHOD(rig, "a release that is never answered is stopped and sent again") {
    on_release = [&](const release_notice&, const std::stop_token& stop) {
        if (releases.size() > 1) return make_ready_future();
        return sleep_for(main.get_executor(), std::chrono::hours(9), stop);
    };
    run(0, 1);
    future<void> ended = tracker.abort_job(job);
    wait_out_retries();
    CHECK((releases.size() == 2 && !code_of(take(ended))));
}

TEST_CASE("releases go in bounded batches, and a holder's death ends the wait for it") {
    rig with({.retry = {.max_attempts = 1}, .max_batch = 2, .max_calls_in_flight = 1});
    promise<> answer;
    with.on_release = [&](const release_notice& notice, const std::stop_token&) {
        return notice.cause == release_cause::holder_lost ? make_ready_future()
                                                          : answer.get_future();
    };
    with.run(0, 1, {{}, {}, {}});
    future<void> ended = with.tracker.abort_job(job);
    with.main.poll();
    CHECK(with.released(release_cause::unneeded) == ids{first_try(0, 0), first_try(0, 1)});

    with.tracker.lose_worker(1);
    answer.set_exception(error(errc::io_error));
    with.main.poll();
    CHECK(with.released(release_cause::holder_lost) == ids{first_try(0, 2)});
    CHECK_FALSE(code_of(take(ended)));
}

TEST_CASE_METHOD(rig, "a job that succeeds promotes its persistent partitions before it ends") {
    promise<> answer;
    on_promote = [&] { return answer.get_future(); };
    run(2, 1, kept_in_5);
    run(1, 2, kept_in_5);
    run(0, 1);
    future<void> ended = tracker.finish_job(job);
    main.poll();
    CHECK(released(release_cause::unneeded) == ids{first_try(0)});
    CHECK((!ended.is_ready() && !tracker.find_data_set(5)));

    answer.set_value();
    main.poll();
    std::move(ended).get();
    CHECK(tracker.find_data_set(5) == data_set{5, {{first_try(1), 2}, {first_try(2), 1}}});
    CHECK(tracker.state_of(first_try(1)) == promoted);
    CHECK(code_thrown_by([&] { tracker.add_job(job); }) == errc::already_exists);
}

TEST_CASE_METHOD(rig, "a data set that cannot be promoted whole fails its job and is released") {
    run(0, 1, kept_in_5);
    run(1, 2, kept_in_5);
    std::vector<data_set> expected{{5, {{first_try(0), 1}}}};
    errc code = errc::partition_lost;
    future<void> ended;
    SECTION("a holder was lost before") {
        tracker.lose_worker(2);
        ended = tracker.finish_job(job);
        main.poll();
        CHECK(released(release_cause::unneeded) == ids{first_try(0)});
        expected.clear();
    }
    SECTION("a holder is lost meanwhile") {
        ended = tracker.finish_job(job);
        CHECK(tracker.lose_worker(2).lost_data_sets == std::vector<data_set_id>{5});
    }
    SECTION("the service refuses") {
        on_promote = [] { return refusal(); };
        ended = tracker.finish_job(job);
        expected[0].partitions.push_back({first_try(1), 2});
        code = errc::io_error;
    }
    wait_out_retries();
    CHECK(code_of(take(ended)) == code);
    CHECK(data_set_releases == expected);
    CHECK(tracker.status().data_sets.empty());
}

TEST_CASE_METHOD(rig, "a data set that lacks a partition is released wherever else it is held") {
    tracker.adopt({5, {{first_try(0), 1}, {first_try(1), 2}}});
    tracker.adopt({6, {{first_try(2), 1}}});
    CHECK(tracker.lose_worker(99).empty());
    CHECK(tracker.report_promoted(1, {}).empty());  // sent before the promotion
    CHECK(tracker.report_promoted(1, {first_try(2), first_try(0)}).empty());

    const recovery cost = GENERATE(true, false) ? tracker.report_promoted(1, {first_try(2)})
                                                : tracker.fail({}, missing(first_try(0)));
    CHECK(cost.lost_data_sets == std::vector<data_set_id>{5});
    CHECK(tracker.report_promoted(1, {first_try(2)}).empty());
    main.poll();
    CHECK((data_set_releases.size() == 1 && !tracker.holds_partitions(2)));
    CHECK(tracker.status().data_sets == std::vector<data_set_id>{6});

    tracker.lose_worker(1);
    main.poll();
    CHECK((tracker.status().data_sets.empty() && !tracker.holds_partitions(1)));
}

TEST_CASE_METHOD(rig,
                 "releases of a data set share one call, and one that failed can be repeated") {
    CHECK(tracker.release_data_set(5).is_ready());
    tracker.adopt({5, {{first_try(0)}}});
    CHECK(code_thrown_by([&] { tracker.adopt({6, {{first_try(0)}}}); }) == errc::already_exists);
    on_release_data_set = [] { return refusal(); };
    future<void> failed = tracker.release_data_set(5);
    wait_out_retries();
    CHECK(code_of(take(failed)) == errc::io_error);
    CHECK_FALSE(tracker.find_data_set(5));

    on_release_data_set = nullptr;
    data_set_releases.clear();
    future<void> first = tracker.release_data_set(5);
    future<void> second = tracker.release_data_set(5);
    main.poll();
    CHECK((!code_of(take(first)) && !code_of(take(second))));
    CHECK((data_set_releases.size() == 1 && tracker.status().data_sets.empty()));
}

TEST_CASE("a tracker refuses misuse, overload and work after it is closed") {
    rig with({.max_partitions = 2});
    const auto code_of_start = [&](const task_id& task, std::size_t outputs) {
        return code_thrown_by(
            [&] { return with.tracker.start(task, 1, std::vector<partition_options>(outputs)); });
    };
    const task_attempt running = with.start(0, 1);
    CHECK(code_of_start({job, 0}, 1) == errc::protocol_error);
    CHECK(code_of_start({job + 1, 0}, 1) == errc::protocol_error);
    CHECK(code_of_start({job, 1}, 2) == errc::queue_full);
    std::error_code elsewhere;
    std::jthread([&] { elsewhere = code_of_start({job, 1}, 1); }).join();
    CHECK(elsewhere == errc::wrong_thread);
    with.tracker.close();
    CHECK(code_of_start({job, 1}, 1) == errc::closed);
    CHECK(with.tracker.finish(running));
    CHECK(code_thrown_by([] { const rig none({.max_batch = 0}); }) == errc::invalid_argument);
}

struct own_policy {
    struct executor_type : mailbox_executor {};
};

TEST_CASE("a tracker and its executor can be destroyed in any order, and on any thread") {
    const test::unread_failures unread;
    service_script script;
    std::optional<manual_executor> main(std::in_place);
    std::optional<partition_tracker<own_policy>> tracker;
    tracker.emplace(own_policy::executor_type{main->get_executor()}, scripted_service{&script});
    tracker->add_job(job);
    started_task started = tracker->start({job, 0}, 1, {{}});
    future<void> drained = tracker->drain(job);

    if (GENERATE(true, false)) {
        std::jthread([&] { tracker.reset(); }).join();
        main->poll();
        CHECK(script.released(release_cause::unneeded) == ids{first_try(0)});
        CHECK_FALSE(code_of(take(drained)));
    } else {
        main.reset();
        tracker.reset();
        CHECK(code_of(take(started.outputs)) == errc::executor_closed);
        CHECK(code_of(take(drained)) == errc::broken_promise);
    }
    script.report({first_try(0)});
}

}  // namespace
}  // namespace shuffle_test
