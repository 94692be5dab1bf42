// A test of a timeout should not have to sleep. So executors take their clock as an argument, and a
// test gives them one that it moves by hand.
//
//     tidegate::manual_clock clock;
//     tidegate::manual_executor loop{clock};
//     auto woken = tidegate::sleep_for(loop.get_executor(), 1h);
//     clock.advance(1h);
//     loop.poll();  // now `woken` is ready
#pragma once

#include <atomic>
#include <chrono>
#include <concepts>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate {

using duration = std::chrono::steady_clock::duration;
using time_point = std::chrono::steady_clock::time_point;

/// A monotonic clock: `std::chrono::steady_clock`, or `manual_clock` in tests. An executor keeps a
/// copy, and calls `now()` from any thread; it must not block or throw.
template <class C>
concept clock_source = requires(const C& clock) {
    { clock.now() } -> std::same_as<time_point>;
};

/// A clock that does not keep pace with real time, and so has to wake those who wait for it.
template <class C>
concept stepped_clock = clock_source<C> && requires(C& clock, std::function<void()> listener) {
    clock.on_advance(listener);
};

/// Starts at zero and moves only when told to. Copies show the same time, and any thread may read
/// or advance one.
class manual_clock {
public:
    template <class = detail::on_use>
    manual_clock() : shared_(std::make_shared<state>()) {}
    manual_clock(const manual_clock&) = default;  // and no move, which would leave it with no time
    manual_clock& operator=(const manual_clock&) = default;
    ~manual_clock() = default;

    [[nodiscard]] time_point now() const noexcept {
        return time_point(duration(shared_->ticks.load()));
    }

    /// Timers that this makes due run on their executors, not inside this call.
    template <class = detail::on_use>
    void advance(duration step) {
        if (step < duration::zero()) {
            detail::raise(errc::invalid_argument, "manual_clock::advance: time cannot go back");
        }
        shared_->ticks += step.count();
        const std::lock_guard lock(shared_->mutex);
        for (const auto& listener : shared_->listeners) listener();
    }

    /// `listener` is called after every advance, for as long as the clock lives.
    template <class = detail::on_use>
    void on_advance(callback<void()> listener) {
        const std::lock_guard lock(shared_->mutex);
        shared_->listeners.push_back(std::move(listener));
    }

private:
    struct state {
        std::atomic<duration::rep> ticks{0};
        std::mutex mutex;
        std::vector<callback<void()>> listeners;
    };

    std::shared_ptr<state> shared_;
};

namespace detail {

/// `start + delay`, where `duration::max()` means never and not an overflow.
constexpr time_point deadline_after(time_point start, duration delay) noexcept {
    if (delay <= duration::zero()) return start;
    return start > time_point::max() - delay ? time_point::max() : start + delay;
}

}  // namespace detail
}  // namespace tidegate
