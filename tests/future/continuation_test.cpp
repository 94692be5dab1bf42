// What `then`, `recover`, `handle` and `when_all` do with values, failures and returned futures.
#include <cstddef>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

using tidegate::errc;
using tidegate::future;
using tidegate::make_ready_future;
using tidegate::promise;

namespace {

constexpr tidegate::inline_executor here;

future<int> failed_with(const char* text) {
    return tidegate::make_failed_future<int>(std::runtime_error(text));
}

template <class T>
std::vector<future<T>> futures_of(std::vector<promise<T>>& promises) {
    std::vector<future<T>> futures;
    futures.reserve(promises.size());
    for (auto& each : promises) futures.push_back(each.get_future());
    return futures;
}

/// Sends `value` through every combinator, by callables that can only be moved.
template <class T>
T through_everything(T value) {
    tidegate::mailbox main;
    const tidegate::thread_pool pool{1};
    const auto place = main.get_executor();
    const auto move_only = [] { return std::vector<std::unique_ptr<int>>(1); };

    promise<T> source;
    std::vector<future<T>> one;
    one.push_back(
        source.get_future()
            .then(place, [key = move_only()](T v) { return make_ready_future(std::move(v)); })
            .recover(place, [key = move_only()](const std::exception_ptr&) { return T(); })
            .handle(place, [&pool, key = move_only()](tidegate::result<T> outcome) {
                return tidegate::async(pool.get_executor(), [r = std::move(outcome)]() mutable {
                    return std::move(r).value();
                });
            }));
    source.set_value(std::move(value));
    return std::move(main.run_until(tidegate::when_all(std::move(one))).front());
}

}  // namespace

TEST_CASE("then takes the value, and may change its type", "[then]") {
    auto text = make_ready_future().then(here, [] { return 6; }).then(here, [](int n) {
        return std::to_string(n + 1);
    });

    CHECK(test::take(text).get() == "7");
}

TEST_CASE("then takes a pointer to a member, and copies what a reference refers to", "[then]") {
    struct row {
        std::string key;
    };
    const std::string key(100, 'k');
    const auto key_of = [](const row& r) -> const std::string& { return r.key; };

    CHECK(make_ready_future(row{key}).then(here, key_of).get() == key);
    CHECK(make_ready_future(row{key}).then(here, &row::key).get() == key);
}

TEST_CASE("a failure passes then by, and a value passes recover by", "[then][recover]") {
    std::string called;
    auto last =
        failed_with("first")
            .then(here, [&](int) { return called += "then "; })
            .recover(here, [](const std::exception_ptr& e) { return tidegate::describe(e); })
            .recover(here, [&](const std::exception_ptr&) { return called += "recover"; });

    CHECK(test::take(last).get() == "first");
    CHECK(called.empty());
}

TEST_CASE("handle takes a value or a failure", "[handle]") {
    const auto text_of = [](const tidegate::result<int>& outcome) {
        return outcome ? std::to_string(outcome.value()) : tidegate::describe(outcome.failure());
    };

    CHECK(make_ready_future(7).handle(here, text_of).get() == "7");
    CHECK(failed_with("bad").handle(here, text_of).get() == "bad");
}

TEST_CASE("what a callable or a handler throws goes down the chain", "[then][recover][handle]") {
    const test::unread_failures unread;
    const auto throws = [](auto&&...) -> int { throw std::runtime_error("thrown"); };
    const auto throws_early = [](int) -> future<int> { throw std::runtime_error("thrown"); };

    CHECK_THROWS_WITH(tidegate::async(here, throws).get(), "thrown");
    CHECK_THROWS_WITH(make_ready_future(1).then(here, throws).get(), "thrown");
    CHECK_THROWS_WITH(make_ready_future(1).then(here, throws_early).get(), "thrown");
    CHECK_THROWS_WITH(failed_with("first").recover(here, throws).get(), "thrown");
    CHECK_THROWS_WITH(failed_with("first").handle(here, throws).get(), "thrown");
    CHECK(unread.texts().empty());
}

TEST_CASE("a returned future is waited for, whenever it settles and whoever reads it", "[then]") {
    const bool inner_settles_first = GENERATE(false, true);
    const bool read_from_the_start = GENERATE(false, true);
    const bool fails = GENERATE(false, true);
    const test::unread_failures unread;
    promise<void> outer;
    promise<int> inner;
    const auto settle_inner = [&] {
        fails ? inner.set_exception(std::runtime_error("inner")) : inner.set_value(7);
    };

    auto flat = outer.get_future().then(here, [&] { return inner.get_future(); });
    if (read_from_the_start) flat = std::move(flat).then(here, [](int n) { return n; });
    if (inner_settles_first) settle_inner();
    outer.set_value();
    CHECK(flat.is_ready() == inner_settles_first);
    if (!inner_settles_first) settle_inner();

    if (fails) {
        CHECK_THROWS_WITH(test::take(flat).get(), "inner");
    } else {
        CHECK(test::take(flat).get() == 7);
    }
    CHECK(unread.texts().empty());
}

TEST_CASE("recover and handle wait for a returned future too", "[recover][handle]") {
    const auto retry = [](const auto& /*failure*/) { return make_ready_future(7); };

    CHECK(failed_with("first").recover(here, retry).get() == 7);
    CHECK(failed_with("first").handle(here, retry).get() == 7);
}

TEST_CASE("returning an empty future fails the chain", "[then]") {
    CHECK(test::code_of(tidegate::async(here, [] { return future<int>(); })) == errc::no_state);
}

TEST_CASE("a continuation still runs once after its future is destroyed", "[then]") {
    tidegate::mailbox main;
    promise<void> later;
    int runs = 0;
    (void)later.get_future().then(main.get_executor(), [&runs] { ++runs; });

    later.set_value();
    main.poll();
    CHECK(runs == 1);
}

TEST_CASE("a callable's captures are gone before its result can be seen", "[then]") {
    const auto token = std::make_shared<int>();
    promise<void> start;
    auto holders = start.get_future().then(here, [token] {}).then(here, [&token] {
        return token.use_count();
    });

    start.set_value();
    CHECK(test::take(holders).get() == 1);
}

TEST_CASE("move-only values and callables pass through every combinator", "[then]") {
    std::vector<std::unique_ptr<int>> rows;
    rows.push_back(std::make_unique<int>(7));

    CHECK(*through_everything(test::take(rows)).at(0) == 7);
}

TEST_CASE("no combinator copies a value", "[then]") {
    struct counted {
        counted() = default;
        counted(const counted& other) : copies(other.copies + 1) {}
        counted(counted&&) noexcept = default;
        int copies = 0;
    };

    CHECK(through_everything(counted()).copies == 0);
}

TEST_CASE("when_all gives the values in input order, once all are there", "[when_all]") {
    std::vector<promise<int>> inputs(3);
    inputs[1].set_value(1);
    auto all = tidegate::when_all(futures_of(inputs));
    inputs[2].set_value(2);
    CHECK_FALSE(all.is_ready());

    inputs[0].set_value(0);
    CHECK(test::take(all).get() == std::vector{0, 1, 2});
}

TEST_CASE("when_all of nothing is ready at once", "[when_all]") {
    CHECK(tidegate::when_all(std::vector<future<bool>>()).get().empty());
    CHECK(tidegate::when_all(std::vector<future<void>>()).is_ready());
}

TEST_CASE("when_all waits out a failure, gives the first and reports the others", "[when_all]") {
    const test::unread_failures unread;
    std::vector<promise<void>> inputs(4);
    auto all = tidegate::when_all(futures_of(inputs));
    for (const std::size_t i : {3U, 1U, 2U}) {
        inputs[i].set_exception(std::runtime_error(std::to_string(i)));
    }
    CHECK_FALSE(all.is_ready());
    inputs[0].set_value();

    SECTION("read") {
        CHECK_THROWS_WITH(test::take(all).get(), "1");
        CHECK_THAT(unread.texts(), UnorderedEquals<std::string>({"2", "3"}));
    }
    SECTION("dropped") {
        all = {};
        CHECK_THAT(unread.texts(), UnorderedEquals<std::string>({"1", "2", "3"}));
    }
}

TEST_CASE("when_all refuses an empty future and loses no other's failure", "[when_all]") {
    const test::unread_failures unread;
    std::vector<future<int>> inputs(3);
    inputs.front() = failed_with("before");
    inputs.back() = failed_with("after");

    CHECK(test::code_thrown_by([&] { return tidegate::when_all(test::take(inputs)); }) ==
          errc::no_state);
    CHECK_THAT(unread.texts(), UnorderedEquals<std::string>({"before", "after"}));
}
