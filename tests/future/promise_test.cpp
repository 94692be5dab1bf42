// Setting a result, reading it, and what happens when either side goes away.
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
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

using tidegate::errc;
using tidegate::future;
using tidegate::inline_executor;
using tidegate::promise;

TEST_CASE("a future is ready once its promise is set, and is read once", "[promise]") {
    promise<int> answer;
    std::vector<future<int>> held;
    held.push_back(answer.get_future());
    CHECK_FALSE(held.front().is_ready());

    answer.set_value(7);
    CHECK(held.front().is_ready());
    CHECK(std::move(held.front()).get() == 7);
    CHECK_FALSE(held.front().valid());
}

TEST_CASE("a promise may be set before its future is taken", "[promise]") {
    promise<std::string> name;
    SECTION("with a value") {
        name.set_result(tidegate::result<std::string>(std::in_place, "tide"));
        CHECK(name.get_future().get() == "tide");
    }
    SECTION("with a failure") {
        name.set_result(tidegate::result<std::string>(std::make_exception_ptr(7)));
        CHECK_THROWS_AS(name.get_future().get(), int);
    }
}

TEST_CASE("a promise gives one future and one result", "[promise]") {
    promise<int> answer;
    auto first = answer.get_future();
    CHECK(test::code_thrown_by([&] { return answer.get_future(); }) == errc::no_state);
    CHECK(test::code_thrown_by([&] { answer.set_exception(nullptr); }) == errc::invalid_argument);

    answer.set_value(1);
    CHECK_FALSE(answer.valid());
    CHECK(test::code_thrown_by([&] { answer.set_value(2); }) == errc::no_state);
    CHECK(test::code_thrown_by([&] { answer.set_exception(std::exception()); }) == errc::no_state);
    CHECK(test::take(first).get() == 1);
}

TEST_CASE("an empty future says so", "[future]") {
    CHECK(test::code_thrown_by([] { return future<int>().is_ready(); }) == errc::no_state);
    CHECK(test::code_of(future<int>()) == errc::no_state);
    CHECK(test::code_thrown_by([] { return future<>().then(inline_executor{}, [] {}); }) ==
          errc::no_state);
}

TEST_CASE("a promise that is destroyed or overwritten breaks its future", "[promise]") {
    std::optional<promise<int>> owed(std::in_place);
    auto waiting = owed->get_future();
    SECTION("destroyed") { owed.reset(); }
    SECTION("overwritten") { *owed = promise<int>(); }

    CHECK(test::code_of(test::take(waiting)) == errc::broken_promise);
}

TEST_CASE("a promise whose future was never taken goes quietly, unless it failed", "[promise]") {
    const test::unread_failures unread;
    { const promise<int> unused; }
    promise<int>().set_value(1);
    promise<int>().set_exception(std::runtime_error("failed"));

    CHECK(unread.texts() == std::vector<std::string>{"failed"});
}

TEST_CASE("a value that throws on its way in fails the future", "[promise]") {
    struct brittle {
        brittle() = default;
        brittle(const brittle& /*other*/) { throw std::runtime_error("no copy"); }
    };
    promise<brittle> owed;
    owed.set_value(brittle());

    CHECK_THROWS_WITH(owed.get_future().get(), "no copy");
}

TEST_CASE("an inline continuation may destroy the promise that is setting it", "[promise]") {
    auto owed = std::make_unique<promise<int>>();
    auto next = owed->get_future().then(inline_executor{}, [&owed](int n) {
        owed.reset();
        return n + 1;
    });

    owed->set_value(1);
    CHECK(test::take(next).get() == 2);
}

TEST_CASE("a failure nobody reads reaches the hook once", "[future][hook]") {
    const test::unread_failures unread;
    promise<int> owed;
    auto dropped = owed.get_future();
    const auto fail = [&] { owed.set_exception(std::runtime_error("unread")); };

    SECTION("dropped after failing") { fail(); }
    SECTION("dropped before failing") {
        dropped = {};
        fail();
    }
    SECTION("at the end of a chain") {
        dropped = std::move(dropped).then(inline_executor{}, [](int n) { return n; });
        fail();
    }
    SECTION("returned by a detached continuation") {
        (void)tidegate::async(inline_executor{}, [&] { return std::move(dropped); });
        fail();
    }

    dropped = {};
    CHECK(unread.texts() == std::vector<std::string>{"unread"});
}

TEST_CASE("a failure that was read does not reach the hook", "[future][hook]") {
    const test::unread_failures unread;
    const auto failed = [] { return tidegate::make_failed_future(std::runtime_error("read")); };

    CHECK_THROWS_WITH(failed().get(), "read");
    (void)failed().recover(inline_executor{}, [](const std::exception_ptr&) {});
    (void)failed().handle(inline_executor{}, [](const tidegate::result<void>&) {});
    CHECK(unread.texts().empty());
}

TEST_CASE("get blocks an ordinary thread until the value or failure comes", "[future]") {
    const tidegate::thread_pool pool{1};
    const auto place = pool.get_executor();
    for (int i = 0; i < 200; ++i) {
        REQUIRE(tidegate::async(place, [i] { return i; }).get() == i);
        REQUIRE_THROWS_AS(tidegate::async(place, [i] { throw int{i}; }).get(), int);
    }
}

TEST_CASE("get on a pending future fails at once inside any executor's task", "[future]") {
    tidegate::mailbox main;
    tidegate::manual_executor manual;
    const tidegate::thread_pool pool{1};
    promise<int> owed;
    auto pending = owed.get_future();
    const auto refusal_on = [&](auto place) {
        auto attempt = tidegate::async(place, [&] { return std::move(pending).get(); });
        manual.poll();
        main.run_until(std::move(attempt));
    };

    const auto says_why = Matches(".*inside a task.*return the future.*");
    CHECK_THROWS_WITH(refusal_on(main.get_executor()), says_why);
    CHECK_THROWS_WITH(refusal_on(manual.get_executor()), says_why);
    CHECK_THROWS_WITH(refusal_on(pool.get_executor()), says_why);
    CHECK_THROWS_WITH(refusal_on(inline_executor{}), says_why);

    owed.set_value(7);
    CHECK(test::take(pending).get() == 7);
}

TEST_CASE("get on a pending future fails only while this thread owns an open mailbox", "[future]") {
    tidegate::mailbox main;
    const tidegate::thread_pool pool{1};
    promise<int> owed;
    auto pending = owed.get_future();
    const auto get = [&] { return std::move(pending).get(); };
    const auto get_from_pool = [&] {
        return tidegate::async(pool.get_executor(), [] { return 7; }).get();
    };

    CHECK(test::code_thrown_by(get) == errc::would_deadlock);
    CHECK_THROWS_WITH(get(), Contains("run_until"));
    CHECK(test::on_other_thread(get_from_pool) == 7);

    main.close();
    CHECK(get_from_pool() == 7);
    owed.set_value(0);
}
