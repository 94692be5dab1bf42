// Descriptors and signal masks that put themselves right again.
#pragma once

#include <cerrno>
#include <concepts>
#include <csignal>
#include <string>
#include <system_error>
#include <utility>

#include <pthread.h>
#include <unistd.h>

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

class descriptor {
public:
    explicit descriptor(int number = -1) noexcept : number_(number) {}
    descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    descriptor& operator=(descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~descriptor() {
        if (number_ >= 0) ::close(number_);
    }

    [[nodiscard]] int get() const noexcept { return number_; }

private:
    int number_;
};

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
