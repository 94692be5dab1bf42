// However long a chain is, running it or dropping it fits in a 256 KiB stack.
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <stdexcept>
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

namespace {

constexpr int length = test::scaled(1'000'000);

/// Each link adds one to the value of `last`.
using link_maker = std::function<future<int>(future<int> last)>;

int add_one(int n) { return n + 1; }

future<int> chain_of(const link_maker& extend, future<int> last) {
    for (int i = 0; i < length; ++i) last = extend(std::move(last));
    return last;
}

future<int> inline_link(future<int> last) {
    return std::move(last).then(inline_executor{}, add_one);
}

future<int> link_on_the_users_inline_executor(future<int> last) {
    struct at_once {
        static void execute(tidegate::task work) { work(); }
    };
    return std::move(last).then(at_once{}, add_one);
}

future<int> link_that_sets_a_promise(future<int> last) {
    promise<int> next;
    auto sum = next.get_future();
    (void)std::move(last).handle(
        inline_executor{}, [next = std::move(next)](const tidegate::result<int>& n) mutable {
            n ? next.set_value(n.value() + 1) : next.set_exception(n.failure());
        });
    return sum;
}

future<int> link_that_returns_a_future(future<int> last) {
    return inline_link(tidegate::async(inline_executor{}, [&last] { return std::move(last); }));
}

future<int> link_through_when_all(future<int> last) {
    std::vector<future<int>> one;
    one.push_back(std::move(last));
    return tidegate::when_all(std::move(one)).then(inline_executor{}, [](std::vector<int> n) {
        return n.front() + 1;
    });
}

template <tidegate::executor Executor>
future<int> count_up(Executor place, int n) {
    if (n == length) return tidegate::make_ready_future(n);
    return tidegate::async(place, [place, n] { return count_up(place, n + 1); });
}

}  // namespace

TEST_CASE("a million continuations complete, fail or are abandoned on a small stack", "[depth]") {
    const link_maker extend =
        GENERATE(&inline_link, &link_on_the_users_inline_executor, &link_that_sets_a_promise,
                 &link_that_returns_a_future, &link_through_when_all);
    const test::unread_failures unread;
    std::optional<promise<int>> first(std::in_place);
    future<int> last;
    test::on_small_stack([&] { last = chain_of(extend, first->get_future()); });

    SECTION("complete") {
        test::on_small_stack([&] { first->set_value(0); });
        CHECK(test::take(last).get() == length);
    }
    SECTION("fail") {
        test::on_small_stack([&] { first->set_exception(std::runtime_error("first")); });
        CHECK_THROWS_WITH(test::take(last).get(), "first");
        CHECK(unread.texts().empty());
    }
    SECTION("abandoned at both ends") {
        test::on_small_stack([&] {
            last = {};
            first.reset();
        });
        CHECK(unread.texts().size() == 1);
    }
}

TEST_CASE("a million hops to a mailbox that is gone fail on a small stack", "[depth]") {
    const bool first_hop_was_queued = GENERATE(false, true);
    const test::unread_failures unread;
    future<int> last;

    test::on_small_stack([&] {
        promise<int> first;
        tidegate::mailbox main;
        const auto hop = [&](future<int> f) {
            return std::move(f).then(main.get_executor(), add_one);
        };
        last = chain_of(hop, first.get_future());
        if (!first_hop_was_queued) main.close();
        first.set_value(0);
    });
    CHECK(test::code_of(test::take(last)) == errc::executor_closed);
    CHECK(unread.texts().empty());
}

TEST_CASE("a million promises, each held by the last one's continuation, break on a small stack",
          "[depth]") {
    const auto holds_the_next = [](future<int> last) {
        promise<int> next;
        auto broken = next.get_future();
        (void)std::move(last).handle(inline_executor{}, [next = std::move(next)](const auto&) {});
        return broken;
    };
    future<int> last;

    test::on_small_stack([&] {
        promise<int> first;
        last = chain_of(holds_the_next, first.get_future());
    });
    CHECK(test::code_of(test::take(last)) == errc::broken_promise);
}

TEST_CASE("a loop that returns its next turn's future runs on a small stack", "[depth]") {
    const bool on_mailbox = GENERATE(false, true);
    int turns = 0;

    test::on_small_stack([&] {
        tidegate::mailbox main;
        turns = main.run_until(on_mailbox ? count_up(main.get_executor(), 0)
                                          : count_up(inline_executor{}, 0));
    });
    CHECK(turns == length);
}
