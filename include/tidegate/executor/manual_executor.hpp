// A test of asynchronous code must be able to look between two steps. On a manual executor, nothing
// runs until the test says so.
//
//     tidegate::manual_executor loop;
//     auto answer = tidegate::async(loop.get_executor(), [] { return 42; });
//     assert(!answer.is_ready());
//     loop.run_one();
//     assert(answer.is_ready());
#pragma once

#include <utility>

#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/mailbox_executor.hpp>

namespace tidegate {

/// A mailbox that is stepped by hand and never waits. It fits wherever a mailbox does, but a full
/// `keyed_runner` on it throws `errc::queue_full` instead of running tasks behind the test's back.
class manual_executor : public detail::loop_holder {
public:
    /// Its time stands still.
    template <class = detail::on_use>
    manual_executor() : manual_executor(manual_clock{}) {}

    explicit manual_executor(clock_source auto clock) : loop_holder(nullptr, std::move(clock)) {}

    /// Runs the next task; false if there is none. Owner only.
    bool run_one() { return loop().poll(1) == 1; }
};

}  // namespace tidegate
