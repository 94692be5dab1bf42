// Joins, races and shared futures carry any value, and account for every failure once.
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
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
using tidegate::make_ready_future;
using tidegate::promise;

namespace {

/// Claims to be copyable, but a copy does not compile.
using parcel = std::vector<std::unique_ptr<int>>;
using texts = std::vector<std::string>;

parcel parcel_of(int n) {
    parcel made;
    made.push_back(std::make_unique<int>(n));
    return made;
}

future<parcel> ready_parcel(int n) { return make_ready_future(parcel_of(n)); }

future<void> failing(const char* text) {
    return tidegate::make_failed_future(std::runtime_error(text));
}

template <tidegate::payload T, class... Rest>
std::vector<future<T>> list_of(future<T> first, Rest... rest) {
    std::vector<future<T>> list;
    list.push_back(std::move(first));
    (list.push_back(std::move(rest)), ...);
    return list;
}

}  // namespace

TEST_CASE("when_all joins move-only and void values of different types", "[when_all]") {
    promise<> last;
    auto all = tidegate::when_all(ready_parcel(1), last.get_future(), make_ready_future(2));
    CHECK_FALSE(all.is_ready());
    last.set_value();
    const auto [first, nothing, third] = std::move(all).get();
    CHECK(*first.at(0) == 1);
    CHECK(third == 2);
}

TEST_CASE("a mixed when_all gives the first failure and reports the others", "[when_all]") {
    const test::unread_failures unread;
    promise<parcel> first;
    auto all = tidegate::when_all(first.get_future(), failing("second"), make_ready_future(2));
    CHECK_FALSE(all.is_ready());
    first.set_exception(std::runtime_error("first"));
    CHECK_THROWS_WITH(test::take(all).get(), "first");
    CHECK(unread.texts() == texts{"second"});
}

TEST_CASE("when_all_settled gives every outcome in order and reports none", "[when_all]") {
    const test::unread_failures unread;
    promise<parcel> first;
    auto all = tidegate::when_all_settled(list_of(first.get_future(), ready_parcel(2)));
    CHECK_FALSE(all.is_ready());
    first.set_exception(std::runtime_error("first"));
    const auto outcomes = std::move(all).get();
    CHECK(tidegate::describe(outcomes.at(0).failure()) == "first");
    CHECK(*outcomes.at(1).value().at(0) == 2);

    const auto [value, failed] = tidegate::when_all_settled(ready_parcel(3), failing("void")).get();
    CHECK(*value.value().at(0) == 3);
    CHECK(tidegate::describe(failed.failure()) == "void");
    CHECK(tidegate::when_all_settled(std::vector<future<parcel>>{}).get().empty());
    CHECK_FALSE(tidegate::settled(failing("alone")).get().has_value());
    CHECK(unread.texts().empty());
}

TEST_CASE("when_any gives the first to settle, and the lowest index among ready ones",
          "[when_any]") {
    const test::unread_failures unread;
    promise<parcel> slow;
    const auto won =
        tidegate::when_any(list_of(slow.get_future(), ready_parcel(1), ready_parcel(2))).get();
    CHECK(won.index == 1);
    CHECK(*won.value.at(0) == 1);
    slow.set_exception(std::runtime_error("late"));
    CHECK_THROWS_WITH(tidegate::when_any(list_of(failing("early"), make_ready_future())).get(),
                      "early");
    CHECK(unread.texts() == texts{"late"});
}

TEST_CASE("when_any stops the losers and does not report their cancellation", "[when_any]") {
    const test::unread_failures unread;
    const tidegate::manual_executor loop;
    std::stop_source losers;
    promise<> quick;
    auto slow =
        tidegate::sleep_for(loop.get_executor(), tidegate::duration::max(), losers.get_token());
    auto first = tidegate::when_any(list_of(std::move(slow), quick.get_future()), losers);
    CHECK(loop.pending_timers() == 1);
    quick.set_value();
    CHECK(test::take(first).get().index == 1);
    CHECK(loop.pending_timers() == 0);
    CHECK(unread.texts().empty());
}

TEST_CASE("when_any refuses no inputs and an empty future", "[when_any]") {
    CHECK(test::code_thrown_by([] { return tidegate::when_any(std::vector<future<void>>{}); }) ==
          errc::invalid_argument);
    CHECK(test::code_thrown_by([] { return tidegate::when_any(list_of(future<void>{})); }) ==
          errc::no_state);
}

TEST_CASE("readers of a shared future see one value, in order, on their executor", "[shared]") {
    tidegate::manual_executor loop;
    promise<parcel> source;
    const tidegate::shared_future shared(source.get_future());
    std::vector<int> order;
    const auto read_as = [&](int reader) {
        return shared.then(loop.get_executor(), [&order, reader](const parcel& value) {
            order.push_back(reader);
            return &value;
        });
    };
    auto early = list_of(read_as(1));
    early.push_back(read_as(2));
    CHECK(test::code_thrown_by([&] {
              tidegate::async(inline_executor{}, [&] { shared.get(); }).get();
          }) == errc::would_deadlock);
    source.set_value(parcel_of(5));
    early.push_back(read_as(3));
    CHECK(order.empty());
    loop.poll();
    CHECK(order == std::vector{1, 2, 3});
    for (auto& reader : early) CHECK(test::take(reader).get() == &shared.get());
}

TEST_CASE("a shared failure reaches each reader, or else the hook once", "[shared]") {
    const test::unread_failures unread;
    {
        const tidegate::shared_future read(failing("read"));
        CHECK_THROWS_WITH(read.get(), "read");
        CHECK_THROWS_WITH(read.get_future().get(), "read");
        CHECK_THROWS_WITH(read.then(inline_executor{}, [] {}).get(), "read");
        const std::vector copies(3, tidegate::shared_future(failing("ignored")));
    }
    CHECK(unread.texts() == texts{"ignored"});
}

TEST_CASE("move-only work and values pass through timeouts and retries", "[timeout][retry]") {
    tidegate::mailbox main;
    const auto place = main.get_executor();
    const auto never = tidegate::duration::max();
    const auto work = [place](int n) {
        return [place, held = std::make_unique<int>(n)](const std::stop_token&) {
            return tidegate::async(place, [n = *held] { return parcel_of(n); });
        };
    };
    CHECK(*main.run_until(tidegate::timeout(place, never, work(1))).at(0) == 1);
    CHECK(*main.run_until(tidegate::retry(place, {.deadline = never}, work(2))).at(0) == 2);
    CHECK(*main.run_until(tidegate::abandon_after(place, never, work(3)({}))).at(0) == 3);
}

TEST_CASE("when_any and a shared future may race with their producers", "[when_any][shared]") {
    const tidegate::thread_pool pool(2);
    const auto produce = [&](int n) {
        return tidegate::async(pool.get_executor(), [n] { return parcel_of(n); });
    };
    const auto open = [](const parcel& value) { return *value.at(0); };
    for (int round = 0; round < test::scaled(20'000); ++round) {
        const auto won = tidegate::when_any(list_of(produce(0), produce(1))).get();
        REQUIRE(static_cast<std::size_t>(open(won.value)) == won.index);

        const tidegate::shared_future shared(produce(round));
        auto other = tidegate::async(pool.get_executor(),
                                     [=] { return shared.then(inline_executor{}, open); });
        REQUIRE(open(shared.get()) == round);
        REQUIRE(test::take(other).get() == round);
    }
}
