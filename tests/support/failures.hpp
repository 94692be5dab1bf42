// Reads failures in tests: their codes, and those that reach the hook.
#pragma once

#include <concepts>
#include <exception>
#include <mutex>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>

namespace test {

/// The code of the std::system_error that `work` throws; empty if it throws nothing.
template <std::invocable Work>
std::error_code code_thrown_by(Work&& work) {
    try {
        (void)std::forward<Work>(work)();
    } catch (const std::system_error& failure) {
        return failure.code();
    }
    return {};
}

/// The code that a ready future failed with; empty if it has a value.
std::error_code code_of(tidegate::waitable auto ready) {
    return code_thrown_by([&] { return std::move(ready).get(); });
}

/// Collects the text of the failures that nobody reads, for as long as it lives.
class unread_failures {
public:
    unread_failures()
        : previous_(tidegate::set_unread_failure_hook([this](const std::exception_ptr& failure) {
              const std::lock_guard lock(mutex_);
              texts_.push_back(tidegate::describe(failure));
          })) {}
    unread_failures(const unread_failures&) = delete;
    unread_failures& operator=(const unread_failures&) = delete;
    ~unread_failures() { tidegate::set_unread_failure_hook(std::move(previous_)); }

    std::vector<std::string> texts() const {
        const std::lock_guard lock(mutex_);
        return texts_;
    }

private:
    mutable std::mutex mutex_;
    std::vector<std::string> texts_;
    tidegate::unread_failure_hook previous_;
};

}  // namespace test
