// A lock for sections of a few instructions, where parking a thread costs more than the wait.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace tidegate::detail {

/// Data written by different threads is kept this far apart. Two lines, as CPUs fetch pairs.
inline constexpr std::size_t cache_gap = 128;

inline void relax_cpu() noexcept {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
}

/// Costs one atomic exchange when free, where a mutex costs two. Nothing may block under it.
class spin_lock {
public:
    void lock() noexcept {
        // Acquire pairs with the release in unlock() and hands over the guarded data.
        while (held_.exchange(true, std::memory_order_acquire)) wait_until_free();
    }

    void unlock() noexcept { held_.store(false, std::memory_order_release); }

private:
    // A long wait means that the holder was pre-empted. Yielding lets it back in, and sleeping
    // does so even if it has a lower real-time priority.
    [[gnu::noinline]] void wait_until_free() const noexcept {
        constexpr unsigned spins = 128;
        constexpr unsigned yields = 16;
        for (unsigned turn = 0; held_.load(std::memory_order_relaxed); ++turn) {
            if (turn < spins) {
                relax_cpu();
            } else if (turn < spins + yields) {
                std::this_thread::yield();
            } else {
                std::this_thread::sleep_for(std::chrono::microseconds(50));
            }
        }
    }

    std::atomic<bool> held_{false};
};

}  // namespace tidegate::detail
