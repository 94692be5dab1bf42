// Tasks, and the executor that runs them on the spot.
#include <algorithm>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"

using tidegate::errc;
using tidegate::inline_executor;
using tidegate::task;

static_assert(sizeof(task) == sizeof(void*));
static_assert(tidegate::executor<inline_executor> && !tidegate::serial_executor<inline_executor>);
static_assert(tidegate::executor<tidegate::pool_executor> &&
              !tidegate::serial_executor<tidegate::pool_executor>);
static_assert(tidegate::serial_executor<tidegate::mailbox_executor>);
static_assert(!tidegate::executor<tidegate::mailbox> && !tidegate::executor<tidegate::thread_pool>);

TEST_CASE("a task runs once, and then holds nothing", "[task]") {
    const auto runs = std::make_shared<int>(0);
    task work([runs, step = std::make_unique<int>(1)] { *runs += *step; });
    REQUIRE(work);

    work();
    CHECK_FALSE(work);
    CHECK(runs.use_count() == 1);
    CHECK(test::code_thrown_by(work) == errc::no_state);
    CHECK(*runs == 1);
}

TEST_CASE("a task that is dropped releases its captures without running", "[task]") {
    const auto runs = std::make_shared<int>(0);
    task work([runs] { ++*runs; });
    work = task();

    CHECK(*runs == 0);
    CHECK(runs.use_count() == 1);
}

TEST_CASE("what a bare task throws goes to the hook, and the next task runs", "[task]") {
    const test::unread_failures unread;
    tidegate::mailbox main;
    main.get_executor().execute([] { throw std::runtime_error("lost?"); });
    main.get_executor().execute([] {});

    CHECK(main.poll() == 2);
    CHECK(unread.texts() == std::vector<std::string>{"lost?"});
}

TEST_CASE("every executor refuses an empty task", "[task]") {
    const tidegate::mailbox main;
    const tidegate::thread_pool pool{1};
    const auto refusal_of = [](auto place) {
        return test::code_thrown_by([&] { place.execute(task()); });
    };

    CHECK(refusal_of(main.get_executor()) == errc::no_state);
    CHECK(refusal_of(pool.get_executor()) == errc::no_state);
    CHECK(refusal_of(inline_executor{}) == errc::no_state);
}

TEST_CASE("the inline executor runs a task inside execute", "[inline_executor]") {
    std::string order;
    inline_executor::execute([&] {
        inline_executor::execute([&] { order += "inner "; });
        order += "outer";
    });
    CHECK(order == "inner outer");
}

TEST_CASE("inline work nests 32 deep, and the rest runs before the outermost call returns",
          "[inline_executor]") {
    int runs = 0;
    int depth = 0;
    int deepest = 0;
    std::function<void()> nest = [&] {
        deepest = std::max(deepest, ++depth);
        if (++runs < 1000) inline_executor::execute(nest);
        --depth;
    };

    inline_executor::execute(nest);
    CHECK(runs == 1000);
    CHECK(deepest == 32);
}
