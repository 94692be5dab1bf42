// What must not stop a job or its checkpoints: a storm of timers, a quiet source, a store that
// fails for a while. And what a job says about a record that does stop it.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/checkpoint.hpp>
#include <tidegate/executor.hpp>

#include "checkpoint_job/model_job.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {
namespace job_faults {

using namespace std::chrono_literals;
using tidegate::barrier_kind;
using tidegate::duration;
using tidegate::errc;
using tidegate::time_point;

using input = tidegate::job_input<std::string, int>;
using task = tidegate::job_task<std::string, int>;

/// `script` gets the number of reads that have added something, and says what its read has done.
struct scripted_source {
    enum class outcome { nothing, more, end };

    bool read(input& in, const std::stop_token& stop) {
        const outcome did = script(reads, in, stop);
        if (did != outcome::nothing) ++reads;
        return did != outcome::end;
    }
    [[nodiscard]] std::string position() const { return tidegate::encode(reads); }
    void resume(std::string_view position) { reads = tidegate::decode<int>(position); }

    std::function<outcome(int, input&, const std::stop_token&)> script;
    int reads = 0;
};

using enum scripted_source::outcome;

struct scripted_logic {
    using key = std::string;
    using record = int;
    using state = int;

    void on_record(task& at, int value) const { record_step(at, value); }
    void on_timer(task& at, tidegate::event_time /*time*/) const { timer_step(at); }

    std::function<void(task&, int)> record_step = [](task& at, int) { at.emit("."); };
    std::function<void(task&)> timer_step{};
};

/// The same as a logic that may wait.
struct waiting_logic : scripted_logic {
    tidegate::lazy<void> on_record(task& at, int value) const { co_return record_step(at, value); }
    tidegate::lazy<void> on_timer(task& at, tidegate::event_time /*time*/) const {
        co_return timer_step(at);
    }
};

/// Runs one job after another on the same storage. Time passes only when they have nothing to do,
/// or when a test says so.
struct site {
    struct taken {
        time_point begun;
        time_point ended;
    };

    site() {
        options.on_checkpoint = [this](const tidegate::checkpoint_report& report) {
            checkpoints.push_back({clock.now() - report.elapsed, clock.now()});
        };
        options.on_checkpoint_failure = [this](const tidegate::checkpoint_failure& failed) {
            failures.push_back(failed);
        };
    }

    void start(const scripted_source& source, const scripted_logic& logic = {}) {
        const tidegate::job_environment places{home.get_executor(), workers.get_executor(), io,
                                               files, "job"};
        const model::torn_output to{output, on_output};
        if (waits) {
            job.emplace(source, waiting_logic{logic}, to, places, options);
        } else {
            job.emplace(source, logic, to, places, options);
        }
        outcome = job->run();
    }

    void run_until(const std::function<bool()>& condition, duration tick = 1ms) {
        for (const time_point limit = clock.now() + 1h; !condition();) {
            if (clock.now() > limit) throw std::logic_error("the job hangs");
            if (!home.run_one() && !workers.run_one()) clock.advance(tick);
        }
    }

    /// The job's failure, if it has one.
    std::exception_ptr finish(duration tick = 1ms) {
        run_until([this] { return outcome.is_ready(); }, tick);
        return tidegate::result<void>::of([this] { std::move(outcome).get(); }).failure();
    }

    /// Calls `fault` before each manifest but the job's claim is created.
    void before_publishing(std::function<void()> fault) const {
        files.set_fault(
            [fault = std::move(fault)](tidegate::file_step step, const std::string& path) {
                const bool is_manifest = path.find("manifest-") != std::string::npos;
                const bool is_claim = path.find("manifest-000000000001") != std::string::npos;
                if (step == tidegate::file_step::create && is_manifest && !is_claim) fault();
            });
    }

    tidegate::memory_file_system files;
    tidegate::memory_output output;
    tidegate::manual_clock clock;
    tidegate::manual_executor home{clock};
    tidegate::manual_executor workers;
    tidegate::any_executor io = home.get_executor();

    tidegate::job_options options{.subtasks = 2, .checkpoint_every = 100ms};
    bool waits = false;
    model::probe on_output;

    std::vector<taken> checkpoints;
    std::vector<tidegate::checkpoint_failure> failures;
    std::optional<tidegate::keyed_job> job;
    tidegate::future<tidegate::job_summary> outcome;
};

/// Gives a record every 10 ms.
scripted_source steady_source(const site& at, int records) {
    return {[&at, records, next = at.clock.now()](int read, input& in, const auto&) mutable {
        if (at.clock.now() < next) return nothing;
        next = at.clock.now() + 10ms;
        in.add(std::to_string(read), 0);
        return read + 1 < records ? more : end;
    }};
}

/// Timers that take 1 ms each, and that one watermark or the end of the input makes due.
struct storm {
    static constexpr int size = 1500;

    static std::string key_of(int timer) { return std::to_string(10'000 + timer) + ' '; }

    void start() {
        fired = 0;
        const auto script = [this](int read, input& in, const std::stop_token&) {
            if (read > 0) return at.output.contents().size() < expected().size() ? nothing : end;
            for (int timer = 0; timer < size; ++timer) in.add(key_of(timer), timer / 500);
            if (!is_at_end) in.add_watermark(10);
            return is_at_end ? end : more;
        };
        at.start({script}, {[](task& key, int due) { key.set_timer(due); },
                            [this](task& key) {
                                ++fired;
                                at.clock.advance(1ms);
                                if (fired == cancels_at) at.job->cancel();
                                key.emit(key.key());
                            }});
    }

    static const std::string& expected() {
        static const std::string all = [] {
            std::string text;
            for (int timer = 0; timer < size; ++timer) text += key_of(timer);
            return text;
        }();
        return all;
    }

    site at;
    bool is_at_end = false;
    int cancels_at = 0;
    int fired = 0;
};

TEST_CASE("a storm of timers holds no barrier back, and a restart does not redo it",
          "[keyed_job]") {
    storm timers;
    site& at = timers.at;
    timers.is_at_end = GENERATE(false, true);
    at.waits = GENERATE(false, true);
    at.options.barriers = GENERATE(barrier_kind::aligned, barrier_kind::unaligned,
                                   barrier_kind::aligned_with_timeout);
    at.options.alignment_timeout = 20ms;
    at.options.channel_capacity = 8;  // ends a subtask's turn, since the home has no thread here
    CAPTURE(timers.is_at_end, at.waits, at.options.barriers);
    const int mix = (timers.is_at_end ? 1 : 0) + (at.waits ? 1 : 0);
    if (test::affordable(false, mix != static_cast<int>(at.options.barriers))) return;

    int saved = 0;
    at.options.on_checkpoint = [&](const tidegate::checkpoint_report& report) {
        CHECK(report.elapsed <= 100ms);
        if (saved != 0 || timers.fired < 700) return;
        saved = timers.fired;
        at.job->cancel();
    };
    timers.start();
    CHECK(tidegate::error_code_of(at.finish()) == errc::cancelled);
    CHECK(saved < 900);

    at.options.subtasks = 3;
    timers.start();
    CHECK(!at.finish());
    CHECK(timers.fired <= storm::size - saved + 100);
    CHECK((at.output.contents() == storm::expected()));
}

TEST_CASE("a subtask heeds the job between any two timers", "[keyed_job]") {
    storm timers;
    timers.at.waits = GENERATE(false, true);
    timers.cancels_at = 5;
    timers.start();
    CHECK(tidegate::error_code_of(timers.at.finish()) == errc::cancelled);
    CHECK(timers.fired == 5);
}

TEST_CASE("a failure of the logic names its key and record, and nests the cause", "[keyed_job]") {
    site at;
    at.waits = GENERATE(false, true);
    const scripted_logic poisoned{[](task& till, int) {
        if (till.key() == "116") throw std::system_error(make_error_code(std::errc::bad_message));
    }};
    for (int start = 0; start < 2; ++start) {
        at.start(steady_source(at, 200), poisoned);
        const std::exception_ptr failure = at.finish(10ms);
        CHECK(at.job->status().saved.records > 100);
        CHECK(tidegate::error_code_of(failure) == std::errc::bad_message);
        CHECK(tidegate::error_code_of(model::cause_in(failure)) == std::errc::bad_message);
        CHECK_THAT(
            tidegate::describe(failure),
            Contains(R"(stage "logic" failed on key "116", at record 117 of source "source")"));
    }
}

TEST_CASE("a failure of a timer names its key and time", "[keyed_job]") {
    site at;
    at.waits = GENERATE(false, true);
    at.start(steady_source(at, 1), {[](task& key, int) { key.set_timer(77); },
                                    [](task&) { throw std::logic_error("too late"); }});
    CHECK(tidegate::describe(at.finish()) ==
          R"(tidegate: stage "logic" failed on key "0", at the timer for time 77 of )"
          R"(stage "logic": too late)");
}

TEST_CASE("a source with nothing to give is asked seldom, and yet soon", "[keyed_job]") {
    site at;
    int reads = 0;
    at.start({[&](int, input& in, const std::stop_token&) {
        if (++reads > 200) throw std::logic_error("the job spins");
        if (at.clock.now() < time_point(2s)) return nothing;
        in.add("at last", 0);
        return end;
    }});
    CHECK(tidegate::describe(at.finish()) == "no failure");
    CHECK(at.clock.now() < time_point(2s + 50ms));
    CHECK(at.checkpoints.size() <= 2);
    CHECK(at.output.contents() == ".");
}

TEST_CASE("a source that waits on the only io thread does not stop checkpoints", "[keyed_job]") {
    const tidegate::thread_pool only{1};
    site at;
    at.io = only.get_executor();
    at.options.barriers = GENERATE(barrier_kind::aligned, barrier_kind::unaligned);
    std::atomic<bool> is_waiting = false;
    at.start({[&](int read, input& in, const std::stop_token& stop) {
        if (read == 0) return in.add("first", 0), more;
        is_waiting = true;
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait(lock, stop, [] { return false; });
        return nothing;
    }});
    // The clock stands still while the job depends on the other thread.
    at.run_until([&] { return is_waiting.load(); }, 0ms);
    at.run_until([&] { return at.output.contents() == "."; }, 10ms);
    CHECK(at.clock.now() < time_point(1s));
    at.job->close();
    CHECK(!at.finish(0ms));
}

TEST_CASE("a checkpoint or a commit that fails is reported and tried again", "[keyed_job]") {
    site at;
    at.options.barriers = GENERATE(barrier_kind::aligned, barrier_kind::unaligned);
    const int failing = GENERATE(range(1, 9, test::affordable(1, 5)));
    if (test::affordable(false, (failing == 1) == (at.options.barriers == barrier_kind::aligned)))
        return;
    int calls = 0;
    const auto hiccup = [&] {
        if (at.checkpoints.empty()) return;
        if (++calls == failing) throw std::runtime_error("the store hiccuped");
    };
    if (GENERATE(false, true)) {
        at.before_publishing(hiccup);
    } else {
        at.on_output = hiccup;
    }
    at.start(steady_source(at, 120));
    CHECK(tidegate::describe(at.finish(5ms)) == "no failure");
    CHECK(at.output.contents() == std::string(120, '.'));
    REQUIRE(at.failures.size() == 1);
    CHECK_THAT(tidegate::describe(at.failures[0].cause), Contains("the store hiccuped"));
}

TEST_CASE("a job ends when its checkpoints have failed for five minutes", "[keyed_job]") {
    site at;
    at.before_publishing([] { throw tidegate::error(errc::io_error, "the store is down"); });
    at.start(steady_source(at, 5));
    CHECK_THAT(tidegate::describe(at.finish(100ms)), Contains("the store is down"));
    CHECK((at.clock.now() >= time_point(5min) && at.clock.now() < time_point(5min + 15s)));
    CHECK(std::ranges::is_sorted(at.failures, {}, &tidegate::checkpoint_failure::pause));
    CHECK((at.failures.at(0).pause == 100ms && at.failures.back().pause == 10s));
    CHECK(at.output.contents().empty());

    at.files.set_fault({});
    at.start(steady_source(at, 5));
    CHECK(!at.finish());
    CHECK(at.output.contents() == ".....");
}

TEST_CASE("a job that is fenced ends at once", "[keyed_job]") {
    site at;
    at.start(steady_source(at, 1000));
    at.run_until([&] { return !at.checkpoints.empty(); });
    tidegate::checkpoint_store other(tidegate::inline_executor{}, at.files, "job");
    (void)other.take_over(other.latest().get().checkpoint.value().settings).get();
    CHECK(tidegate::error_code_of(at.finish()) == errc::fenced);
    CHECK(at.clock.now() - at.checkpoints.at(0).ended <= at.options.checkpoint_every);
    CHECK(at.failures.empty());
}

TEST_CASE("slow checkpoints leave a pause between them", "[keyed_job]") {
    site at;
    at.options.barriers = GENERATE(barrier_kind::aligned, barrier_kind::unaligned);
    at.options.checkpoint_pause = GENERATE(as<std::optional<duration>>{}, std::nullopt, 0ms, 700ms);
    at.before_publishing([&] { at.clock.advance(300ms); });
    at.start(steady_source(at, 1000));
    at.run_until([&] { return at.checkpoints.size() == 4; });
    for (std::size_t index = 1; index < 4; ++index) {
        const duration pause = at.checkpoints[index].begun - at.checkpoints[index - 1].ended;
        CHECK(pause == at.options.checkpoint_pause.value_or(300ms));
    }
    at.job->close();
    CHECK(!at.finish());
}

TEST_CASE("a checkpoint that waited out an outage is not followed by as long a pause",
          "[keyed_job]") {
    site at;
    at.before_publishing([&] { at.clock.advance(at.checkpoints.empty() ? 25s : 0s); });
    at.start(steady_source(at, 100'000));
    at.run_until([&] { return at.checkpoints.size() == 2; });
    CHECK(at.checkpoints[1].begun - at.checkpoints[0].ended == 5s);
    at.job->close();
    CHECK(!at.finish());
}

}  // namespace job_faults
}  // namespace
