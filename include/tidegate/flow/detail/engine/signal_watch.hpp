// Turns SIGINT and SIGTERM into a count that jobs can look at. It needs no thread.
#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <ctime>
#include <mutex>

#include <tidegate/core/detail/on_use.hpp>

namespace tidegate::detail {

/// While any of these exists, the two signals have its handler. The last one puts the earlier
/// handlers back.
template <class = on_use>
class signal_watch {
public:
    signal_watch() {
        const std::lock_guard lock(mutex);
        if (watchers++ != 0) return;
        first_signal = 0;
        struct sigaction ours {};
        ours.sa_handler = &on_signal;
        ours.sa_flags = SA_RESTART;
        for (std::size_t each = 0; each < signals.size(); ++each) {
            ::sigaction(signals[each], &ours, &earlier[each]);
        }
    }

    signal_watch(const signal_watch&) = delete;
    signal_watch& operator=(const signal_watch&) = delete;

    ~signal_watch() {
        const std::lock_guard lock(mutex);
        if (--watchers != 0) return;
        for (std::size_t each = 0; each < signals.size(); ++each) {
            ::sigaction(signals[each], &earlier[each], nullptr);
        }
    }

    [[nodiscard]] static bool has_signal() noexcept { return first_signal != 0; }

private:
    /// A later signal ends the process. A quick repeat does not, since `timeout` and shells send
    /// one signal both to a process and to its group.
    static void on_signal(int signal) noexcept {
        std::timespec now{};
        ::clock_gettime(CLOCK_MONOTONIC, &now);
        const long long milliseconds = 1000LL * now.tv_sec + now.tv_nsec / 1'000'000 + 1;
        long long first = 0;
        if (first_signal.compare_exchange_strong(first, milliseconds)) return;
        if (milliseconds - first < 1000) return;
        (void)std::signal(signal, SIG_DFL);
        (void)std::raise(signal);
    }

    static constexpr std::array<int, 2> signals{SIGINT, SIGTERM};
    static inline std::atomic<long long> first_signal = 0;  // when it came
    static inline std::mutex mutex;                         // guards the rest
    static inline std::size_t watchers = 0;
    static inline std::array<struct sigaction, 2> earlier{};
};

}  // namespace tidegate::detail
