// Posting, sleeping, waking and closing. A lost wake-up shows as a deadlock.
#include "model.hpp"
// The library comes after the shim.
#include <chrono>
#include <optional>

#include <tidegate/executor/mailbox.hpp>
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/future/promise.hpp>

namespace model {
namespace {

using tidegate::mailbox;
using tidegate::sleep_at_once;

/// A task that must be run or dropped, once.
tidegate::task errand(std::function<void()> work) {
    return [work = std::move(work), proof = parcel(0)] { work(); };
}

const check mail_wakes_owner("mail wakes its owner and keeps the order of posting", [] {
    mailbox box{sleep_at_once{}};
    tidegate::promise<parcel> done;
    auto all_ran = done.get_future();
    int log = 0;
    const auto note = [&](int digit) {
        return errand([&, digit] {
            log = 10 * log + digit;
            if (log > 100) done.set_value(parcel(log));
        });
    };
    signal first_is_posted;
    const auto own = [&] {
        first_is_posted.wait();
        box.get_executor().execute(note(2));
        const int order = box.run_until(std::move(all_ran)).number();
        expect(order == 123 || order == 132 || order == 312);
    };
    const auto post = [&] {
        box.get_executor().execute(note(1));
        first_is_posted.raise();
    };
    together({own, post, [&] { box.get_urgent_executor().execute(note(3)); }});
});

const check result_wakes_owner("a result from another thread ends run_until", [] {
    mailbox box{sleep_at_once{}};
    tidegate::promise<parcel> done;
    auto result = done.get_future();
    together({[&] { expect(box.run_until(std::move(result)).number() == 7); },
              [&] { done.set_value(parcel(7)); }});
});

const check stale_handle_drops("a handle that outlives its mailbox reaches no other", [] {
    std::optional<mailbox> old(std::in_place, sleep_at_once{});
    const tidegate::mailbox_executor stale = old->get_executor();
    signal is_gone;
    const auto reuse = [&] {
        is_gone.wait();
        mailbox next{sleep_at_once{}};
        yield();
        expect(next.poll() == 0);
    };
    const auto post = [&] {
        expect(!stale.running_in_this_thread());
        stale.execute(errand([] {}));
    };
    const auto destroy = [&] {
        old.reset();
        is_gone.raise();
        stale.execute(errand([] {}));
    };
    together({destroy, reuse, post});
});

const check clock_wakes_owner("a timer fires when another thread moves the clock", [] {
    constexpr std::chrono::seconds delay{1};
    tidegate::manual_clock clock;
    mailbox box{clock, sleep_at_once{}};
    tidegate::promise<parcel> done;
    auto fired = done.get_future();
    int written_before = 0;
    const auto set_timer = [&] {
        (void)box.get_executor().execute_at(
            tidegate::time_point(delay), errand([&] { done.set_value(parcel(written_before)); }));
    };
    const auto advance = [&] {
        written_before = 7;
        clock.advance(delay);
    };
    together({[&] { expect(box.run_until(std::move(fired)).number() == 7); }, set_timer, advance});
});

const check blocked_task_holds_none("a task that blocks holds back no other in a pool", [] {
    signal second_ran;
    signal first_ran;
    tidegate::thread_pool pool{2, sleep_at_once{}};
    pool.get_executor().execute(errand([&] {
        second_ran.wait();
        first_ran.raise();
    }));
    pool.get_executor().execute(errand([&] { second_ran.raise(); }));
    first_ran.wait();
});

const check close_finishes_queue("a pool that closes runs every task that it accepted", [] {
    bool ran = false;
    {
        tidegate::thread_pool pool{1, sleep_at_once{}};
        const tidegate::pool_executor place = pool.get_executor();
        const auto post_and_close = [&] {
            place.execute(errand([&] { ran = true; }));
            pool.close();
        };
        together({post_and_close, [&] { place.execute(errand([] {})); }});
    }
    expect(ran);
});

}  // namespace
}  // namespace model
