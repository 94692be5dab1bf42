// A coroutine starts when told to, stays on its executor, and needs little stack.
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>
#include <tidegate/order.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

using tidegate::errc;
using tidegate::future;
using tidegate::lazy;
using tidegate::make_ready_future;
using tidegate::promise;
using tidegate::spawn;

namespace {

constexpr int many_awaits = test::scaled(1'000'000);

lazy<int> at_once(int n) { co_return n; }

lazy<void> count_start(std::shared_ptr<int> starts) {
    ++*starts;
    co_return;
}

/// The value of `last` plus `levels`, through that many nested calls.
lazy<int> nested(int levels, future<int>& last) {
    if (levels == 0) co_return co_await std::move(last);
    co_return 1 + co_await nested(levels - 1, last);
}

template <class Awaitable>
lazy<int> sum_of_many(Awaitable (*make)(int)) {
    int sum = 0;
    for (int i = 0; i < many_awaits; ++i) sum += co_await make(1);
    co_return sum;
}

/// How often it found itself away from `home` after awaiting work on `away`.
lazy<int> count_strays(tidegate::mailbox_executor home, tidegate::pool_executor away) {
    int strays = 0;
    const auto nothing = [] {};
    for (int i = 0; i < test::scaled(50'000); ++i) {
        co_await tidegate::async(away, nothing);
        if (!home.running_in_this_thread()) ++strays;
    }
    co_return strays;
}

lazy<std::string> text_thrown_by(lazy<int> child) {
    try {
        co_await std::move(child);
    } catch (const std::exception& failure) {
        co_return failure.what();
    }
    co_return "nothing";
}

}  // namespace

TEST_CASE("a coroutine starts only as a task on its executor", "[coroutine]") {
    tidegate::manual_executor loop;
    const auto starts = std::make_shared<int>(0);
    (void)count_start(starts);
    auto done = spawn(loop.get_executor(), count_start(starts));
    CHECK(*starts == 0);
    CHECK(loop.poll() == 1);
    CHECK(*starts == 1);
    CHECK(done.is_ready());
    CHECK(starts.use_count() == 1);
}

TEST_CASE("a coroutine resumes as a task after a pending future", "[coroutine]") {
    tidegate::manual_executor loop;
    promise<int> source;
    auto last = source.get_future();
    auto sum = spawn(loop.get_executor(), nested(2, last));
    loop.poll();
    test::on_other_thread([&] { source.set_value(5); });
    CHECK_FALSE(sum.is_ready());
    CHECK(loop.poll() == 1);
    CHECK(test::take(sum).get() == 7);
}

TEST_CASE("a coroutine stays on its executor when futures race with its awaits", "[coroutine]") {
    tidegate::mailbox main;
    const tidegate::thread_pool pool(2);
    const auto home = main.get_executor();
    CHECK(main.run_until(spawn(home, count_strays(home, pool.get_executor()))) == 0);
}

TEST_CASE("a failure is thrown at the await, and fails the future if uncaught", "[coroutine]") {
    const test::unread_failures unread;
    tidegate::mailbox main;
    const auto run = [&](auto body) {
        return main.run_until(spawn(main.get_executor(), std::move(body)));
    };
    auto last = tidegate::make_failed_future<int>(std::runtime_error("caught"));
    CHECK(run(text_thrown_by(nested(3, last))) == "caught");
    CHECK_THAT(run(text_thrown_by(nested(0, last))), Contains("used up"));
    last = tidegate::make_failed_future<int>(std::runtime_error("uncaught"));
    CHECK_THROWS_WITH(run(nested(3, last)), "uncaught");
    CHECK(unread.texts().empty());
}

TEST_CASE("a closed executor destroys a coroutine and reports each failure once", "[coroutine]") {
    const test::unread_failures unread;
    tidegate::manual_executor loop;
    const auto place = loop.get_executor();
    const auto capture = std::make_shared<int>(0);
    promise<> source;
    future<void> awaited = source.get_future();
    std::vector<std::string> lost;
    SECTION("the awaited future fails for a reason of its own") { lost = {"own"}; }
    SECTION("the awaited future fails because of the same close") {
        awaited = tidegate::sleep_for(place, std::chrono::seconds(1));
    }
    auto done = tidegate::async(place, [capture, &awaited]() -> lazy<void> {
        co_await std::move(awaited);
        ++*capture;
    });
    loop.poll();
    loop.close();
    lost.empty() ? source.set_value() : source.set_exception(std::runtime_error("own"));
    CHECK(test::code_of(test::take(done)) == errc::executor_closed);
    CHECK(test::code_of(spawn(place, count_start(capture))) == errc::executor_closed);
    CHECK(*capture == 0);
    CHECK(capture.use_count() == 1);
    CHECK(unread.texts() == lost);
}

TEST_CASE("a coroutine lambda keeps its captures until it ends, and no longer", "[coroutine]") {
    tidegate::mailbox main;
    const auto place = main.get_executor();
    const auto total = std::make_shared<int>(0);
    const auto adder = [&] {
        return [place, total](const auto&... /*argument*/) -> lazy<void> {
            co_await tidegate::sleep_for(place, tidegate::duration::zero());
            ++*total;
        };
    };
    SECTION("async") { main.run_until(tidegate::async(place, adder())); }
    SECTION("then") { main.run_until(make_ready_future(1).then(place, adder())); }
    SECTION("timeout") {
        main.run_until(tidegate::timeout(place, tidegate::duration::max(), adder()));
    }
    SECTION("retry") { main.run_until(tidegate::retry(place, {}, adder())); }
    SECTION("keyed_runner") {
        tidegate::keyed_runner<int> runner{main};
        runner.submit(1, [place, total]() -> lazy<void> {
            co_await tidegate::sleep_for(place, tidegate::duration::zero());
            ++*total;
        });
        main.run_until(runner.drain());
    }
    CHECK(*total == 1);
    CHECK(total.use_count() == 1);
}

TEST_CASE("a million awaits fit in a small stack, in a row or nested", "[coroutine]") {
    auto last = make_ready_future(0);
    std::function<lazy<int>()> body;
    SECTION("ready futures") {
        body = [] { return sum_of_many<future<int>>(make_ready_future<int>); };
    }
    SECTION("child coroutines") {
        body = [] { return sum_of_many(at_once); };
    }
    SECTION("nested calls") {
        body = [&] { return nested(many_awaits, last); };
    }
    int sum = 0;
    test::on_small_stack([&] { sum = spawn(tidegate::inline_executor{}, body()).get(); });
    CHECK(sum == many_awaits);
}

TEST_CASE("a closed executor destroys deeply nested coroutines on a small stack", "[coroutine]") {
    std::error_code code;
    test::on_small_stack([&code] {
        tidegate::manual_executor loop;
        promise<int> source;
        auto last = source.get_future();
        auto sum = spawn(loop.get_executor(), nested(many_awaits, last));
        loop.poll();
        loop.close();
        source.set_value(0);
        code = test::code_of(std::move(sum));
    });
    CHECK(code == errc::executor_closed);
}
