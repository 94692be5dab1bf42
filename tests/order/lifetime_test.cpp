// Shutting a runner down, and runners and batchers that live and die among real threads.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/order.hpp>

#include "order/stage.hpp"
#include "support/catch.hpp"

namespace {

using plain_runner = tidegate::keyed_runner<int>;
using void_futures = std::vector<tidegate::future<void>>;

/// A back end that gives each request back, from a pool.
auto echo_on(tidegate::pool_executor io) {
    return [io](tidegate::batch<int, int> calls) {
        return tidegate::async(io, [calls] {
            for (auto& call : calls) call.reply(call.request);
        });
    };
}

/// The four parts of a job, which a test may destroy in any order.
struct job_parts {
    /// Leaves hops in flight in both directions, and keeps every future that it was given.
    void start(void_futures& handed_out, const std::shared_ptr<int>& capture) {
        const auto hops = [capture, home = main->get_executor(),
                           pool = io->get_executor()](tidegate::future<int> read) {
            return std::move(read).then(pool, [](int n) { return n; }).then(home, [capture](int n) {
                *capture += n;
            });
        };
        for (int n = 0; n < 24; ++n) {
            auto task = [hops, read = store->submit(n)]() mutable { return hops(std::move(read)); };
            handed_out.push_back(runner->submit_with_result(n % 8, std::move(task)));
            if (n % 6 != 5) continue;
            handed_out.push_back(runner->on_non_record_with_result(parallel, [capture] {}));
        }
        handed_out.push_back(runner->ready(0));
        handed_out.push_back(runner->drain());
    }

    void destroy(char part) {
        if (part == 'm') main.reset();
        if (part == 'p') io.reset();
        if (part == 'r') runner.reset();
        if (part == 'b') store.reset();
    }

    std::unique_ptr<tidegate::mailbox> main = std::make_unique<tidegate::mailbox>();
    std::optional<tidegate::thread_pool> io{std::in_place, 2};
    std::optional<plain_runner> runner{std::in_place, *main,
                                       tidegate::runner_options{.max_per_key = 3}};
    std::optional<tidegate::batcher<int, int>> store{
        std::in_place, *main, echo_on(io->get_executor()),
        tidegate::batcher_options{.max_batch = 5, .max_batches_in_flight = 2}};
};

/// Destroys the parts as if they had been declared in the reverse of `order`.
struct unwinder {
    ~unwinder() {
        for (const char part : order) parts.destroy(part);
    }

    job_parts& parts;
    std::string order;
};

}  // namespace

TEST_CASE_METHOD(stage, "every future settles, however a runner is shut down", "[runner]") {
    std::optional<plain_runner> runner;
    runner.emplace(main, tidegate::runner_options{.max_per_key = 2});
    auto started = runner->submit_with_result(1, slow("started"));
    auto queued = runner->submit_with_result(1, quick("queued"));
    auto action = runner->on_non_record_with_result(parallel, quick("action"));
    auto room = runner->ready(1);
    auto drained = runner->drain();
    running.at("started").set_value();  // its mail is ahead of anything that a shutdown posts

    std::error_code of_started;
    std::error_code of_rest = errc::cancelled;
    SECTION("close") {
        for (int i = 0; i < 2; ++i) runner->close();
        CHECK(code_thrown_by([&] { runner->submit(2, quick("refused")); }) == errc::closed);
        CHECK(code_thrown_by([&] { runner->on_non_record(serial, quick("no")); }) == errc::closed);
        of_rest.clear();
    }
    SECTION("cancel") {
        for (int i = 0; i < 2; ++i) runner->cancel();
        CHECK_FALSE(drained.is_ready());
    }
    SECTION("destruction") { runner.reset(); }
    SECTION("destruction on another thread") {
        std::thread([&] { runner.reset(); }).join();
    }
    SECTION("an executor that drops its mail") {
        main.cancel();
        CHECK(code_thrown_by([&] { runner->submit(2, quick("no")); }) == errc::executor_closed);
        CHECK(code_of(runner->drain()) == errc::executor_closed);
        of_started = of_rest = errc::executor_closed;
    }
    main.poll();
    CHECK(take_code(started) == of_started);
    CHECK(take_code(queued) == of_rest);
    CHECK(take_code(action) == of_rest);
    CHECK(take_code(drained) == of_rest);
    CHECK(take_code(room) == (of_rest ? of_rest : errc::closed));
    CHECK(log == (of_rest ? names{"started"} : names{"started", "queued", "action"}));
    runner.reset();
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(stage, "cancelling with nothing to drop is no failure", "[runner]") {
    plain_runner runner{main};
    runner.submit(1, slow("running"));
    runner.cancel();
    auto drained = runner.drain();
    finish("running");
    CHECK_FALSE(take_code(drained));
}

TEST_CASE_METHOD(stage, "a closed mailbox fails drain and a waiting producer", "[runner]") {
    tidegate::mailbox home;
    plain_runner runner{home, {.max_in_flight = 1}};
    runner.submit(1, slow("never ends"));
    home.close();
    SECTION("drain") { CHECK(code_of(runner.drain()) == errc::executor_closed); }
    SECTION("submit") {
        CHECK(code_thrown_by([&] { runner.submit(2, quick("no")); }) == errc::executor_closed);
    }
}

TEST_CASE_METHOD(stage, "a task's failed hop home is told to its caller alone", "[runner]") {
    plain_runner runner{main};
    auto outcome = runner.submit_with_result(
        1, std::function([&] { return begin("read").then(main.get_executor(), quick("home")); }));
    main.close();
    finish("read");
    CHECK(take_code(outcome) == errc::executor_closed);
    CHECK(unread.texts().empty());
}

TEST_CASE_METHOD(stage, "a task may hold the last reference to its runner", "[runner]") {
    auto runner = std::make_shared<plain_runner>(main);
    runner->submit(1, std::function([this, runner] { return begin("last"); }));
    auto queued = runner->submit_with_result(1, quick("queued"));
    runner.reset();
    finish("last");
    CHECK(take_code(queued) == errc::cancelled);
}

TEST_CASE_METHOD(stage, "a closed mailbox still ends the tasks of a runner destroyed elsewhere",
                 "[runner]") {
    std::optional<tidegate::keyed_runner<std::string>> runner(std::in_place, main);
    const std::string key(40, 'k');
    auto capture = std::make_shared<int>();
    runner->submit(key + "1", slow("ends"));
    runner->submit(key + "2", slow("dropped"));
    runner->submit(key + "3", slow("dropped with a queue"));
    auto queued = runner->submit_with_result(key + "3", std::function([capture] {}));
    running.at("ends").set_value();
    main.close();
    std::thread([&] { runner.reset(); }).join();
    CHECK(take_code(queued) == errc::executor_closed);
    running.at("dropped").set_value();
    running.at("dropped with a queue").set_value();
    main.poll();
    CHECK(capture.use_count() == 1);
}

TEST_CASE_METHOD(stage, "a coroutine's value is destroyed before its task's captures", "[runner]") {
    plain_runner runner{main};
    const auto noting = [this](const char* name) {
        return std::shared_ptr<void>(nullptr, [this, name](void*) { log.emplace_back(name); });
    };
    using outcome = tidegate::result<std::shared_ptr<void>>;
    runner.submit(1, [&, capture = noting("capture")]() -> tidegate::lazy<outcome> {
        co_return outcome(std::in_place, noting("value"));
    });
    main.poll();
    CHECK(log == names{"value", "capture"});
}

TEST_CASE_METHOD(stage, "nothing that is derived starts once the mailbox is gone", "[runner]") {
    std::optional<tidegate::manual_executor> home(std::in_place);
    plain_runner runner{*home};
    plain_runner::context* parent = nullptr;
    runner.submit(1, [&](plain_runner::context& own) {
        parent = &own;
        return begin("parent");
    });
    home.reset();
    CHECK(code_thrown_by([&] { parent->derive(2, quick("child")); }) == errc::executor_closed);
    finish("parent");
    CHECK(log == names{"parent"});
}

TEST_CASE("an exception may unwind a mailbox, a pool, a runner and a batcher in any order",
          "[runner][batcher]") {
    const test::unread_failures quiet;
    std::string order = "bmpr";
    do {
        for (int round = 0; round < 10; ++round) {
            CAPTURE(order, round);
            void_futures handed_out;
            const auto capture = std::make_shared<int>();
            const auto work = [&] {
                job_parts parts;
                const unwinder scope{parts, order};
                parts.start(handed_out, capture);
                for (int i = 0; i < round; ++i) parts.main->poll();
                throw std::runtime_error("unwind");
            };
            REQUIRE_THROWS_WITH(work(), "unwind");
            REQUIRE(std::ranges::all_of(handed_out, &tidegate::future<void>::is_ready));
            REQUIRE(capture.use_count() == 1);
        }
    } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("another thread may close the mailbox or destroy the parts while they work",
          "[runner][batcher]") {
    const test::unread_failures quiet;
    for (int round = 0; round < 150; ++round) {
        void_futures handed_out;
        const auto capture = std::make_shared<int>();
        job_parts parts;
        parts.start(handed_out, capture);
        std::jthread other([&] {
            if (round % 3 == 0) return parts.main->close();
            parts.destroy(round % 3 == 1 ? 'r' : 'b');
        });
        for (auto& each : handed_out) {
            (void)code_thrown_by([&] { parts.main->run_until(std::move(each)); });
        }
        other.join();
        for (const char part : {'p', 'm', 'r', 'b'}) parts.destroy(part);
        REQUIRE(capture.use_count() == 1);
    }
}

TEST_CASE("a runner and a batcher keep their order on a strand", "[runner][batcher]") {
    constexpr int records = 2000;
    constexpr int per_epoch = 100;
    std::array<int, 7> counts{};  // plain data: the strand is its only guard
    std::vector<int> totals;
    tidegate::thread_pool pool{3};
    const tidegate::strand strand{pool.get_executor()};
    const auto home = strand.get_executor();
    tidegate::keyed_runner<int, tidegate::strand_policy<>> runner{home, {.max_in_flight = 5}};
    tidegate::batcher<int, int, tidegate::strand_policy<>> store{home,
                                                                 echo_on(pool.get_executor())};
    CHECK(code_thrown_by([&] { return runner.drain(); }) == errc::wrong_thread);

    const auto increment = [&](decltype(runner)::context& own) {
        int& count = counts.at(static_cast<std::size_t>(own.key()));
        return store.submit(count).then(home, [&count](int read) { count = read + 1; });
    };
    const auto add_up = [&] {
        totals.push_back(0);
        for (const int count : counts) totals.back() += count;
    };
    int sent = 0;
    const std::function<tidegate::future<void>()> produce = [&] {
        while (sent < records) {
            if (!runner.try_submit(sent % 7, increment)) return runner.ready().then(home, produce);
            if (++sent % per_epoch == 0) runner.on_non_record(serial, add_up);
        }
        return runner.drain();
    };
    tidegate::async(home, produce).get();

    std::vector<int> expected;
    for (int total = per_epoch; total <= records; total += per_epoch) expected.push_back(total);
    CHECK(totals == expected);
}
