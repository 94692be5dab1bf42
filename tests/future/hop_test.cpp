// Continuations run on the executor they name, or fail because it is gone, under any race.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <latch>
#include <memory>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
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
using tidegate::mailbox;
using tidegate::promise;
using tidegate::thread_pool;

namespace {

/// An executor from outside the library, which stands for any other.
struct any_executor {
    std::function<void(tidegate::task)> execute;
};

any_executor erased(tidegate::executor auto place) {
    return {[place](tidegate::task work) { place.execute(std::move(work)); }};
}

/// Waits without attaching anything, so that the future is ready for its first continuation.
void spin_until_ready(const auto& pending) {
    while (!pending.is_ready()) std::this_thread::yield();
}

/// Goes from pool to mailbox and back until one of them is gone.
future<void> bounce(tidegate::pool_executor io, tidegate::mailbox_executor home,
                    const std::shared_ptr<int>& token) {
    return tidegate::async(io, [token] {}).then(home, [=] { return bounce(io, home, token); });
}

/// Starts chains, lets them get under way, and throws.
void throw_among_hops(mailbox& main, thread_pool& io, std::vector<future<void>>& chains,
                      const std::shared_ptr<int>& token) {
    for (auto& chain : chains) chain = bounce(io.get_executor(), main.get_executor(), token);
    main.run_until(tidegate::async(io.get_executor(), [] { throw std::runtime_error("unwind"); }));
}

}  // namespace

TEST_CASE("a read on a pool continues on the main thread, finished already or not", "[hop]") {
    const bool finished_first = GENERATE(false, true);
    mailbox main;
    tidegate::confined<int> total{1};
    std::latch disk{1};
    const thread_pool io{2};

    auto read = tidegate::async(io.get_executor(), [&] {
        disk.wait();
        return io.owns_this_thread() ? 6 : 0;
    });
    if (finished_first) {
        disk.count_down();
        spin_until_ready(read);
    }
    auto done = std::move(read).then(main.get_executor(), [&](int n) { return *total += n; });
    if (!finished_first) disk.count_down();

    CHECK(*total == 1);
    CHECK(main.run_until(test::take(done)) == 7);
}

TEST_CASE("a continuation on the wrong executor cannot touch confined state", "[hop]") {
    tidegate::confined<int> total{1};
    const thread_pool io{1};
    auto done = tidegate::make_ready_future(6).then(io.get_executor(), [&](int n) { *total += n; });

    CHECK(test::code_of(test::take(done)) == errc::wrong_thread);
    CHECK(*total == 1);
}

TEST_CASE("between two pools, every hop lands on the pool named", "[hop]") {
    const std::array pools{thread_pool{1}, thread_pool{1}};
    const std::size_t first = GENERATE(0U, 1U);
    const thread_pool& from = pools.at(first);
    const thread_pool& to = pools.at(1 - first);
    const bool ready = GENERATE(false, true);

    auto landed = tidegate::async(from.get_executor(), [&] {
        promise<void> source;
        if (ready) source.set_value();
        auto hop = source.get_future().then(
            to.get_executor(), [&] { return to.owns_this_thread() && !from.owns_this_thread(); });
        if (!ready) source.set_value();
        return hop;
    });
    CHECK(test::take(landed).get());
}

TEST_CASE("every pairing of executors completes without anyone calling get", "[hop]") {
    mailbox main;
    tidegate::manual_executor manual;
    const thread_pool pool{1};
    const std::array places{erased(main.get_executor()), erased(main.get_urgent_executor()),
                            erased(manual.get_executor()), erased(pool.get_executor()),
                            erased(inline_executor{})};
    std::atomic<std::size_t> sum{0};

    for (const auto& first : places) {
        for (const auto& second : places) {
            (void)tidegate::async(first, [] { return 1U; }).then(second, [&](auto n) { sum += n; });
        }
    }
    while (sum < places.size() * places.size()) {
        if (main.poll() + manual.poll() == 0) std::this_thread::yield();
    }
    CHECK(sum == 25);
}

TEST_CASE("a failure hops like a value, so a skipped callable dies on its executor", "[hop]") {
    mailbox main;
    promise<void> source;
    const auto token = std::make_shared<int>();
    auto skipped = source.get_future().then(main.get_executor(), [token] {});

    test::on_other_thread([&] { source.set_exception(std::runtime_error("bad")); });
    CHECK(token.use_count() == 2);
    main.poll();
    CHECK(token.use_count() == 1);
    CHECK_THROWS_WITH(test::take(skipped).get(), "bad");
}

TEST_CASE("a hop to an executor that is closed, destroyed or replaced fails by name", "[hop]") {
    std::optional<mailbox> main(std::in_place);
    std::optional<thread_pool> pool(std::in_place, 1U);
    const auto place =
        GENERATE(true, false) ? erased(main->get_executor()) : erased(pool->get_executor());
    const test::unread_failures unread;
    const auto runs = std::make_shared<int>(0);
    promise<void> source;
    auto attached = source.get_future().then(place, [runs] { ++*runs; }).then(place, [] {});

    SECTION("closed") {
        main->close();
        pool->close();
    }
    SECTION("destroyed") {
        main.reset();
        pool.reset();
    }
    SECTION("replaced by another in the same storage") {
        main.emplace();
        pool.emplace(1U);
    }
    source.set_value();

    CHECK(test::code_of(test::take(attached)) == errc::executor_closed);
    CHECK(test::code_of(tidegate::async(place, [runs] { ++*runs; })) == errc::executor_closed);
    CHECK(*runs == 0);
    CHECK(runs.use_count() == 1);
    CHECK(unread.texts().empty());
}

TEST_CASE("a failure that cannot reach its handler's executor goes to the hook", "[hop]") {
    const test::unread_failures unread;
    auto handled = tidegate::make_failed_future(std::runtime_error("stranded"))
                       .recover(mailbox().get_executor(), [](const std::exception_ptr&) {});

    CHECK(test::code_of(test::take(handled)) == errc::executor_closed);
    CHECK(unread.texts() == std::vector<std::string>{"stranded"});
}

TEST_CASE("the user's own executor runs a continuation, or fails it by dropping it", "[hop]") {
    std::deque<tidegate::task> queue;
    const any_executor mine{[&](tidegate::task work) { queue.push_back(std::move(work)); }};
    auto run = tidegate::make_ready_future(6).then(mine, [](int n) { return n + 1; });
    auto dropped = tidegate::async(mine, [] {});
    CHECK_FALSE(run.is_ready());

    queue.front()();
    queue.clear();
    CHECK(test::take(run).get() == 7);
    CHECK(test::code_of(test::take(dropped)) == errc::executor_closed);
}

TEST_CASE("an executor that throws fails the future, and its reason goes to the hook", "[hop]") {
    const test::unread_failures unread;
    const any_executor full{[](const tidegate::task&) { throw std::runtime_error("full"); }};

    CHECK(test::code_of(tidegate::async(full, [] {})) == errc::executor_closed);
    CHECK(unread.texts() == std::vector<std::string>{"full"});
}

TEST_CASE("an exception unwinds a mailbox and a pool with hops in flight", "[hop]") {
    const test::unread_failures unread;
    const auto token = std::make_shared<int>();
    std::vector<future<void>> chains(50);
    const auto mailbox_first = [&] {
        mailbox main;
        thread_pool io{2};
        throw_among_hops(main, io, chains, token);
    };
    const auto pool_first = [&] {
        thread_pool io{2};
        mailbox main;
        throw_among_hops(main, io, chains, token);
    };

    for (int round = 0; round < 100; ++round) {
        REQUIRE_THROWS_WITH(round % 2 == 0 ? mailbox_first() : pool_first(), "unwind");
        REQUIRE(std::all_of(chains.begin(), chains.end(), [](future<void>& chain) {
            return chain.is_ready() && test::code_of(std::move(chain)) == errc::executor_closed;
        }));
        REQUIRE(token.use_count() == 1);
    }
    CHECK(unread.texts().empty());
}

TEST_CASE("a failure that races with its future's destruction is reported once", "[hop][race]") {
    constexpr std::size_t count = 5'000;
    const test::unread_failures unread;
    {
        const thread_pool pool{2};
        const auto io = pool.get_executor();
        const auto fail = [] { return tidegate::make_failed_future(std::runtime_error("raced")); };
        for (std::size_t i = 0; i < count; ++i) {
            auto flat = tidegate::async(io, fail);
            if (i % 8 == 0) spin_until_ready(flat);  // keeps the pool level with this thread
        }
    }
    CHECK(unread.texts().size() == count);
}

TEST_CASE("results that race with then, flattening and when_all each arrive once", "[hop][race]") {
    mailbox main;
    const thread_pool pool{2};
    const auto io = pool.get_executor();
    std::vector<int> expected(4);
    int wrong_rounds = 0;

    for (int round = 0; round < test::scaled(20'000); ++round) {
        std::iota(expected.begin(), expected.end(), round);
        std::vector<future<int>> parts;
        for (const int n : expected) {
            const auto inner = [io, n] { return tidegate::async(io, [n] { return n; }); };
            auto part = tidegate::async(io, inner);
            if (n % 2 == 0) part = std::move(part).then(inline_executor{}, std::identity());
            parts.push_back(std::move(part));
        }
        if (main.run_until(tidegate::when_all(std::move(parts))) != expected) ++wrong_rounds;
    }
    CHECK(wrong_rounds == 0);
}
