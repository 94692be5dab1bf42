#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/flow/keyed_job.hpp>

#include "checkpoint_job/simulation.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {

using model::process;
using model::world;
using tidegate::barrier_kind;
using tidegate::errc;

constexpr std::array every_kind{barrier_kind::aligned, barrier_kind::unaligned,
                                barrier_kind::aligned_with_timeout};

/// How many times more cases a build without sanitizers can afford.
constexpr unsigned effort = test::affordable(8U, 1U);

constexpr unsigned stride(unsigned with_sanitizers) { return effort > 1 ? 1 : with_sanitizers; }

/// Picks the barriers, the subtasks, the epoch mode, the size of a read, the logic and the cache.
void vary(process& run, unsigned choice) {
    run.options.barriers = every_kind[choice % 3];
    run.options.subtasks = 1 + choice % 4;
    run.options.watermarks = static_cast<tidegate::epoch_mode>(choice / 4 % 2);
    run.input.chunk = 3 + choice % 11;
    if (choice % 5 == 4) run.options.max_per_key = 1;
    run.is_plain = choice % 7 > 4;
    if (choice / 3 % 3 == 1) run.options.memory_budget = 0;
}

/// Makes a short stream take several checkpoints, with records in the channels.
void congest(process& run, barrier_kind kind) {
    run.options.barriers = kind;
    run.options.checkpoint_every = (kind == barrier_kind::aligned ? 0 : 30) * run.tick;
    run.options.alignment_timeout = (kind == barrier_kind::aligned ? 2000 : 2) * run.tick;
    run.options.max_in_flight = 1;
    run.options.channel_capacity = 4;
    run.input.chunk = 5;
}

std::string cause_of(const tidegate::result<tidegate::job_summary>& outcome) {
    return tidegate::describe(outcome.failure());
}

void check_finishes(process& run, const world& on) {
    const auto outcome = run.finish();
    REQUIRE(cause_of(outcome) == "no failure");
    REQUIRE(on.output.contents() == on.expected);
    const tidegate::job_summary& done = outcome.value();
    const auto records =
        std::ranges::count_if(on.events, [](const auto& each) { return !!each.key; });
    REQUIRE((done.finished && done.source_position == std::to_string(on.events.size()) &&
             std::cmp_equal(done.records, records) &&
             std::cmp_equal(done.results, std::ranges::count(on.expected, '\n'))));
}

void check_resumes(world& on, unsigned choice) {
    REQUIRE(on.expected.starts_with(on.output.contents()));
    process run(on, choice);
    vary(run, choice);
    run.options.checkpoint_every = tidegate::duration::max();
    check_finishes(run, on);
}

/// Runs until a checkpoint has saved channel state, and leaves the job as it is.
void overtake(process& run) {
    run.options.barriers = barrier_kind::unaligned;
    run.start();
    run.run_until(
        [&] { return !run.checkpoints.empty() && run.checkpoints.back().channel_bytes > 0; });
}

void cancel(process& run) {
    run.job->cancel();
    REQUIRE(tidegate::error_code_of(run.finish().failure()) == errc::cancelled);
}

/// Fails for good at its call number `at`.
model::probe fail_at(int at) {
    return [left = std::make_shared<int>(at)] {
        if (--*left < 0) throw std::runtime_error("a part has failed");
    };
}

}  // namespace

TEST_CASE("a job's output is that of one record at a time, whatever its shape", "[keyed_job]") {
    const test::unread_failures unread;
    for (unsigned seed = 0; seed < 12 * effort; ++seed) {
        INFO("seed " << seed);
        world on(model::make_stream(seed, seed == 0 ? 0 : test::affordable(60, 30)));
        process run(on, seed);
        vary(run, seed);
        check_finishes(run, on);
    }
    CHECK(unread.texts().empty());
}

TEST_CASE("a crash at any storage step loses and repeats nothing", "[keyed_job]") {
    const barrier_kind kind = GENERATE(from_range(every_kind));
    const test::unread_failures ignored;  // a clean-up that fails goes to the hook
    const auto events = model::make_stream(7, effort > 1 ? 30 : 10, 12'000);
    bool overtook = false;
    for (unsigned step = effort > 1 ? 0 : 4 * static_cast<unsigned>(kind);; step += stride(13)) {
        INFO("barriers " << static_cast<int>(kind) << ", step " << step);
        world on(events);
        {
            process run(on, 1);
            congest(run, kind);
            run.fails_at = step;
            const auto outcome = run.finish();
            for (const auto& each : run.checkpoints) overtook |= each.channel_bytes > 20'480;
            if (outcome) {
                REQUIRE(run.checkpoints.size() > 1);
                break;
            }
            REQUIRE_THAT(cause_of(outcome), Contains("storage has failed"));
        }
        if (effort > 1 || step % 4 == 0) {
            process again(on, step);
            vary(again, step / 8 + step % 8);
            again.fails_at = step * 7 % 50;
            (void)again.finish();
        }
        check_resumes(on, step);
    }
    CHECK(overtook == (kind != barrier_kind::aligned));
}

TEST_CASE("a storage step that fails once is reported, and the job can go on", "[keyed_job]") {
    const auto events = model::make_stream(7, effort > 1 ? 30 : 10, 12'000);
    for (unsigned step = 0; step < 35; step += stride(5)) {
        INFO("step " << step);
        const test::unread_failures unread;
        world on(events);
        {
            process run(on, 1);
            congest(run, barrier_kind::unaligned);
            run.fails_at = run.fails_until = step;
            run.options.retry_checkpoints_for = std::chrono::minutes(5);
            bool has_started = false;
            run.input.on_read = [&](std::size_t, const std::stop_token&) { has_started = true; };
            const auto outcome = run.finish();
            REQUIRE(outcome.has_value() == has_started);
            REQUIRE_THAT(outcome ? unread.texts().at(0) : cause_of(outcome),
                         Contains("storage has failed"));
        }
        check_resumes(on, step);
    }
}

TEST_CASE("more channel state than the channels hold is replayed, rescaled and saved again",
          "[keyed_job]") {
    for (unsigned seed = 0; seed < 3 * effort; ++seed) {
        INFO("seed " << seed);
        world on(model::make_stream(seed, 160));
        for (unsigned round = 0; round < 3; ++round) {
            process run(on, seed);
            vary(run, seed + round);
            run.is_plain = false;
            run.options.channel_capacity = round == 0 ? 200 : 1;
            run.input.chunk = 150;
            bool was_read = false;
            run.input.on_read = [&](std::size_t, const std::stop_token&) { was_read = true; };
            overtake(run);
            REQUIRE(was_read == (round == 0));
            cancel(run);
        }
        check_resumes(on, seed + 5);
    }
}

TEST_CASE("closing at any step commits all that was read, and nothing unfinished", "[keyed_job]") {
    const test::unread_failures unread;
    const auto events = model::make_stream(3, 50);
    for (unsigned steps = 0; steps < 260; steps += test::affordable(2U, 37U)) {
        INFO(steps << " steps");
        world on(events);
        {
            process run(on, steps);
            vary(run, steps);
            run.start();
            for (unsigned left = steps; left > 0; --left) run.step();
            run.job->close();
            run.job->close();
            const tidegate::job_summary done = run.finish().value();
            if (!done.finished) {
                const auto read = done.checkpoint == 0 ? 0 : std::stol(done.source_position);
                const std::vector part(events.begin(), events.begin() + read);
                REQUIRE(on.output.contents() == model::one_at_a_time::output_of(part, false));
            }
        }
        check_resumes(on, steps + 1);
    }
    CHECK(unread.texts().empty());
}

TEST_CASE("a job whose executors or handle go away at any step settles", "[keyed_job]") {
    const test::unread_failures ignored;
    const auto events = model::make_stream(4, 40);
    for (unsigned steps = 0; steps < 120; steps += stride(13)) {
        INFO(steps << " steps");
        world on(events);
        {
            process run(on, steps);
            vary(run, steps / 2);
            run.is_plain = false;
            run.start();
            for (unsigned left = steps; left > 0; --left) run.step();
            const std::array places{&run.home, &run.workers, &run.io, &run.trips};
            const std::size_t victim = steps % 5;
            if (victim < places.size()) {
                places[victim]->cancel();
            } else {
                run.job.reset();
            }
            run.run_until([&] { return run.outcome.is_ready(); });
            REQUIRE(test::code_of(std::move(run.outcome)) ==
                    (run.job ? errc::executor_closed : errc::cancelled));
        }
        check_resumes(on, steps);
    }
}

TEST_CASE("a record, a timer or a back end that fails ends the job with its cause", "[keyed_job]") {
    for (unsigned at = 0; at < 30; at += stride(5)) {
        INFO("call " << at);
        const test::unread_failures ignored;  // the other tasks that fail
        world on(model::make_stream(at, 50));
        {
            process run(on, at);
            vary(run, at);
            const bool in_logic = at % 2 == 0;
            if (!in_logic) run.options.memory_budget = 0;
            run.input.chunk = 1;
            (in_logic ? run.rules.on_step : run.on_trip) = fail_at(static_cast<int>(at / 2));
            const std::exception_ptr failure = run.finish().failure();
            REQUIRE(tidegate::describe(in_logic ? model::cause_in(failure) : failure) ==
                    "a part has failed");
        }
        check_resumes(on, at);
    }
}

TEST_CASE("what a source gave before it failed is committed, and not read again", "[keyed_job]") {
    world on(model::make_stream(5, 70));
    {
        process run(on, 0);
        run.input.on_read = [probe = fail_at(6)](std::size_t, const std::stop_token&) { probe(); };
        CHECK(cause_of(run.finish()) == "a part has failed");
    }
    const std::vector part(on.events.begin(), on.events.begin() + 42);
    CHECK(on.output.contents() == model::one_at_a_time::output_of(part, false));
    process run(on, 0);
    std::size_t first = SIZE_MAX;
    run.input.on_read = [&](std::size_t at, const std::stop_token&) {
        first = std::min(first, at);
    };
    check_finishes(run, on);
    CHECK(first == 42);
}

TEST_CASE("a finished job that is started again leaves what was added to its output",
          "[keyed_job]") {
    world on(model::make_stream(6, 40));
    on.expected.insert(0, "head ");
    for (unsigned round = 0; round < 3; ++round) {
        process run(on, round);
        run.options.header = "head ";
        if (round > 0) {
            run.input.on_read = [](std::size_t, const std::stop_token&) { FAIL("read"); };
        }
        check_finishes(run, on);
        CHECK(run.checkpoints.empty() == (round > 0));
        on.output.commit({.offset = on.expected.size(), .bytes = "a note"});
        on.expected += "a note";
    }
}

TEST_CASE("another job's checkpoint is refused, and a job that is taken over ends", "[keyed_job]") {
    world on(model::make_stream(8, 200));
    process first(on, 0);
    first.options.settings = {{"window", "1h"}};
    overtake(first);
    const std::string before = on.output.contents();
    for (const std::string differing : {"window", "key_groups"}) {
        process other(on, 0);
        other.options.settings = {{"window", differing == "window" ? "2h" : "1h"}};
        other.options.key_groups = differing == "window" ? 8 : 16;
        CHECK_THAT(cause_of(other.finish()), Contains(differing));
    }
    CHECK(on.output.contents() == before);

    process second(on, 0);
    second.options.settings = first.options.settings;
    check_finishes(second, on);
    CHECK(tidegate::error_code_of(first.finish().failure()) == errc::fenced);
    CHECK(on.output.contents() == on.expected);
}

TEST_CASE("a failure after the last checkpoint is not lost", "[keyed_job]") {
    for (unsigned seed = 0; seed < 12; ++seed) {
        const test::unread_failures unread;
        world on(model::make_stream(seed, 5));
        process run(on, seed);
        run.options.subtasks = 1;
        run.options.checkpoint_every = tidegate::duration::max();
        run.on_completed = fail_at(0);
        const auto outcome = run.finish();
        CHECK((outcome ? unread.texts().at(0) : cause_of(outcome)) == "a part has failed");
    }
}

TEST_CASE("a damaged checkpoint is named, and the one before it is used", "[keyed_job]") {
    world on(model::make_stream(9, 90));
    {
        process run(on, 0);
        check_finishes(run, on);
    }
    std::string newest;
    for (const auto& file : on.files.list("job")) {
        if (file.path.find("manifest") != std::string::npos) newest = std::max(newest, file.path);
    }
    tidegate::write_file(on.files, newest, "litter", {.overwrite = true});
    const test::unread_failures unread;
    check_resumes(on, 2);
    CHECK_THAT(unread.texts().at(0), Contains(newest));
}

TEST_CASE("a quiet source holds no checkpoint back, and causes no more of them", "[keyed_job]") {
    world on(model::make_stream(10, 90));
    process run(on, 0);
    run.start();
    run.run_until([&] { return run.job->status().queued[0] > 0; });
    run.held = &run.reads;
    CHECK_THROWS_WITH(run.run_until([] { return false; }), "the job hangs");
    const tidegate::job_status quiet = run.job->status();
    CHECK((quiet.reading && quiet.saved.source_position == "7" && quiet.pending_output == 0));
    run.held = nullptr;
    check_finishes(run, on);
}

TEST_CASE("a stalled subtask stops the source, and the status names it", "[keyed_job]") {
    world on(model::make_stream(11, 200));
    process run(on, 0);
    run.options.subtasks = 1;
    run.options.alignment_timeout = tidegate::duration::max();
    run.held = &run.trips;
    run.start();
    CHECK_THROWS_WITH(run.run_until([] { return false; }), "the job hangs");
    const tidegate::job_status stalled = run.job->status();
    CHECK((stalled.phase == tidegate::job_phase::running && !stalled.reading));
    CHECK((stalled.queued[0] >= 16 && stalled.queued[0] < 16 + 8 && stalled.slowest == 0U));
    CHECK((stalled.checkpoint == 1U && stalled.barriers_due == std::vector<std::size_t>{0}));
    run.held = nullptr;
    check_finishes(run, on);
}

TEST_CASE("a barrier overtakes a hot key's records, also those that wait for the key",
          "[keyed_job]") {
    std::vector<std::uint64_t> overtaken;
    for (const std::size_t limit : {1U, 40U}) {
        world on(std::vector<model::event>(40, {1, {.padding = std::string(2000, ' ')}}));
        process run(on, 0);
        congest(run, barrier_kind::unaligned);
        run.input.chunk = run.options.max_in_flight = 40;
        run.options.max_per_key = limit;
        run.options.checkpoint_every = 80 * run.tick;
        check_finishes(run, on);
        overtaken.push_back(run.checkpoints.at(0).channel_bytes);
    }
    CHECK((overtaken[0] > 20'000 && overtaken[1] > 20'000));
}

TEST_CASE("channels hold little while subtasks are slow, and more when not", "[keyed_job]") {
    const auto longest_queue = [](bool adaptive, tidegate::duration tick) {
        world on(model::make_stream(16, 900));
        process run(on, 0);
        run.tick = tick;
        run.input.chunk = 0;
        run.options.subtasks = 1;
        run.options.max_in_flight = 16;
        run.options.channel_capacity = 200;
        run.options.adaptive_channels = adaptive;
        run.start();
        std::size_t longest = 0;
        run.run_until([&] {
            const tidegate::job_status now = run.job->status();
            longest = std::max(longest, now.queued[0]);
            return longest >= 150 || now.saved.records > 250;
        });
        cancel(run);
        return longest;
    };
    CHECK(longest_queue(true, std::chrono::milliseconds(5)) < 100);
    CHECK(longest_queue(true, std::chrono::microseconds(1)) >= 150);
    CHECK(longest_queue(false, std::chrono::milliseconds(5)) >= 150);
}

TEST_CASE("a barrier with a timeout overtakes only when it is late", "[keyed_job]") {
    for (const bool late : {false, true}) {
        world on(model::make_stream(12, 120));
        process run(on, 0);
        run.options.barriers = barrier_kind::aligned_with_timeout;
        run.options.alignment_timeout = std::chrono::milliseconds(late ? 5 : 5000);
        check_finishes(run, on);
        CHECK((run.checkpoints.at(0).channel_bytes > 0) == late);
    }
}

TEST_CASE("output that piles up is committed early, with or without watermarks", "[keyed_job]") {
    auto events = model::make_stream(13, 200);
    std::erase_if(events, [](const model::event& each) { return !each.key; });
    world on(events);
    process run(on, 0);
    run.options.checkpoint_every = tidegate::duration::max();
    run.options.max_pending_output = 100;
    check_finishes(run, on);
    CHECK(run.checkpoints.size() > 4);
}

TEST_CASE("a logic may be plain functions, and needs on_timer only for timers", "[keyed_job]") {
    struct echo {
        using key = int;
        using record = model::reading;
        using state = int;

        static void on_record(tidegate::job_task<key, state>& at, const record& given) {
            at.emit(std::to_string(at.key()));
            if (given.value == 1) at.set_timer(0);
        }
    };
    for (const std::uint64_t value : {0U, 1U}) {
        const std::vector<model::event> events{{3, {}}, {1, {0, value, ""}}, {2, {}}};
        tidegate::manual_executor only;
        const auto here = only.get_executor();
        const tidegate::memory_output output;
        tidegate::keyed_job job{model::source{&events},
                                echo{},
                                model::torn_output{output},
                                {here, here, here, tidegate::memory_file_system{}, "job"}};
        auto ended = job.run();
        only.poll();
        const std::error_code code = test::code_of(std::move(ended));
        CHECK(code == (value == 0 ? std::error_code() : errc::invalid_argument));
        CHECK(output.contents() == (value == 0 ? "312" : ""));
    }
}

TEST_CASE("a job refuses misuse", "[keyed_job]") {
    world on({});
    process run(on, 0);
    run.options.subtasks = 9;
    CHECK(test::code_thrown_by([&] { run.start(); }) == errc::invalid_argument);
    run.options.subtasks = 8;
    check_finishes(run, on);
    CHECK(test::code_thrown_by([&] { return run.job->run(); }) == errc::no_state);
    const auto start = [&] { return run.job->run(); };
    CHECK(test::on_other_thread([&] { return test::code_thrown_by(start); }) == errc::wrong_thread);
}

TEST_CASE("a job can be closed from any thread", "[keyed_job]") {
    world on(model::make_stream(17, 200));
    process run(on, 0);
    overtake(run);
    test::on_other_thread([&] { run.job->close(); });
    const tidegate::job_summary done = run.finish().value();
    const std::vector part(on.events.begin(), on.events.begin() + std::stol(done.source_position));
    CHECK(!done.finished);
    CHECK(on.output.contents() == model::one_at_a_time::output_of(part, false));
}

TEST_CASE("a job on real threads can be stopped and resumed at will", "[keyed_job]") {
    const test::unread_failures unread;
    world on(model::make_stream(14, 600));
    tidegate::mailbox home;
    const tidegate::thread_pool workers{3};
    const tidegate::thread_pool io{2};
    for (std::size_t round = 0; round < 6; ++round) {
        // The source goes quiet until it is stopped, but for the last round.
        const auto wait = [round](std::size_t next, const std::stop_token& stop) {
            if (next < 120 * (round + 1)) return;
            std::mutex mutex;
            std::unique_lock lock(mutex);
            std::condition_variable_any().wait(lock, stop, [] { return false; });
        };
        std::optional<tidegate::keyed_job> job;
        const auto stop = [&](const tidegate::checkpoint_report&) {
            if (round == 5 || std::stoul(job->status().saved.source_position) < 120 * (round + 1)) {
                return;
            }
            round % 2 == 0 ? job->cancel() : job->close();
        };
        const auto backend = [&]() -> tidegate::any_state_backend {
            if (round % 3 == 0) return tidegate::memory_backend(io.get_executor());
            return test::distant_backend(io.get_executor(), io.get_executor());
        };
        job.emplace(model::source{&on.events, 40, wait}, model::logic{.trips = io.get_executor()},
                    model::torn_output{on.output},
                    tidegate::job_environment{home.get_executor(), workers.get_executor(),
                                              io.get_executor(), on.files, "job", backend},
                    tidegate::job_options{.subtasks = 1 + round * 3 % 5,
                                          .checkpoint_every = {},
                                          .barriers = every_kind[(round + 1) % 3],
                                          .alignment_timeout = std::chrono::milliseconds(1),
                                          .max_in_flight = 8,
                                          .on_checkpoint = stop});
        const auto code = test::code_thrown_by([&] { return home.run_until(job->run()); });
        CHECK((!code || (round % 2 == 0 && code == errc::cancelled)));
    }
    CHECK(on.output.contents() == on.expected);
    CHECK(unread.texts().empty());
}
