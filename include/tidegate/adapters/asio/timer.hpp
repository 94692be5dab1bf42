// Asio's own timer may be used by one thread at a time, but a stop request may come from any. This
// timer may be cancelled on any thread.
//
//     const tidegate::asio_executor place{context.get_executor()};
//     const auto warning = place.execute_at(place.now() + 5s, [] { log("slow"); });
//     std::jthread other([warning] { warning.cancel(); });
#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>  // before Asio 1.74, which uses this and <exception> without including them

#include <boost/asio/basic_waitable_timer.hpp>

#include <tidegate/core/clock.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {

/// What `asio_executor::execute_at` returns. Destroying the handle leaves the timer set, and the
/// handle may outlive the context.
template <std::copy_constructible Inner>
class asio_timer {
public:
    asio_timer() noexcept = default;

    asio_timer(const Inner& place, time_point deadline, task work)
        : state_(std::make_shared<state>()) {
        state_->work = std::move(work);
        state_->alarm.emplace(place, deadline).async_wait(on_expiry(state_));
    }

    /// Destroys the task if it has not started. Any thread; logarithmic time.
    bool cancel() const noexcept { return state_ && static_cast<bool>(state_->disarm()); }

private:
    using clock = std::chrono::steady_clock;
    using alarm_type =
        boost::asio::basic_waitable_timer<clock, boost::asio::wait_traits<clock>, Inner>;

    struct state {
        /// Gives the task to the first who asks, and leaves nothing that refers to the context.
        task disarm() noexcept {
            const std::lock_guard lock(mutex);
            alarm.reset();
            return std::move(work);
        }

        std::mutex mutex;
        std::optional<alarm_type> alarm;
        task work;
    };

    class on_expiry {
    public:
        explicit on_expiry(std::shared_ptr<state> armed) noexcept : state_(std::move(armed)) {}
        on_expiry(on_expiry&&) noexcept = default;

        // A context that shuts down destroys its handlers without calling them.
        ~on_expiry() {
            if (state_) state_->disarm();
        }

        // The wait fails only after `cancel`, which has taken the task.
        void operator()(const boost::system::error_code& /*aborted*/) {
            if (task due = std::exchange(state_, nullptr)->disarm()) due();
        }

    private:
        std::shared_ptr<state> state_;
    };

    std::shared_ptr<state> state_;
};

}  // namespace tidegate
