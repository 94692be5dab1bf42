// State that only one thread touches needs no lock. Other threads post tasks to that thread's
// mailbox, and the thread runs them when it chooses.
//
//     tidegate::mailbox main;
//     int total = 0;
//     auto done = tidegate::async(pool.get_executor(), [] { return 42; })
//                     .then(main.get_executor(), [&](int part) { total += part; });
//     main.run_until(std::move(done));
#pragma once

#include <chrono>
#include <concepts>
#include <type_traits>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/executor/wait_policy.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate {

/// Any thread posts; the thread that constructed the mailbox runs the mail, one task at a time.
/// If one post happens before another, on any threads, its task runs first.
///
/// Blocking: only `run_until` waits.
/// Lifetime: destruction drops the mail, and later hops fail with `errc::executor_closed`.
/// Destroy it on its own thread, or once that thread has stopped using it.
class mailbox : public detail::loop_holder {
public:
    template <class = detail::on_use>
    mailbox() : mailbox(adaptive_spin{}) {}

    /// `wait` is a `wait_policy`.
    template <class Wait>
        requires(!std::derived_from<Wait, detail::loop_holder> && !clock_source<Wait> &&
                 std::move_constructible<Wait>)
    explicit mailbox(Wait wait) : mailbox(std::chrono::steady_clock{}, std::move(wait)) {}

    /// Its timers follow `clock`.
    template <clock_source Clock, std::move_constructible Wait = adaptive_spin>
    explicit mailbox(Clock clock, Wait wait = {})
        : loop_holder(detail::erase_wait_policy(std::move(wait)), std::move(clock)) {}

    /// Runs mail until `pending` is ready, then returns its value or throws its failure.
    /// Owner only. Inside a task it throws `errc::would_deadlock` rather than wait.
    template <class W>
        requires waitable<std::remove_cvref_t<W>>
    auto run_until(W&& pending) {
        static_assert(std::constructible_from<std::remove_cvref_t<W>, W>,
                      "tidegate::mailbox::run_until uses the future up. Write "
                      "run_until(std::move(f)).");
        return loop().run_until(std::forward<W>(pending));
    }
};

}  // namespace tidegate
