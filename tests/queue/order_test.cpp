// What the consumer gets, and in which order.
#include <stdexcept>
#include <vector>

#include "queue/fixture.hpp"
#include "support/catch.hpp"

namespace queue_test {

TEST_CASE("each subtask's requests keep their order as its ring goes round", "[queue]") {
    fixture f;
    for (int lap = 0; lap < 5; ++lap) {
        push_all(f.a, {1, 2, 3});
        push_all(f.b, {4});
        CHECK(f.drain() == "a1 a2 a3 b4");
    }
    CHECK(alive == 0);
}

TEST_CASE("a pending future delays only its own subtask", "[queue]") {
    fixture f;
    push_all(f.a, {1});
    auto first = push_pending(f.a);
    auto second = push_pending(f.a);
    push_all(f.a, {4});
    push_all(f.b, {5, 6, 7});
    CHECK(f.drain() == "a1 b5 b6 b7");
    CHECK(f.last == drain_result::idle);

    second.set_exception(std::make_exception_ptr(std::runtime_error("no data")));
    CHECK(f.drain().empty());
    const int wakes = f.wakes;
    first.set_value(numbered(2));
    CHECK(f.wakes == wakes + 1);
    CHECK(f.drain() == "a2 a-2 a4");
}

TEST_CASE("abandoning futures frees what is behind them, and spares later ones", "[queue]") {
    fixture f;
    auto given_up = push_pending(f.a);
    push_pending(f.a).set_value(numbered(2));
    CHECK(f.drain().empty());
    f.a.abandon_futures();
    CHECK(f.wakes == 2);
    auto later = push_pending(f.a);
    CHECK(f.drain() == "a-1 a2");
    given_up.set_value(numbered(1));
    later.set_value(numbered(3));
    CHECK(f.drain() == "a3");
    CHECK(alive == 0);
}

TEST_CASE("urgent requests go first, even in the middle of a turn or past a future", "[queue]") {
    fixture f;
    push_all(f.a, {1, 2, 3, 4});
    auto pending = push_pending(f.b);
    f.a.push_urgent(numbered(7));
    f.b.push_urgent(numbered(8));
    f.react = [&](int number) {
        if (number == 2) f.b.push_urgent(numbered(9));
    };
    CHECK(f.drain() == "a7 b8 a1 a2 b9 a3 a4");
    pending.set_value(numbered(0));
}

TEST_CASE("control requests are accepted behind a full ring and keep their place", "[queue]") {
    fixture f({.capacity = 2, .turn = 1, .drain_limit = 1});
    push_all(f.a, {1, 2});
    f.a.push_control(numbered(3));
    for (const int number : {4, 5, 6}) {
        tidegate::promise<request> data;
        f.a.push_control_when(data.get_future(), &or_negative);
        data.set_value(numbered(number));
    }
    CHECK(f.queue.drain(f.take, f.note_left) == drain_result::more);
    push_all(f.a, {7});
    f.a.push_control(numbered(8));
    CHECK(f.drain() == "a1 a2 a3 a4 a5 a6 a7 a8");
}

TEST_CASE("a flood delays another subtask by one turn, and cannot prolong a drain", "[queue]") {
    fixture f({.capacity = 8, .turn = 2, .drain_limit = 7});
    push_all(f.a, {1, 1, 1, 1});
    f.react = [&](int number) {
        if (f.log.empty()) push_all(f.b, {2});
        if (number == 1) push_all(f.a, {1});
    };
    CHECK(f.queue.drain(f.take, f.note_left) == drain_result::more);
    CHECK(f.log == "a1 a1 b2 a1 a1 a1 a1");
}

TEST_CASE("the waker is called once for each spell of idleness", "[queue]") {
    fixture f({.drain_limit = 2});
    CHECK(f.wakes == 0);
    push_all(f.a, {1, 2, 3});
    f.b.push_urgent(numbered(4));
    CHECK(f.queue.drain(f.take, f.note_left) == drain_result::more);
    push_all(f.b, {5});
    CHECK(f.wakes == 1);
    f.drain();
    f.b.push_urgent(numbered(6));
    CHECK(f.wakes == 2);
    f.drain();
    f.b.leave();
    CHECK(f.wakes == 3);
    f.drain();
    f.b.leave();
    CHECK(f.wakes == 3);
}

TEST_CASE("a flush takes what was queued before it, past every limit, and no more", "[queue]") {
    fixture f({.capacity = 4, .turn = 1, .drain_limit = 1});
    push_all(f.a, {1, 2, 3, 4});
    f.a.push_control(numbered(5));
    push_all(f.b, {6});
    auto pending = push_pending(f.b);
    push_all(f.b, {8});
    f.b.push_urgent(numbered(0));
    f.react = [&](int) { f.a.push_control(numbered(9)); };
    CHECK(f.flush() == "b0 a1 a2 a3 a4 a5 b6");
    CHECK(f.queue.status().subtasks[0].queued == 7);
    pending.set_value(numbered(7));
}

TEST_CASE("a handler's flush takes the others' requests and keeps its own in order", "[queue]") {
    fixture f;
    push_all(f.a, {1, 2});
    push_all(f.b, {3, 4});
    f.b.leave();
    f.react = [&](int number) {
        if (number == 1) f.queue.flush(f.take, f.note_left);
    };
    CHECK(f.drain() == "b3 b4 b. a1 a2");
}

TEST_CASE("flush_while leaves each subtask's first unwanted request in place", "[queue]") {
    fixture f;
    push_all(f.a, {1, 7, 2});
    push_all(f.b, {3});
    push_pending(f.b).set_value(numbered(8));
    auto c = f.queue.join();
    c.push_urgent(numbered(9));
    c.leave();
    f.queue.flush_while([](subtask_id, const request& next) { return *next < 5; }, f.take,
                        f.note_left);
    CHECK(std::exchange(f.log, {}) == "a1 b3");
    CHECK(f.drain() == "c9 a7 a2 b8 c.");
}

TEST_CASE("a departure that a flush has told is not told again", "[queue]") {
    fixture f;
    f.b.leave();
    CHECK(f.flush() == "b.");
    CHECK(f.drain().empty());
    CHECK(f.queue.status().subtasks.size() == 1);
}

TEST_CASE("a handler or a maker that throws costs only its own request", "[queue]") {
    fixture f;
    push_all(f.a, {1, 2, 3});
    tidegate::promise<request> data;
    f.a.push_when(
        data.get_future(),
        +[](const tidegate::result<request>&) -> request { throw std::range_error(""); });
    data.set_value(numbered(4));
    push_all(f.a, {5});
    f.react = [](int number) {
        if (number == 2) throw std::domain_error("");
    };
    CHECK_THROWS_AS(f.drain(), std::domain_error);
    CHECK_THROWS_AS(f.drain(), std::range_error);
    CHECK(f.drain() == "a1 a3 a5");
    CHECK(alive == 0);
}

TEST_CASE("status says which subtask holds what", "[queue]") {
    fixture f;
    auto pending = push_pending(f.a);
    push_all(f.a, {1, 2, 3, 4});
    f.drain();
    f.b.push_urgent(numbered(5));
    f.b.leave();
    const tidegate::queue_status status = f.queue.status();
    REQUIRE(status.subtasks.size() == 2);
    const auto fields = [](const tidegate::subtask_status& of) {
        return std::vector<std::size_t>{of.id,   of.queued, of.futures, of.waits_for_future,
                                        of.full, of.left};
    };
    CHECK(fields(status.subtasks[0]) == std::vector<std::size_t>{0, 5, 1, 1, 1, 0});
    CHECK(fields(status.subtasks[1]) == std::vector<std::size_t>{1, 0, 0, 0, 0, 1});
    CHECK((status.urgent == 1 && !status.closed && !status.consumer_idle));
    pending.set_value(numbered(0));
}

}  // namespace queue_test

TEST_CASE("a failed result from a handler leaves the call that ran it", "[queue]") {
    tidegate::request_queue<int> queue;
    auto subtask = queue.join();
    subtask.push(1);
    const auto refuse = [](tidegate::subtask_id, int) {
        return tidegate::result<void>::of([] { throw std::runtime_error("disk full"); });
    };
    CHECK_THROWS_WITH(queue.drain(refuse), "disk full");
}
