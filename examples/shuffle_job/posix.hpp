// System calls that fail or are interrupted, and a signal mask that puts itself right again.
#pragma once

#include <cerrno>
#include <concepts>
#include <csignal>
#include <string>
#include <system_error>

#include <pthread.h>

namespace shuffle_job {

[[noreturn]] inline void throw_errno(const std::string& action, int number = errno) {
    throw std::system_error(number, std::generic_category(), "cannot " + action);
}

template <std::invocable Call>
auto uninterrupted(Call call) {
    for (;;) {
        const auto outcome = call();
        if (outcome >= 0 || errno != EINTR) return outcome;
    }
}

class signal_mask_guard {
public:
    signal_mask_guard() noexcept { pthread_sigmask(SIG_BLOCK, nullptr, &before_); }
    signal_mask_guard(const signal_mask_guard&) = delete;
    signal_mask_guard& operator=(const signal_mask_guard&) = delete;
    ~signal_mask_guard() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace shuffle_job
