// Turns Ctrl-C into a stop request.
#pragma once

#include <csignal>
#include <stop_token>
#include <thread>

#include <pthread.h>

namespace support {

/// Construct it before any other thread, which then inherits the blocked signals.
class interrupt_watch {
public:
    interrupt_watch() {
        sigemptyset(&signals_);
        sigaddset(&signals_, SIGINT);
        sigaddset(&signals_, SIGTERM);
        pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
        waiter_ = std::jthread([this] {
            int signal = 0;
            sigwait(&signals_, &signal);
            stop_.request_stop();
        });
    }

    interrupt_watch(const interrupt_watch&) = delete;
    interrupt_watch& operator=(const interrupt_watch&) = delete;

    ~interrupt_watch() {
        if (!stop_.stop_requested()) pthread_kill(waiter_.native_handle(), SIGINT);
    }

    [[nodiscard]] std::stop_token token() const noexcept { return stop_.get_token(); }

private:
    sigset_t signals_{};
    std::stop_source stop_;
    std::jthread waiter_;
};

}  // namespace support
