// Libraries built with -fvisibility=hidden still share one set of tidegate's process-wide state.
#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/future.hpp>

#include "library.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"
#include "support/threads.hpp"

using tidegate::errc;

namespace {

const library& either_library(int turn) { return turn % 2 == 0 ? left_library() : right_library(); }

}  // namespace

TEST_CASE("a future made in one library completes and is freed in another", "[libraries]") {
    const auto main = left_library().make_mailbox();
    auto promise = left_library().make_promise();
    auto sum = left_library().add_one_on(main->get_executor(), promise.get_future());

    right_library().set(std::move(promise), 6);
    main->poll();
    CHECK(right_library().get(sum) == 7);
}

TEST_CASE("one library refuses to block the thread of another's mailbox", "[libraries]") {
    const auto main = left_library().make_mailbox();
    auto promise = left_library().make_promise();
    auto pending = promise.get_future();

    CHECK_THROWS_AS(right_library().get(pending), tidegate::error);
    CHECK(test::code_thrown_by([&] { return right_library().get(pending); }) ==
          errc::would_deadlock);
    promise.set_value(0);
}

TEST_CASE("one library knows, and refuses to block, the thread of another's pool", "[libraries]") {
    const auto pool = left_library().make_pool();
    const auto place = pool->get_executor();
    auto promise = left_library().make_promise();
    auto pending = promise.get_future();

    CHECK(tidegate::async(place, [&] { return right_library().is_thread_of(*pool); }).get());
    CHECK(test::code_of(tidegate::async(place, [&] { return right_library().get(pending); })) ==
          errc::would_deadlock);
    promise.set_value(0);
}

TEST_CASE("libraries share one limit on the depth of inline work", "[libraries]") {
    int runs = 0;
    int depth = 0;
    int deepest = 0;
    std::function<void()> nest = [&] {
        deepest = std::max(deepest, ++depth);
        if (++runs < 1000) either_library(runs).run_inline(nest);
        --depth;
    };

    left_library().run_inline(nest);
    CHECK(runs == 1000);
    CHECK(deepest == 32);
}

TEST_CASE("a million continuations from two libraries settle on a small stack", "[libraries]") {
    constexpr int length = test::scaled(1'000'000);
    const bool closed = GENERATE(false, true);
    const test::unread_failures unread;
    library::number last;

    test::on_small_stack([&] {
        tidegate::mailbox main;
        auto first = left_library().make_promise();
        last = first.get_future();
        for (int i = 0; i < length; ++i) {
            last = either_library(i).add_one_on(main.get_executor(), std::move(last));
        }
        if (closed) main.close();
        right_library().set(std::move(first), 0);
        main.poll();
    });

    if (closed) {
        CHECK(test::code_of(test::take(last)) == errc::executor_closed);
    } else {
        CHECK(test::take(last).get() == length);
    }
    CHECK(unread.texts().empty());
}

TEST_CASE("a failure dropped in a library reaches the program's hook", "[libraries]") {
    const test::unread_failures unread;
    left_library().drop(tidegate::make_failed_future<int>(std::runtime_error("left")));
    right_library().drop(tidegate::make_failed_future<int>(std::runtime_error("right")));

    CHECK(unread.texts() == std::vector<std::string>{"left", "right"});
}
