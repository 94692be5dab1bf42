// The request queue, on Boost's ring. A lost wake-up shows as a deadlock.
#include "model.hpp"
// The library comes after the shim.
#include <optional>

#include <tidegate/channel/request_queue.hpp>
#include <tidegate/future/promise.hpp>

namespace model {
namespace {

struct sleepy_policy : tidegate::default_queue_policy {
    using waiting = tidegate::sleep_at_once;
};

using queue_type = tidegate::request_queue<parcel, sleepy_policy>;
using tidegate::drain_result;

constexpr int given_up = 9;

parcel value_or_given_up(tidegate::result<parcel> arrived) {
    return arrived ? std::move(arrived).value() : parcel(given_up);
}

/// A queue with one subtask. Requests are digits, and the consumer writes them down as a number.
struct line {
    explicit line(std::size_t capacity, std::function<void()> waker = {})
        : queue({.capacity = capacity}, std::move(waker)) {}
    ~line() {
        if (promised.valid()) promised.set_value(parcel(0));
    }

    void push_future() { subtask.push_when(std::move(awaited), &value_or_given_up); }
    drain_result drain() { return queue.drain(note, count_departure); }
    void flush() { queue.flush(note, count_departure); }

    /// Leaves the queue open, as closing would wake a consumer that had missed a wake-up.
    void take(int requests) {
        while (taken < requests) {
            queue.wait();
            (void)drain();
        }
    }

    void take_all() { queue.run(note, count_departure); }

    queue_type queue;
    queue_type::subtask subtask = queue.join();
    tidegate::promise<parcel> promised;
    tidegate::future<parcel> awaited = promised.get_future();
    int log = 0;
    int taken = 0;
    int departures = 0;
    std::function<void(tidegate::subtask_id, parcel)> note = [this](auto /*from*/, parcel got) {
        log = 10 * log + got.number();
        ++taken;
    };
    std::function<void(tidegate::subtask_id)> count_departure = [this](auto /*leaver*/) {
        ++departures;
    };
};

/// Returns false if the queue or the subtask was closed.
bool is_accepted(const std::function<void()>& push) {
    try {
        push();
        return true;
    } catch (const tidegate::error& refusal) {
        expect(refusal.code() == tidegate::errc::closed);
        return false;
    }
}

const check order_holds("a subtask's order holds across ring, overflow and futures", [] {
    line one(1);
    const auto push = [&] {
        one.subtask.push(parcel(1));
        one.subtask.push_control(parcel(2));
        one.push_future();
        one.subtask.push_control(parcel(4));
        one.subtask.push(parcel(5));
    };
    together({[&] { one.take(5); }, push, [&] { one.promised.set_value(parcel(3)); }});
    expect(one.log == 12345);
});

const check producers_get_room("producers that share a subtask all get room", [] {
    line one(1);
    const auto push_two = [&] {
        one.subtask.push(parcel(1));
        one.subtask.push(parcel(2));
    };
    together({[&] { one.take(3); }, push_two, [&] { one.subtask.push(parcel(3)); }});
    expect(one.log == 123 || one.log == 132 || one.log == 312);
});

const check room_before_future("a producer gets the room that was made before a pending future",
                               [] {
                                   line one(4);
                                   const auto push = [&] {
                                       one.subtask.push(parcel(1));
                                       one.push_future();
                                       for (const int digit : {3, 4, 5, 6})
                                           one.subtask.push(parcel(digit));
                                       one.promised.set_value(parcel(2));
                                   };
                                   together({[&] { one.take(6); }, push});
                                   expect(one.log == 123456);
                               });

const check status_shows_room("a lone producer may push once the status says it has room", [] {
    line one(1);
    one.subtask.push(parcel(1));
    const auto push = [&] {
        spin_until([&] { return !one.queue.status().subtasks.front().full; });
        expect(one.subtask.try_push(parcel(2)));
    };
    together({[&] { one.take(2); }, push});
});

const check futures_get_room("a producer that waits to queue a future gets room", [] {
    line one(1);
    one.push_future();
    one.awaited = tidegate::make_ready_future(parcel(2));
    together({[&] { one.take(2); }, [&] { one.push_future(); },
              [&] { one.promised.set_value(parcel(1)); }});
    expect(one.log == 12);
});

const check result_wakes_consumer("a future's result wakes a consumer that is going idle", [] {
    line one(1);
    one.push_future();
    together({[&] { one.take(1); }, [&] { one.promised.set_value(parcel(1)); }});
    expect(one.log == 1);
});

const check abandon_wakes_consumer("giving up a future wakes a consumer that is going idle", [] {
    line one(1);
    one.push_future();
    const auto abandon = [&] { one.subtask.abandon_futures(); };
    together({[&] { one.take(1); }, abandon, abandon});
    expect(one.log == given_up);
});

const check waker_is_called_once("the waker is called once for each time the consumer is idle", [] {
    atomic<int> calls{0};
    line one(2, [&] { expect(calls.fetch_add(1, std::memory_order_relaxed) == 0); });
    queue_type::subtask other = one.queue.join();
    const auto consume = [&] {
        while (one.taken < 3 || one.departures < 1) {
            spin_until([&] { return calls.exchange(0, std::memory_order_relaxed) == 1; });
            while (one.drain() == drain_result::more) yield();
        }
    };
    const auto push_and_leave = [&] {
        other.push_urgent(parcel(1));
        other.push(parcel(1));
        other.leave();
    };
    together({consume, [&] { one.subtask.push(parcel(1)); }, push_and_leave});
    expect(one.log == 111 && one.departures == 1);
});

const check urgent_goes_first("an urgent request goes before one that is pushed after it", [] {
    line one(1);
    const auto push = [&] {
        one.subtask.push_control(parcel(1));
        one.subtask.push_urgent(parcel(2));
        one.subtask.push_control(parcel(3));
    };
    together({[&] { one.take(3); }, push});
    expect(one.log == 123 || one.log == 213);
});

const check flush_covers_earlier("a flush takes every earlier push while others go on", [] {
    line one(2);
    signal has_pushed;
    const auto push = [&] {
        for (const int digit : {1, 2, 3}) one.subtask.push_control(parcel(digit));
        has_pushed.raise();
        for (const int digit : {4, 5}) one.subtask.push_control(parcel(digit));
    };
    const auto consume = [&] {
        one.flush();
        has_pushed.wait();
        one.flush();
        expect(one.taken >= 3);
        one.take(5);
    };
    together({consume, push});
    expect(one.log == 12345);
});

const check close_keeps_accepted("what was accepted before a close or a leave is delivered", [] {
    line one(1);
    int accepted = 0;
    const auto push = [&] {
        for (const int digit : {1, 2}) {
            if (is_accepted([&] { one.subtask.push(parcel(digit)); })) {
                accepted = 10 * accepted + digit;
            }
        }
    };
    together(
        {[&] { one.take_all(); }, push, [&] { one.queue.close(); }, [&] { one.subtask.leave(); }});
    expect(one.log == accepted && one.departures == 1);
});

const check close_keeps_ready("a close gives up no future that was ready before it", [] {
    line one(1);
    bool accepted = false;
    const auto complete_and_close = [&] {
        one.promised.set_value(parcel(1));
        one.queue.close();
    };
    together({[&] { one.take_all(); }, [&] { accepted = is_accepted([&] { one.push_future(); }); },
              complete_and_close});
    expect(one.log == (accepted ? 1 : 0));
});

const check cancel_destroys_once("a cancel frees every waiter and destroys each request once", [] {
    line one(1);
    const auto push = [&] {
        is_accepted([&] {
            one.subtask.push(parcel(1));
            one.push_future();
            one.subtask.push_urgent(parcel(2));
            one.subtask.push(parcel(3));
        });
    };
    together({[&] { one.take_all(); }, push, [&] { one.queue.cancel(); },
              [&] { one.promised.set_value(parcel(4)); }});
});

const check parts_outlive_queue("a subtask and a future may outlive their queue", [] {
    auto queue = std::make_unique<queue_type>(tidegate::queue_options{.capacity = 1});
    queue_type::subtask subtask = queue->join();
    tidegate::promise<parcel> promised;
    subtask.push_when(promised.get_future(), &value_or_given_up);
    const auto push_and_go = [&] {
        is_accepted([&] { subtask.push(parcel(1)); });
        subtask = {};
    };
    together({[&] { queue.reset(); }, push_and_go, [&] { promised.set_value(parcel(2)); }});
});

}  // namespace
}  // namespace model
