// Where a failure goes when nobody reads it, so that it cannot pass for success.
#pragma once

#include <concepts>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/core/visibility.hpp>

namespace tidegate {

/// Called on whichever thread drops the failure, and perhaps on several at once.
using unread_failure_hook = std::function<void(std::exception_ptr)>;

namespace detail {

struct hook_slot {
    std::mutex mutex;
    std::shared_ptr<const unread_failure_hook> hook;
};

TIDEGATE_PROCESS_WIDE inline hook_slot& the_hook_slot() {
    static auto* const slot = new hook_slot;  // outlives every future with static storage
    return *slot;
}

inline void print_unread(const std::exception_ptr& failure) {
    (void)std::fprintf(stderr, "tidegate: nobody read this failure: %s\n",
                       describe(failure).c_str());
}

[[gnu::cold, gnu::noinline]] inline void report_unread(const std::exception_ptr& failure) noexcept {
    hook_slot& slot = the_hook_slot();
    std::unique_lock lock(slot.mutex);
    const auto hook = slot.hook;
    lock.unlock();
    if (!hook) return print_unread(failure);
    try {
        (*hook)(failure);
    } catch (...) {
        print_unread(failure);
        print_unread(std::current_exception());
    }
}

/// Calls work that has no future to fail.
template <std::invocable Work>
void call_or_report(Work&& work) noexcept {
    try {
        std::forward<Work>(work)();
    } catch (...) {
        report_unread(std::current_exception());
    }
}

}  // namespace detail

/// Replaces the process's hook and returns the previous one. An empty hook is the default, which
/// prints `what()` to stderr.
inline unread_failure_hook set_unread_failure_hook(unread_failure_hook hook) {
    std::shared_ptr<const unread_failure_hook> other;
    if (hook) other = std::make_shared<const unread_failure_hook>(std::move(hook));
    {
        detail::hook_slot& slot = detail::the_hook_slot();
        const std::lock_guard lock(slot.mutex);
        slot.hook.swap(other);
    }
    return other ? *other : unread_failure_hook{};
}

}  // namespace tidegate
