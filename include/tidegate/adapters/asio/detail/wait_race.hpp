// The race between a future and a cancellation, of which the first ends an Asio handler's wait.
#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <utility>

#include <tidegate/core/unread_failure.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/future.hpp>

namespace tidegate::detail {

/// Only the winner touches the `Waiter`, so a future that comes late may outlive the handler's
/// context. The winner calls `complete(outcome, must_be_read)`, and `Waiter::aborted()` gives the
/// outcome of a wait that was cancelled.
template <payload T, class Waiter>
class wait_race {
public:
    template <class Handler>
    wait_race(Handler handler, std::stop_source stop)
        : waiter(std::move(handler)), stop_(std::move(stop)) {}

    static void start(const std::shared_ptr<wait_race>& self, any_future auto source) {
        (void)std::move(source).handle(
            inline_executor{}, [self](result<T>&& outcome) { self->arrive(std::move(outcome)); });
    }

    /// With a stop source, it only asks the work to stop, and the future still ends the wait.
    void cancel() {
        if (stop_.stop_possible()) {
            stop_.request_stop();
        } else if (wins()) {
            waiter.complete(Waiter::aborted(), false);
        }
    }

    Waiter waiter;  // for others to use only before start()

private:
    // The flag publishes nothing: both sides were started after `waiter` was made.
    bool wins() noexcept { return !is_decided_.exchange(true, std::memory_order_relaxed); }

    void arrive(result<T>&& outcome) {
        const bool was_stopped = !outcome && is_cancellation(outcome.failure());
        if (wins()) {
            const bool must_be_read = !outcome && !was_stopped &&
                                      error_code_of(outcome.failure()) != errc::executor_closed;
            waiter.complete(
                was_stopped && stop_.stop_requested() ? Waiter::aborted() : std::move(outcome),
                must_be_read);
        } else if (!outcome && !was_stopped) {
            report_unread(outcome.failure());
        }
    }

    std::stop_source stop_;
    std::atomic<bool> is_decided_{false};
};

}  // namespace tidegate::detail
