// What a job does when it is started by mistake, after a change to its code, or over damage.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/files/file_contents.hpp>
#include <tidegate/flow/keyed_job.hpp>

#include "checkpoint_job/simulation.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {

std::vector<tidegate::file_info> files_of(const model::world& on) { return on.files.list(""); }

std::error_code code_at_end(model::process& run) {
    return tidegate::error_code_of(run.finish().failure());
}

/// Runs until several checkpoints have output, and leaves the job as it is.
void get_going(model::process& run, const model::world& on) {
    run.start();
    run.run_until([&] { return run.checkpoints.size() > 2 && on.output.contents().size() > 300; });
}

std::string failure_text(tidegate::future<tidegate::job_summary> ended) {
    return tidegate::describe(
        tidegate::result<void>::of([&] { std::move(ended).get(); }).failure());
}

/// Runs a job on one manual executor, and gives its failure's text.
template <class Source, class Logic, class Output>
std::string outcome_of(const model::world& on, Source source, Logic logic, Output output) {
    const tidegate::job_options options{.key_groups = 8, .retry_checkpoints_for = {}};
    tidegate::manual_executor only;
    const auto here = only.get_executor();
    tidegate::keyed_job job{std::move(source),
                            std::move(logic),
                            std::move(output),
                            {here, here, here, on.files, "job"},
                            options};
    auto ended = job.run();
    only.poll();
    return failure_text(std::move(ended));
}

template <class State>
struct logic_with_state {
    using key = int;
    using record = model::reading;
    using state = State;

    static void on_record(tidegate::job_task<key, state>& /*at*/, const record& /*given*/) {}
};

/// A user's output, which has no `check` and reports a failure in a `result`.
struct unchecked_output {
    [[nodiscard]] tidegate::pending_output prepare(std::string bytes) const {
        return {.offset = text->size(), .bytes = std::move(bytes)};
    }
    [[nodiscard]] tidegate::result<void> commit(const tidegate::pending_output& pending) const {
        return tidegate::result<void>::of([&] {
            if (is_full && !pending.bytes.empty()) throw std::runtime_error("the disk is full");
            text->replace(pending.offset, std::string::npos, pending.bytes);
        });
    }

    std::string* text;
    bool is_full = false;
};

}  // namespace

TEST_CASE("a job with no checkpoint refuses an output that holds data", "[keyed_job]") {
    model::world on(model::make_stream(1, 40));
    on.output.commit(on.output.prepare("yesterday's"));
    model::process mistyped(on, 0);
    CHECK(code_at_end(mistyped) == tidegate::errc::already_exists);
    CHECK(on.output.contents() == "yesterday's");

    std::string text = "yesterday's";
    CHECK_THAT(outcome_of(on, model::source{&on.events}, model::logic{}, unchecked_output{&text}),
               Contains("the output holds data"));
    CHECK(text == "yesterday's");
    CHECK(files_of(on).empty());

    on.output = tidegate::memory_output({.overwrite = true});
    on.output.commit(on.output.prepare("yesterday's"));
    model::process told(on, 0);
    CHECK(!code_at_end(told));
    CHECK(on.output.contents() == on.expected);
}

TEST_CASE("an output that returns its failure fails the job", "[keyed_job]") {
    const model::world on(model::make_stream(1, 40));
    std::string text;
    CHECK(outcome_of(on, model::source{&on.events}, model::logic{},
                     unchecked_output{&text, true}) == "the disk is full");
}

TEST_CASE("a second start that is refused leaves the running job alone", "[keyed_job]") {
    model::world on(model::make_stream(2, 200));
    model::process healthy(on, 0);
    get_going(healthy, on);
    const auto before = files_of(on);
    const model::source source{&on.events};

    CHECK_THAT(outcome_of(on, source, model::logic{}, tidegate::memory_output()),
               Contains("it has only 0"));
    CHECK_THAT(outcome_of(on, source, logic_with_state<std::int64_t>{}, on.output),
               Contains("stores the job's state as uint64, and this program has int64"));
    model::source other_input = source;
    other_input.on_resume = [] { throw std::runtime_error("another input"); };
    CHECK(outcome_of(on, other_input, model::logic{}, on.output) == "another input");

    model::process other_backend(on, 0);
    other_backend.make_backend = [&] {
        return test::distant_backend(other_backend.io.get_executor(), tidegate::inline_executor{},
                                     {.on_check = [] { throw std::runtime_error("unreachable"); }});
    };
    CHECK(tidegate::describe(other_backend.finish().failure()) == "unreachable");

    CHECK(files_of(on) == before);
    CHECK(!code_at_end(healthy));
    CHECK(on.output.contents() == on.expected);
}

TEST_CASE("a job that takes over goes on from what was published while it started", "[keyed_job]") {
    model::world on(model::make_stream(2, 200));
    model::process first(on, 0);
    get_going(first, on);
    model::process second(on, 1);
    int resumed = 0;
    second.input.on_resume = [&] { ++resumed; };
    second.start();
    second.run_until([&] { return resumed == 1; });
    first.run_until(
        [&, before = first.checkpoints.size()] { return first.checkpoints.size() > before; });
    CHECK(!code_at_end(second));
    CHECK(resumed == 2);
    CHECK(on.output.contents() == on.expected);
    CHECK(code_at_end(first) == tidegate::errc::fenced);
}

TEST_CASE("any flipped byte in the newest state file means a fall-back that cuts nothing",
          "[keyed_job]") {
    const auto events = model::make_stream(3, 120);
    using offsets = std::vector<std::size_t>;
    for (const std::size_t at :
         test::affordable(offsets{0, 8, 9, 10, 13, 16, 33, 40}, {8, 13, 40})) {
        CAPTURE(at);
        model::world on(events);
        {
            model::process run(on, 0);
            get_going(run, on);
            run.job->cancel();
            (void)run.finish();
        }
        tidegate::checkpoint_store store(tidegate::inline_executor{}, on.files, "job");
        const tidegate::checkpoint_manifest newest = store.latest().get().checkpoint.value();
        const std::string path = tidegate::detail::files_named_by(newest).begin()->first;
        std::string bytes = tidegate::read_file(on.files, path);
        bytes.at(at) ^= 0x10;
        tidegate::write_file(on.files, path, bytes, {.overwrite = true});

        const std::string committed = on.output.contents();
        model::process run(on, 0);
        if (at % 2 == 0) {  // it finds the damage before the take-over, and a distant one after
            run.make_backend = [&] { return tidegate::memory_backend(run.io.get_executor()); };
        }
        std::optional<tidegate::recovery_point> from;
        run.options.on_start = [&](const tidegate::recovery_point& point) { from = point; };
        run.start();
        run.run_until(
            [&] { return run.outcome.is_ready() || !on.output.contents().starts_with(committed); });
        REQUIRE(run.outcome.is_ready());
        REQUIRE(tidegate::describe(run.finish().failure()) == "no failure");
        CHECK(from.value().checkpoint.value().id == newest.id - 1);
        CHECK_THAT(from->damaged.at(0).cause, Contains(path));
        CHECK((on.output.contents() == on.expected && on.output.kept().empty()));
        CHECK(tidegate::read_file(on.files, path) == bytes);
    }
}

TEST_CASE("a source's failure after close() fails the job, unless it only stopped", "[keyed_job]") {
    const bool is_real = GENERATE(false, true);
    const test::unread_failures unread;
    model::world on(model::make_stream(5, 70));
    std::atomic<bool> is_reading = false;
    std::atomic<bool> may_fail = false;
    const auto fail_late = [&](std::size_t at, const std::stop_token&) {
        if (at < 21) return;
        is_reading = true;
        may_fail.wait(false);
        if (is_real) throw std::runtime_error("the disk has failed");
        throw std::system_error(std::make_error_code(std::errc::operation_canceled));
    };
    tidegate::manual_executor home;
    const auto here = home.get_executor();
    const tidegate::thread_pool reads{1};
    tidegate::keyed_job job{model::source{&on.events, 7, fail_late},
                            model::logic{},
                            on.output,
                            {here, here, here, on.files, "job", {}, reads.get_executor()}};
    auto ended = job.run();
    while (!is_reading) home.poll();
    job.close();
    while (job.status().phase != tidegate::job_phase::stopping) home.poll();
    may_fail = true;
    may_fail.notify_one();
    while (!ended.is_ready()) home.poll();

    const std::string failure = failure_text(std::move(ended));
    CHECK(failure == (is_real ? "the disk has failed" : "no failure"));
    const std::vector part(on.events.begin(), on.events.begin() + 21);
    CHECK(on.output.contents() == model::one_at_a_time::output_of(part, false));
    CHECK(unread.texts().empty());
}
