// Waking a thread takes tens of microseconds, and spinning burns CPU. A wait policy decides how
// long an executor's thread spins between running out of work and going to sleep.
//
//     tidegate::mailbox quick;  // uses adaptive_spin
//     tidegate::thread_pool frugal{4, tidegate::sleep_at_once{}};
#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <thread>
#include <utility>

#include <tidegate/core/detail/spin_lock.hpp>

namespace tidegate {

/// Tells, cheaply and without blocking, whether there is something to do.
using work_probe = std::function<bool()>;

/// `spin(has_work)` returns true if it saw work, or false to send the thread to sleep until some
/// comes. It does not throw. Each thread has its own copy of the policy. A pool also uses it to
/// pause for up to 64 probes after a burst, so it should spin between probes and not sleep.
template <class W>
concept wait_policy = std::copy_constructible<W> && requires(W& policy, const work_probe& probe) {
    { policy.spin(probe) } -> std::same_as<bool>;
};

/// Burns no CPU. A hop to an idle thread then costs a wake-up, some tens of microseconds.
struct sleep_at_once {
    static bool spin(const work_probe& /*has_work*/) noexcept { return false; }
};

/// The default. Spins a little longer than a wake-up takes while that keeps finding work, and
/// less and less while it does not.
class adaptive_spin {
public:
    bool spin(const work_probe& has_work) {
        // Two threads that both spin briefly would keep missing each other's wake-ups, so now
        // and then one tries at full length.
        const unsigned halvings = std::min(misses_ % retry_every, most_halvings);
        for (unsigned pauses = longest >> halvings; pauses > 0; --pauses) {
            detail::relax_cpu();
            // The thread that would bring work may be waiting for this very core.
            if (pauses % yield_every == yield_every / 2) std::this_thread::yield();
            if (has_work()) {
                misses_ = 0;
                return true;
            }
        }
        ++misses_;
        return false;
    }

private:
    static constexpr unsigned longest = 2048;
    static constexpr unsigned yield_every = 256;
    static constexpr unsigned most_halvings = 5;
    static constexpr unsigned retry_every = 64;

    unsigned misses_ = 0;
};

namespace detail {

using any_wait_policy = std::function<bool(const work_probe&)>;

template <class Wait>
any_wait_policy erase_wait_policy(Wait policy) {
    static_assert(
        wait_policy<Wait>,
        "tidegate: a wait policy must be copyable and have bool spin(const "
        "tidegate::work_probe&). Try tidegate::adaptive_spin or tidegate::sleep_at_once.");
    // A throw would unwind run_until while the future still points into its frame.
    return [policy](const work_probe& has_work) mutable noexcept { return policy.spin(has_work); };
}

}  // namespace detail
}  // namespace tidegate
