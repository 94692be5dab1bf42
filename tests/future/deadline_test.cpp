// Sleep, timeout, abandon_after and retry give one outcome, in whatever order things happen.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

using namespace std::chrono_literals;
using tidegate::errc;
using tidegate::future;
using tidegate::lazy;
using tidegate::promise;
using tidegate::retry_options;

namespace {

// Two types of work serve every test, which keeps the instantiations few.
using future_work = std::function<future<int>(std::stop_token)>;
using lazy_work = std::function<lazy<int>(std::stop_token)>;

const std::error_code service_down = std::make_error_code(std::errc::host_unreachable);

std::system_error outage() { return {service_down, "outage"}; }

/// A manual executor, and a service whose calls end when the test says so.
struct timed_scene {
    future<int> call(const std::stop_token& given) {
        overlapped = overlapped || reply.has_value();
        started_after_stop = started_after_stop || stop.stop_requested();
        starts.push_back(clock.now().time_since_epoch());
        token = given;
        return reply.emplace().get_future();
    }

    future_work work() {
        return [this, held = capture](const std::stop_token& given) { return call(given); };
    }

    lazy_work coroutine_work() {
        return [this, held = capture](std::stop_token given) -> lazy<int> {
            co_return co_await call(given);
        };
    }

    void answer(bool succeeds) {
        if (!reply) return;
        promise<int> owed = *std::exchange(reply, std::nullopt);
        succeeded = succeeded || succeeds;
        succeeds ? owed.set_value(7) : owed.set_exception(outage());
    }

    void pass(tidegate::duration time) {
        clock.advance(time);
        loop.poll();
    }

    void play(char event) {
        if (event == 'v' || event == 'f') answer(event == 'v');  // a value, or a failure
        if (event == 't') clock.advance(10ms);
        if (event == 's') stop.request_stop();
        if (event == 'c') loop.close();
        if (event == '1') loop.run_one();
        if (event == 'p') loop.poll();
    }

    /// Fails every call, and lets time pass, until there is an outcome.
    void fail_until_ready(const future<int>& outcome, tidegate::duration step) {
        for (int turn = 0; turn < 10'000; ++turn) {
            loop.poll();
            answer(false);
            loop.poll();
            if (outcome.is_ready()) return;
            clock.advance(step);
        }
    }

    [[nodiscard]] bool is_clean() const {
        return loop.pending_timers() == 0 && capture.use_count() == 1;
    }

    test::unread_failures unread;
    tidegate::manual_clock clock;
    tidegate::manual_executor loop{clock};
    tidegate::mailbox_executor place = loop.get_executor();
    std::stop_source stop;
    std::shared_ptr<int> capture = std::make_shared<int>();
    std::optional<promise<int>> reply;
    std::stop_token token;
    std::vector<tidegate::duration> starts;
    bool overlapped = false;
    bool started_after_stop = false;
    bool succeeded = false;
};

using start_times = std::vector<tidegate::duration>;

start_times starts_of_failing_retry(const retry_options& options) {
    timed_scene scene;
    auto outcome = tidegate::retry(scene.place, options, scene.work());
    scene.fail_until_ready(outcome, 1ms);
    CHECK(test::code_of(test::take(outcome)) == service_down);
    return scene.starts;
}

/// The first of the result, the deadline and the close decides; a stop decides nothing.
std::error_code outcome_after(const std::string& events) {
    switch (events[events.find_first_not_of('s')]) {
        case 'f':
            return service_down;
        case 't':
            return errc::timed_out;
        case 'c':
            return errc::executor_closed;
        default:
            return {};
    }
}

std::vector<std::string> every_script(const std::string& events, int length) {
    if (length == 0) return {""};
    std::vector<std::string> scripts;
    for (const std::string& start : every_script(events, length - 1)) {
        for (const char event : events) scripts.push_back(start + event);
    }
    return scripts;
}

/// Plays a script against a retry, checks what must always hold, and returns the outcome.
std::error_code play_retry(const std::string& script, bool as_coroutine) {
    CAPTURE(script, as_coroutine);
    const retry_options options{
        .initial_delay = 10ms, .jitter = 0, .attempt_timeout = 10ms, .deadline = 20ms};
    timed_scene scene;
    const auto stop = scene.stop.get_token();
    auto outcome = as_coroutine
                       ? tidegate::retry(scene.place, options, scene.coroutine_work(), stop)
                       : tidegate::retry(scene.place, options, scene.work(), stop);
    for (const char event : script) scene.play(event);
    REQUIRE_FALSE((scene.reply && outcome.is_ready()));
    scene.fail_until_ready(outcome, 10ms);
    REQUIRE(outcome.is_ready());
    REQUIRE(scene.is_clean());
    REQUIRE_FALSE(scene.overlapped);
    REQUIRE_FALSE(scene.started_after_stop);
    REQUIRE((scene.starts.empty() || scene.starts.back() < 20ms));

    const std::error_code code = test::code_of(std::move(outcome));
    const bool closed = script.find('c') != std::string::npos;
    REQUIRE((code || scene.succeeded));
    REQUIRE((code != errc::cancelled || stop.stop_requested()));
    REQUIRE((code != errc::executor_closed || closed));
    // Only a close can keep a failure from being read, and none is reported twice.
    const auto unread = scene.unread.texts();
    REQUIRE((closed || unread.empty()));
    REQUIRE(std::set(unread.begin(), unread.end()).size() == unread.size());
    return code;
}

/// Each level gives the next the token of its own timeout, and the last sleeps for ever.
future<int> nest_timeouts(tidegate::mailbox_executor place, int levels,
                          const std::stop_token& stop) {
    if (levels == 0) {
        return tidegate::sleep_for(place, tidegate::duration::max(), stop).then(place, [] {
            return 0;
        });
    }
    const future_work deeper = [=](const std::stop_token& inner) {
        return tidegate::async(place, [=] { return nest_timeouts(place, levels - 1, inner); });
    };
    return tidegate::timeout(place, 1h, deeper, stop);
}

}  // namespace

TEST_CASE("a sleep ends at its deadline, on a stop or on a close", "[sleep]") {
    timed_scene scene;
    auto slept = tidegate::sleep_for(scene.place, 10ms, scene.stop.get_token());
    scene.pass(10ms - 1ns);
    REQUIRE_FALSE(slept.is_ready());
    SECTION("deadline") {
        scene.pass(1ns);
        scene.stop.request_stop();
        CHECK_FALSE(test::code_of(test::take(slept)));
    }
    SECTION("stop") {
        scene.stop.request_stop();
        CHECK(test::code_of(test::take(slept)) == errc::cancelled);
        CHECK(test::code_of(tidegate::sleep_for(scene.place, 1s, scene.stop.get_token())) ==
              errc::cancelled);
    }
    SECTION("close") {
        scene.loop.close();
        CHECK(test::code_of(test::take(slept)) == errc::executor_closed);
        CHECK(test::code_of(tidegate::sleep_for(scene.place, 1s)) == errc::executor_closed);
    }
    CHECK(scene.is_clean());
}

TEST_CASE("every order of result, deadline, stop and close settles a timeout once", "[timeout]") {
    const bool abandons = GENERATE(false, true);
    std::string events = GENERATE("cstv", "cfst");
    do {
        CAPTURE(events, abandons);
        timed_scene scene;
        auto outcome =
            abandons ? tidegate::abandon_after(scene.place, 10ms, scene.call({}))
                     : tidegate::timeout(scene.place, 10ms, scene.work(), scene.stop.get_token());
        bool decided = false;
        for (const char event : events) {
            scene.play(event);
            scene.loop.poll();
            decided = decided || event != 's';
            REQUIRE(outcome.is_ready() == (abandons ? decided : !scene.reply));
            if (scene.reply) REQUIRE(scene.token.stop_requested() == !abandons);
            if (outcome.is_ready()) REQUIRE(scene.is_clean());
        }
        const std::error_code code = test::code_of(std::move(outcome));
        CHECK(code == outcome_after(events));
        // A late failure goes to the hook, unless the text of the timeout carries it.
        const bool failed_late = !scene.succeeded && code != service_down;
        const bool is_unread = failed_late && (abandons || code == errc::executor_closed);
        CHECK(scene.unread.texts().size() == (is_unread ? 1U : 0U));
    } while (std::next_permutation(events.begin(), events.end()));
}

TEST_CASE("a timeout names its limit and what the work failed with afterwards", "[timeout]") {
    timed_scene scene;
    auto outcome = tidegate::timeout(scene.place, 10ms, scene.coroutine_work());
    scene.pass(10ms);
    scene.answer(false);
    scene.loop.poll();
    CHECK_THROWS_WITH(test::take(outcome).get(), Contains("10 ms") && Contains("outage"));
}

TEST_CASE("work that throws, or was stopped beforehand, sets no timer", "[timeout]") {
    timed_scene scene;
    const future_work throws = [](const std::stop_token&) -> future<int> { throw outage(); };
    CHECK(test::code_of(tidegate::timeout(scene.place, 1s, throws)) == service_down);
    scene.stop.request_stop();
    auto stopped = tidegate::timeout(scene.place, 1s, scene.work(), scene.stop.get_token());
    CHECK(test::code_of(test::take(stopped)) == errc::cancelled);
    CHECK(scene.starts.empty());
    CHECK(scene.is_clean());
}

TEST_CASE("a stop passes through deeply nested timeouts on a small stack", "[timeout]") {
    std::error_code code;
    test::on_small_stack([&code] {
        timed_scene scene;
        auto outcome = nest_timeouts(scene.place, 10'000, scene.stop.get_token());
        scene.loop.poll();
        scene.stop.request_stop();
        scene.loop.poll();
        code = test::code_of(std::move(outcome));
    });
    CHECK(code == errc::cancelled);
}

TEST_CASE("retry pauses longer each time, up to a limit, and gives the last failure", "[retry]") {
    CHECK(starts_of_failing_retry({.max_attempts = 1}) == start_times{0ms});
    CHECK(starts_of_failing_retry({.max_attempts = 5,
                                   .initial_delay = 2ms,
                                   .max_delay = 20ms,
                                   .multiplier = 3,
                                   .jitter = 0}) == start_times{0ms, 2ms, 8ms, 26ms, 46ms});
}

TEST_CASE("jitter spreads pauses within its bounds, and a seed repeats them", "[retry]") {
    retry_options options{
        .max_attempts = 40, .initial_delay = 40ms, .multiplier = 1, .jitter = 0.25, .seed = 1};
    const start_times starts = starts_of_failing_retry(options);
    std::set<tidegate::duration> pauses;
    for (std::size_t i = 1; i < starts.size(); ++i) pauses.insert(starts[i] - starts[i - 1]);
    REQUIRE(pauses.size() > 5);
    CHECK(*pauses.begin() >= 30ms);
    CHECK(*pauses.rbegin() <= 40ms);
    CHECK(starts_of_failing_retry(options) == starts);
    options.seed = 2;
    CHECK(starts_of_failing_retry(options) != starts);
}

TEST_CASE("a predicate can retry a value and accept a failure", "[retry]") {
    timed_scene scene;
    auto outcome =
        tidegate::retry(scene.place, {}, scene.work(),
                        [](const tidegate::result<int>& got) { return got.has_value(); });
    for (const char event : std::string("pvp")) scene.play(event);
    scene.fail_until_ready(outcome, 1s);
    CHECK(test::code_of(test::take(outcome)) == service_down);
    CHECK(scene.starts.size() == 2);
}

TEST_CASE("an attempt that times out is stopped, and tried again once it has settled", "[retry]") {
    timed_scene scene;
    auto outcome =
        tidegate::retry(scene.place, {.initial_delay = 0ms, .attempt_timeout = 10ms}, scene.work());
    for (const char event : std::string("ptptp")) scene.play(event);
    CHECK(scene.token.stop_requested());
    for (const char event : std::string("fp")) scene.play(event);
    CHECK_FALSE(scene.token.stop_requested());
    for (const char event : std::string("vp")) scene.play(event);
    CHECK(test::take(outcome).get() == 7);
    CHECK(scene.starts == start_times{0ms, 20ms});
}

TEST_CASE("the deadline cuts a pause short and keeps the last failure's text", "[retry]") {
    timed_scene scene;
    auto outcome =
        tidegate::retry(scene.place, {.initial_delay = 1s, .deadline = 10ms}, scene.work());
    for (const char event : std::string("pfptp")) scene.play(event);
    REQUIRE(outcome.is_ready());
    CHECK_THROWS_WITH(test::take(outcome).get(), Contains("10 ms") && Contains("outage"));
    CHECK(scene.is_clean());
}

TEST_CASE("a failure that retry cannot read after a close goes to the hook", "[retry]") {
    timed_scene scene;
    auto outcome = tidegate::retry(scene.place, {}, scene.work());
    for (const char event : std::string("pcf")) scene.play(event);
    CHECK(test::code_of(test::take(outcome)) == errc::executor_closed);
    CHECK(scene.unread.texts() == std::vector<std::string>{outage().what()});
}

TEST_CASE("a close during a pause is reported by the retry alone", "[retry]") {
    timed_scene scene;
    auto outcome =
        tidegate::retry(scene.place, {.initial_delay = 1s, .deadline = 10ms}, scene.work());
    for (const char event : std::string("pfpc")) scene.play(event);
    CHECK(test::code_of(test::take(outcome)) == errc::executor_closed);
    CHECK(scene.unread.texts().empty());
}

TEST_CASE("retry refuses options that are out of range", "[retry]") {
    timed_scene scene;
    const std::array<retry_options, 6> wrong{
        {{.max_attempts = 0},
         {.initial_delay = -1ms},
         {.max_delay = -1ms},
         {.multiplier = 0.5},
         {.multiplier = std::numeric_limits<double>::infinity()},
         {.jitter = 1.5}}};
    for (const retry_options& options : wrong) {
        CHECK(test::code_thrown_by([&] {
                  return tidegate::retry(scene.place, options, scene.work());
              }) == errc::invalid_argument);
    }
}

TEST_CASE("every order of result, timeout, pause, stop and close settles a retry once", "[retry]") {
    const bool as_coroutine = GENERATE(false, true);
    std::set<std::error_code> seen;
    // From the very start, from the first pause, and from the second attempt.
    for (const char* opening : {"", "pfp", "pfptp"}) {
        for (const std::string& script : every_script("vftsc1p", test::scaled(50) == 1 ? 4 : 5)) {
            seen.insert(play_retry(opening + script, as_coroutine));
        }
    }
    CHECK(seen ==
          std::set<std::error_code>{{}, errc::timed_out, errc::cancelled, errc::executor_closed});
}

TEST_CASE("results, deadlines, stops and closes may race on real threads", "[retry][timeout]") {
    const test::unread_failures unread;
    const tidegate::thread_pool others(2);
    for (int round = 0; round < 500; ++round) {
        tidegate::manual_clock clock;
        tidegate::thread_pool pool(2, clock, tidegate::sleep_at_once{});
        const auto place = pool.get_executor();
        std::stop_source stop;
        const auto capture = std::make_shared<int>();
        const auto ticks = std::chrono::milliseconds(round % 3);
        const future_work work = [place, ticks](const std::stop_token& token) {
            return tidegate::sleep_for(place, ticks, token).then(tidegate::inline_executor{}, [] {
                return 7;
            });
        };
        const retry_options options{.initial_delay = 0ms, .attempt_timeout = 1ms, .deadline = 2ms};
        std::vector<future<int>> racers;
        racers.push_back(tidegate::retry(
            place, options,
            future_work([work, capture](const std::stop_token& token) { return work(token); }),
            stop.get_token()));
        racers.push_back(tidegate::timeout(place, 1ms, work, stop.get_token()));
        racers.push_back(tidegate::abandon_after(
            place, 1ms, tidegate::async(others.get_executor(), [] { return 7; })));
        auto interrupted = tidegate::async(others.get_executor(), [&, source = stop]() mutable {
            if (round % 2 == 0) source.request_stop();
            if (round % 5 == 0) pool.close();
        });
        auto all = tidegate::when_all_settled(std::move(racers));
        while (!all.is_ready()) {
            clock.advance(1ms);
            std::this_thread::yield();
        }
        std::move(interrupted).get();
        for (const auto& outcome : std::move(all).get()) {
            if (outcome) REQUIRE(outcome.value() == 7);
        }
        REQUIRE(pool.pending_timers() == 0);
        REQUIRE(capture.use_count() == 1);
    }
    // A close may leave a timeout unread, but nothing else.
    for (const std::string& text : unread.texts()) {
        REQUIRE_THAT(text, Contains("within 1 ms") || Contains("ran out of time"));
    }
}
