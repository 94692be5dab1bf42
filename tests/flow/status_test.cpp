// What a job tells its operator, and how it stops.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <semaphore>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "flow/one_thread.hpp"
#include "flow/watched_backend.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {
namespace operating {

using namespace std::chrono_literals;
using Catch::Matchers::Contains;
using tidegate::errc;

struct payment {
    std::string account;
    tidegate::event_time time = 0;
    int seconds = 0;  // that its call takes

    TIDEGATE_FIELDS(account, time, seconds);
};

using context = tidegate::keyed_context<std::string, int, int>;

/// Its calls wait, and stop when asked unless the account is "deaf". The account "bad" fails.
tidegate::lazy<void> enrich(context& at, payment paid) {
    ++at.state();
    at.set_timer(paid.time + 100);
    if (paid.account == "bad") throw std::runtime_error("no such account");
    if (paid.seconds != 0) {
        const std::stop_token stop = paid.account == "deaf" ? std::stop_token() : at.stop_token();
        co_await tidegate::sleep_for(at.get_executor(), std::chrono::seconds(paid.seconds), stop);
    }
    at.emit(at.state());
}

struct bank {
    bank() = default;
    bank(const bank&) = delete;
    bank& operator=(const bank&) = delete;
    ~bank() {
        if (!site.outcome.valid()) return;
        flow->cancel();
        (void)failure();
    }

    void start() {
        tidegate::stream<tidegate::dead_letter<payment>> letters;
        flow.emplace()
            .read("payments", payments)
            .event_time(&payment::time, 0, tidegate::drop_late)
            .key_by(&payment::account)
            .dead_letters(letters)
            .timeout(timeout)
            .process<int>("enrich", enrich, [](context& at, tidegate::event_time) { at.erase(); })
            .write("rows", rows);
        letters.map([](const auto& dead) { return dead.record.account + ": " + dead.cause; })
            .write("dead", dead);
        const auto here = site.loop.get_executor();
        tidegate::job_environment places{here, here, here, site.files, "job"};
        if (is_paged)
            places.make_backend = [=, this] { return test::watched_backend(here, traffic); };
        options.on_overdue = [this](const std::string& text) { overdue.push_back(text); };
        site.outcome = flow->run(places, options);
        site.loop.poll();
    }

    void give(const std::vector<payment>& some, std::chrono::milliseconds then = 3s) {
        for (const payment& each : some) payments.push(each);
        site.pass(then);
    }

    std::exception_ptr failure() {
        return tidegate::result<void>::of([&] { site.finish(); }).failure();
    }

    [[nodiscard]] std::string waiting_for() const { return flow->status().waiting_for; }

    tidegate::duration timeout = tidegate::duration::max();
    bool is_paged = false;
    tidegate::job_options options{.subtasks = 2};
    test::backend_traffic traffic;
    test::live_source<payment> payments;
    tidegate::memory_sink<int> rows;
    tidegate::memory_sink<std::string> dead;
    std::vector<std::string> overdue;
    test::one_thread site;
    std::optional<tidegate::dataflow> flow;
};

TEST_CASE("a status counts each part's records, keys and timers", "[status]") {
    bank job;
    job.is_paged = GENERATE(false, true);
    job.start();
    job.give({{"a", 10}, {"b", 20}, {"a", 30}, {"late", 5}, {"bad", 30}});
    tidegate::job_status now = job.flow->status();
    REQUIRE(now.parts.size() == 4);
    const tidegate::part_status source = now.parts[0];
    const tidegate::part_status stage = now.parts[1];
    CHECK((source.name == "payments" && source.records_in == 5 && source.records_out == 4));
    CHECK((source.late == 1 && source.watermark == 29 && !source.backlog));
    CHECK((stage.records_in == 4 && stage.records_out == 3 && stage.dead_letters == 1));
    CHECK((stage.keys == 2U && stage.timers == 3 && stage.watermark == 29 && stage.backlog == 0U));
    CHECK((now.parts[2].records_in == 3 && now.parts[2].records_out == 3));
    CHECK(source.rate == Approx(5.0 / 3));
    CHECK((now.checkpoints == 1 && now.checkpoint_age == 2s && now.uptime == 3s));
    CHECK_THAT(now.waiting_for, Contains("source \"payments\" has given nothing for 2 s"));

    job.flow->close();
    job.site.finish();
    CHECK(job.waiting_for() == "the job has stopped");
    job.options.subtasks = 3;
    job.start();
    job.give({{"c", 115}});  // which fires the first timer of "a"
    now = job.flow->status();
    CHECK((now.parts[1].keys == 3U && now.parts[1].timers == 3 && now.parts[1].records_in == 1));
    CHECK(now.parts[1].cache_misses == (job.is_paged ? 2 : 0));
    job.give({{"c", 150}});
    now = job.flow->status();
    CHECK((now.parts[1].keys == 1U && now.parts[1].timers == 2 && now.parts[1].cache_hits > 0));
}

TEST_CASE("a checkpoint's report tells what it wrote from what it shares", "[status]") {
    bank job;
    job.start();
    std::vector<payment> many(2000);
    for (std::size_t each = 0; each < many.size(); ++each) {
        many[each].account = std::string(100, 'a') + std::to_string(each);
    }
    job.give(many);
    job.give({{"b"}});
    const tidegate::checkpoint_report last = job.flow->status().last_checkpoint.value();
    CHECK(last.total_bytes > 200'000);
    CHECK((last.written_bytes > 0 && last.written_bytes < 2000));
}

TEST_CASE("a stuck job names the stage and the key, and says so when it is overdue", "[status]") {
    bank job;
    job.start();
    job.give({{"acct-1", 0, 5}, {"acct-17", 0, 9999}}, 42100ms);
    CHECK(job.waiting_for() == "stage \"enrich\" has held key \"acct-17\" for 42 s");
    CHECK(job.flow->status().parts[1].busy >= 21s);  // one subtask of two
    job.site.pass(30s);
    CHECK(job.overdue == std::vector<std::string>{"checkpoint 1 is overdue after 30 s: stage "
                                                  "\"enrich\" has held key \"acct-17\" for 30 s",
                                                  "checkpoint 1 is overdue after 60 s: stage "
                                                  "\"enrich\" has held key \"acct-17\" for 60 s"});

    SECTION("cancel asks the call to stop") {
        job.flow->cancel();
        CHECK(tidegate::error_code_of(job.failure()) == errc::cancelled);
    }
    SECTION("close does so at its timeout") {
        job.flow->close(8s);
        job.site.pass(7900ms);
        CHECK(!job.site.outcome.is_ready());
        const std::exception_ptr failure = job.failure();
        CHECK(tidegate::error_code_of(failure) == errc::timed_out);
        CHECK_THAT(tidegate::describe(failure), Contains("has held key \"acct-17\""));
    }
}

TEST_CASE("a job whose call will not stop says what its end waits for", "[status]") {
    bank job;
    job.start();
    job.give({{"deaf", 0, 35}}, 100ms);
    job.flow->cancel();
    job.site.pass(34s);
    REQUIRE(job.overdue.size() == 1);
    CHECK_THAT(job.overdue[0], Contains("the end of the job") && Contains("key \"deaf\""));
    CHECK_THAT(job.overdue[0], Contains("It is ending with: "));
}

TEST_CASE("a close that runs short of time saves the work that is left", "[status]") {
    bank job;
    job.options.checkpoint_every = 1h;
    job.start();
    job.give(std::vector<payment>(9, {"a", 0, 1}), 100ms);
    job.flow->close(5s);
    job.site.pass(3s);
    REQUIRE(job.site.outcome.is_ready());
    CHECK(job.site.finish().records == 9);
    job.start();
    job.payments.end();
    CHECK(job.site.finish().finished);
    CHECK(job.rows.rows() == std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9});
}

TEST_CASE("a call that times out becomes a dead letter, if it stops when asked", "[status]") {
    bank job;
    job.timeout = 2s;
    job.start();
    job.give({{"a", 0, 60}, {"a", 0, 1}, {"deaf", 0, 3}}, 6s);
    const std::string cause = ": tidegate: the call has not ended within its timeout of 2 s";
    CHECK(job.dead.rows() == std::vector{"a" + cause, "deaf" + cause});
    CHECK(job.rows.rows() == std::vector{1});

    job.give({{"deaf", 0, 5}});
    const std::exception_ptr failure = job.failure();
    CHECK(tidegate::error_code_of(failure) == errc::timed_out);
    CHECK_THAT(tidegate::describe(failure), Contains("on key \"deaf\", at record 4 of source"));
}

/// Its calls wait. They run on a thread of their own, while the test moves the clock.
struct threaded_job {
    using call = std::function<tidegate::future<void>(tidegate::subtask_executor, std::stop_token)>;

    threaded_job(std::vector<std::string> keys, const call& each) {
        test::read_all(flow, std::move(keys))
            .key_by([](const std::string& word) { return word; })
            .process<int, void>("slow", [each](auto& at, const std::string&) {
                return each(at.get_executor(), at.stop_token());
            });
        const auto here = home.get_executor();
        outcome =
            flow.run({here, workers.get_executor(), here, tidegate::memory_file_system{}, "job"},
                     {.subtasks = 1, .record_timeout = 8s});
    }

    void pass_after(std::binary_semaphore& event, std::chrono::seconds time) {
        while (!event.try_acquire()) home.poll();
        clock.advance(time);
        home.poll();
    }

    tidegate::job_summary finish() {
        while (!outcome.is_ready()) home.poll();
        return std::move(outcome).get();
    }

    tidegate::manual_clock clock;
    tidegate::manual_executor home{clock};
    tidegate::thread_pool workers{1};
    tidegate::dataflow flow;
    tidegate::future<tidegate::job_summary> outcome;
};

TEST_CASE("calls that start in one turn do not add up to a timeout", "[status]") {
    std::binary_semaphore has_begun(0);
    std::binary_semaphore may_go_on(0);
    threaded_job job({"a", "b", "c"}, [&](auto place, const std::stop_token& /*stop*/) {
        has_begun.release();
        may_go_on.acquire();
        return tidegate::async(place, [] {});
    });
    for (int call = 0; call < 3; ++call) {
        job.pass_after(has_begun, 3s);
        may_go_on.release();
    }
    CHECK(job.finish().finished);
}

TEST_CASE("a call that blocks its thread after a wait gets twice its timeout", "[status]") {
    std::binary_semaphore is_blocked(0);
    std::binary_semaphore may_go_on(0);
    std::stop_token job_stop;
    threaded_job job({"stuck"}, [&](auto place, const std::stop_token& stop) {
        job_stop = stop;
        return tidegate::async(place, [&] {
            is_blocked.release();
            may_go_on.acquire();
        });
    });
    job.pass_after(is_blocked, 15s);
    CHECK_FALSE(job_stop.stop_requested());
    job.clock.advance(3s);
    job.home.poll();
    CHECK(job_stop.stop_requested());
    may_go_on.release();
    CHECK_THROWS_WITH(job.finish(), Contains("failed on key \"stuck\": the call has not ended"));
}

TEST_CASE("a signal closes a job that asked for that, and its windows stay open", "[status]") {
    const int signal = GENERATE(SIGINT, SIGTERM);
    const auto earlier = std::signal(signal, SIG_IGN);
    bank job;
    job.options.close_on_signal = true;
    std::vector<tidegate::job_phase> seen;
    job.options.on_status = [&](const tidegate::job_status& now) { seen.push_back(now.phase); };
    job.start();
    job.give({{"a"}}, 1500ms);
    REQUIRE(std::raise(signal) == 0);
    const tidegate::job_summary done = job.site.finish();
    CHECK((!done.finished && done.results == 1 && job.flow->status().parts[1].timers == 1));
    CHECK(seen == std::vector{tidegate::job_phase::running, tidegate::job_phase::ended});
    CHECK(std::signal(signal, earlier) == SIG_IGN);
}

TEST_CASE("another thread sees a plain call that blocks, and a timeout ends the job", "[status]") {
    tidegate::manual_clock clock;
    tidegate::manual_executor home{clock};
    tidegate::thread_pool workers{1};
    std::binary_semaphore is_blocked(0);
    tidegate::dataflow flow;
    test::read_all(flow, std::vector<std::string>{"a", "b", "stuck", "c"})
        .key_by([](const std::string& word) { return word; })
        .process<int, void>("plain", [&](auto& at, const std::string& word) {
            if (word != "stuck") return;
            std::binary_semaphore is_asked(0);
            const std::stop_callback on_stop(at.stop_token(), [&] { is_asked.release(); });
            is_blocked.release();
            is_asked.acquire();
        });
    std::jthread onlooker([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) (void)flow.status();
    });
    const auto here = home.get_executor();
    auto outcome =
        flow.run({here, workers.get_executor(), here, tidegate::memory_file_system{}, "job"},
                 {.record_timeout = 8s});
    while (!is_blocked.try_acquire()) home.poll();
    clock.advance(7s);
    home.poll();
    CHECK(flow.status().waiting_for == "stage \"plain\" has held key \"stuck\" for 7 s");
    clock.advance(2s);
    while (!outcome.is_ready()) home.poll();
    CHECK_THROWS_WITH(std::move(outcome).get(),
                      Contains("failed on key \"stuck\": the call has not ended"));
}

TEST_CASE("a status says which part is slow, and counts the time that others are held",
          "[status]") {
    bank job;
    job.options.max_in_flight = job.options.channel_capacity = 1;
    job.start();
    job.give(std::vector<payment>(20, {"a", 0, 1}), 4500ms);
    const tidegate::job_status now = job.flow->status();
    CHECK(now.waiting_for == "stage \"enrich\" is the slowest part, and 15 records wait for it");
    CHECK(now.parts[0].back_pressured > 4s);
}

tidegate::job_status some_status() {
    tidegate::job_status job{.waiting_for = "the job is keeping up with its sources",
                             .uptime = 10s};
    job.parts = {
        {.name = "in", .records_in = 1200, .rate = 120, .late = 3, .watermark = -5, .busy = 1s},
        {.name = "zähler",
         .role = tidegate::part_role::stage,
         .watermark = tidegate::end_of_time,
         .backlog = 7,
         .back_pressured = 2500ms,
         .keys = 4,
         .cache_hits = 3,
         .cache_misses = 1}};
    job.last_checkpoint = {.id = 9, .elapsed = 12ms, .written_bytes = 100, .total_bytes = 5000};
    return job;
}

TEST_CASE("a status prints as a table", "[status]") {
    CHECK(
        tidegate::to_table(some_status()) ==
        R"(                  in  in/s  out  late  dead  watermark  backlog  busy  held  keys  timers  hits
source "in"     1200   120    0     3     -         -5        -   10%    0%     -       -     -
stage "zähler"     0     0    0     -     0        end        7    0%   25%     4       0   75%
checkpoint 9: 0 ms ago, took 12 ms, wrote 100 of 5000 bytes
the job is keeping up with its sources
)");
}

TEST_CASE("metrics keep a user's names as text, and each metric in one place", "[status]") {
    tidegate::job_status job = some_status();
    job.parts[0].name = "a\"} 1\n\\\xff\xed\xa0\x80";
    const std::vector<std::pair<std::string, tidegate::job_status>> jobs{{"one", job},
                                                                         {"two", job}};
    const std::string page = tidegate::to_prometheus(jobs);
    CHECK_THAT(page, Contains(R"(# TYPE tidegate_late_records_total counter
tidegate_late_records_total{flow="one",part="a\"} 1\n\\<255><237><160><128>",role="source"} 3
tidegate_late_records_total{flow="two",)"));
    CHECK_THAT(page, Contains(R"(tidegate_watermark{flow="two",part="zähler",role="stage"} +Inf)"));
    CHECK_THAT(tidegate::to_prometheus(job),
               Contains("\ntidegate_checkpoint_duration_seconds 0.012\n"));
}

TEST_CASE("a flow draws itself, with its names as text", "[status]") {
    bank job;
    job.start();
    CHECK(job.flow->to_mermaid() == R"(flowchart LR
    source1(["payments"])
    stage1["enrich<br>process"]
    sink1[("rows")]
    sink2[("dead")]
    source1 --> stage1
    stage1 --> sink1
    stage1 -->|"dead letters"| sink2
)");
    tidegate::dataflow other;
    test::read_all(other, std::vector<std::string>{}, "\"]<b>\n").discard();
    CHECK_THAT(other.to_mermaid(), Contains(R"((["#34;#93;#60;b#62;#10;"]))"));
}

}  // namespace operating
}  // namespace
