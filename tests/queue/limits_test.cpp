// Overflow, misuse and the ways a subtask or a queue ends.
#include <optional>
#include <stdexcept>
#include <vector>

#include <tidegate/executor.hpp>

#include "queue/fixture.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/inline_limit.hpp"
#include "support/threads.hpp"

namespace queue_test {
namespace {

using test::code_thrown_by;

std::function<void()> during_push;

/// A transport from outside the library, which lets a test act in the middle of a push.
template <class Request>
struct interruptible : tidegate::mutex_transport<Request> {
    using tidegate::mutex_transport<Request>::mutex_transport;

    bool try_push(Request& pushed) {
        if (during_push) std::exchange(during_push, {})();
        return tidegate::mutex_transport<Request>::try_push(pushed);
    }
};

struct strict_policy : tidegate::default_queue_policy {
    template <class Request>
    using transport = interruptible<Request>;

    static constexpr auto producers = tidegate::producer_mode::one;
    static constexpr auto on_overflow = tidegate::overflow_mode::refuse;
};

std::function<void()> while_waiting;

/// Runs what other threads would do while a producer waits for room.
struct rival_policy : tidegate::default_queue_policy {
    struct waiting {
        static bool spin(const tidegate::work_probe& /*has_room*/) {
            while_waiting();
            return true;
        }
    };
};

}  // namespace

TEST_CASE("a producer that takes every free slot cannot starve one that waits", "[queue]") {
    tidegate::request_queue<int, rival_policy> queue{{.capacity = 2, .drain_limit = 1}};
    auto subtask = queue.join();
    const bool with_futures = GENERATE(false, true);
    const auto as_is = [](const tidegate::result<int>& data) { return data.value(); };
    int last = 0;
    const auto rival_pushes = [&] {
        ++last;
        REQUIRE((with_futures ? subtask.try_push_when(tidegate::make_ready_future(last), as_is)
                              : subtask.try_push(int{last})));
    };
    std::vector<int> taken;
    const auto take = [&](tidegate::subtask_id, int number) { taken.push_back(number); };
    while_waiting = [&] {
        REQUIRE(last < 100);
        (void)queue.drain(take);
        rival_pushes();
    };

    rival_pushes();
    rival_pushes();
    with_futures ? subtask.push_when(tidegate::make_ready_future(-1), as_is) : subtask.push(-1);
    queue.flush(take);
    CHECK(taken == std::vector{1, 2, 3, 4, -1});
    while_waiting = nullptr;
}

TEST_CASE("a full subtask refuses, consumes nothing, and leaves the others room", "[queue]") {
    fixture<strict_policy> f({.capacity = 1});
    push_all(f.a, {1});
    push_pending(f.a).set_value(numbered(2));

    request spare = numbered(3);
    tidegate::promise<request> data;
    auto future = data.get_future();
    // NOLINTBEGIN(bugprone-use-after-move)
    CHECK_FALSE(f.a.try_push(std::move(spare)));
    CHECK_THROWS_WITH(f.a.push(std::move(spare)), Contains("subtask 0 of a request queue is full"));
    CHECK_FALSE(f.a.try_push_when(std::move(future), &or_negative));
    CHECK(code_thrown_by([&] { f.a.push_when(std::move(future), &or_negative); }) ==
          errc::queue_full);
    f.b.push(std::move(spare));
    f.b.push_when(std::move(future), &or_negative);
    // NOLINTEND(bugprone-use-after-move)
    data.set_value(numbered(4));
    CHECK(f.drain() == "a1 a2 b3 b4");
}

TEST_CASE("a task, a handler and a mailbox's thread are refused instead of waiting", "[queue]") {
    fixture f({.capacity = 1});
    push_all(f.a, {1});
    push_all(f.b, {2});
    std::vector<std::error_code> codes;
    const auto try_to_wait = [&] {
        codes.push_back(code_thrown_by([&] { push_all(f.b, {3}); }));
        codes.push_back(code_thrown_by([&] { f.queue.wait(); }));
    };
    tidegate::task{try_to_wait}();
    {
        const tidegate::mailbox mine;
        try_to_wait();
    }
    f.react = [&](int number) {
        if (number == 1) try_to_wait();
    };
    CHECK(f.drain() == "a1 b2");
    REQUIRE(codes.size() == 6);
    for (std::size_t i = 0; i < codes.size(); ++i) {
        CHECK(codes[i] == (i % 2 == 0 ? errc::queue_full : errc::would_deadlock));
    }
}

TEST_CASE("a manual executor's thread is refused room, as it may run the consumer", "[queue]") {
    const tidegate::manual_executor mine;
    fixture f({.capacity = 1});
    push_all(f.a, {1});
    CHECK(code_thrown_by([&] { push_all(f.a, {2}); }) == errc::queue_full);
    CHECK(f.drain() == "a1");
}

TEST_CASE("a second producer is refused where the policy promises one", "[queue]") {
    fixture<strict_policy> f;
    std::error_code code;
    during_push = [&] { code = code_thrown_by([&] { push_all(f.a, {2}); }); };
    push_all(f.a, {1});
    CHECK(code == errc::wrong_thread);
    CHECK(f.drain() == "a1");
}

TEST_CASE("the consumer does not go idle under a push, and a push may throw", "[queue]") {
    fixture<strict_policy> f;
    push_all(f.a, {1});
    during_push = [&] { f.last = f.queue.drain(f.take, f.note_left); };
    push_all(f.a, {2});
    CHECK(f.last == drain_result::more);
    during_push = [] { throw std::bad_alloc(); };
    CHECK_THROWS_AS(push_all(f.a, {3}), std::bad_alloc);
    push_all(f.a, {4});
    CHECK(f.drain() == "a1 a2 a4");
}

TEST_CASE("misuse of a queue is named", "[queue]") {
    CHECK_THROWS_WITH(fixture({.capacity = 0}), Contains("capacity must be at least 1"));
    CHECK_THROWS_WITH(fixture({.capacity = ~std::size_t{0}}), Contains("capacity must be at most"));
    CHECK_THROWS_WITH(fixture({.turn = 0}), Contains("turn must be at least 1"));
    CHECK_THROWS_WITH(fixture({.drain_limit = 0}), Contains("drain_limit must be at least 1"));

    fixture f;
    CHECK(code_thrown_by([&] { f.a.push_when(tidegate::future<request>{}, &or_negative); }) ==
          errc::no_state);
    push_all(f.a, {1});
    f.b = {};
    CHECK(code_thrown_by([&] { push_all(f.b, {2}); }) == errc::no_state);
    f.react = [&](int) { CHECK(code_thrown_by([&] { f.drain(); }) == errc::wrong_thread); };
    CHECK(f.drain() == "a1 b.");
}

TEST_CASE("leaving delivers what is queued and does not wait for a future", "[queue]") {
    fixture f;
    auto late = push_pending(f.a);
    push_all(f.a, {2});
    CHECK(f.drain().empty());
    f.a.leave();
    request spare = numbered(3);
    for (const auto push :
         {&decltype(f.a)::push, &decltype(f.a)::push_control, &decltype(f.a)::push_urgent}) {
        CHECK(code_thrown_by([&] { (f.a.*push)(std::move(spare)); }) == errc::closed);
    }
    auto c = f.queue.join();
    c.push(std::move(spare));
    CHECK(f.drain() == "a-1 a2 c3 a.");
    late.set_value(numbered(1));
    CHECK(alive == 0);
}

TEST_CASE("close lets the rest finish and does not wait for a future", "[queue]") {
    fixture f;
    auto late = push_pending(f.a);
    push_all(f.b, {2});
    f.queue.close();
    f.queue.close();
    CHECK(code_thrown_by([&] { return f.queue.join(); }) == errc::closed);
    CHECK(code_thrown_by([&] { push_all(f.b, {3}); }) == errc::closed);
    f.queue.run(f.take, f.note_left);
    CHECK(f.log == "a-1 b2 a. b.");
    CHECK(f.queue.drain(f.take, f.note_left) == drain_result::finished);
    late.set_value(numbered(1));
    CHECK(alive == 0);
}

TEST_CASE("a close right after a push does not give up a future that was ready", "[queue]") {
    fixture<> f;
    tidegate::request_queue<request> queue({}, [&] {
        queue.close();
        queue.flush(f.take, f.note_left);
    });
    auto subtask = queue.join();
    subtask.push_when(tidegate::make_ready_future(numbered(1)), &or_negative);
    CHECK(f.log == "a1 a.");
}

TEST_CASE("a ready future is not given up when it is pushed from deep inline work", "[queue]") {
    fixture f;
    test::at_inline_limit([&] {
        f.a.push_when(tidegate::make_ready_future(numbered(1)), &or_negative);
        f.a.leave();
        CHECK(test::on_other_thread([&] { return f.flush(); }) == "a1 a.");
    });
}

TEST_CASE("cancel destroys each request once, from outside or inside a handler", "[queue]") {
    const bool from_handler = GENERATE(false, true);
    fixture f({.capacity = 2});
    push_all(f.a, {1, 2});
    f.a.push_control(numbered(3));
    push_pending(f.b).set_value(numbered(4));
    auto late = push_pending(f.b);
    f.react = [&](int) {
        f.b.push_urgent(numbered(5));
        f.queue.cancel();
    };
    if (from_handler) {
        CHECK(f.drain() == "a1");
    } else {
        f.react(0);
    }
    CHECK(alive == 0);
    f.queue.cancel();
    late.set_value(numbered(6));
    CHECK(f.drain() + f.flush() == "");
    CHECK(f.last == drain_result::finished);
    CHECK(alive == 0);
}

TEST_CASE("an idle consumer is woken to finish, and then the waker is let go", "[queue]") {
    for (const auto end :
         {&tidegate::request_queue<request>::close, &tidegate::request_queue<request>::cancel}) {
        const auto wakes = std::make_shared<int>(0);
        tidegate::request_queue<request> queue({}, [wakes] { ++*wakes; });
        (queue.*end)();
        CHECK(*wakes == 1);
        CHECK(wakes.use_count() == 1);
    }
}

TEST_CASE("subtasks and futures may outlive a queue that its own handler destroys", "[queue]") {
    const test::unread_failures unread;
    std::optional<tidegate::request_queue<request>> queue;
    queue.emplace(tidegate::queue_options{}, [] { throw std::runtime_error("waker"); });
    auto subtask = queue->join();
    push_all(subtask, {1, 2});
    auto late = push_pending(subtask);
    on_request destroy = [&](subtask_id, request) { queue.reset(); };
    on_left never;
    CHECK(queue->drain(destroy, never) == drain_result::finished);
    CHECK(alive == 0);
    CHECK(code_thrown_by([&] { push_all(subtask, {3}); }) == errc::closed);
    subtask = {};
    late.set_exception(std::make_exception_ptr(std::runtime_error("late")));
    CHECK(unread.texts() == std::vector<std::string>{"waker", "late"});
}

TEST_CASE("thousands of subtasks may join and leave", "[queue]") {
    fixture f;
    std::vector<tidegate::queue_subtask<request>> subtasks;
    for (int i = 0; i < 5000; ++i) subtasks.emplace_back(f.queue.join()).push(numbered(i));
    subtasks.clear();
    int taken = 0;
    f.react = [&](int) { ++taken; };
    f.drain();
    CHECK(taken == 5000);
    CHECK(f.queue.status().subtasks.size() == 2);
}

}  // namespace queue_test
