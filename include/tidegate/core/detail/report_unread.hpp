// Delivers a failure that nobody read, or a notice for the operator: to the hook, or to stderr.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/core/error.hpp>

namespace tidegate::detail {

struct hook_slot {
    /// One failure may be in thousands of futures, which are dropped at about the same time.
    using recent_failures = std::array<std::exception_ptr, 16>;

    std::mutex mutex;
    std::shared_ptr<const callback<void(std::exception_ptr)>> hook;
    recent_failures reported;
    std::size_t next_reported = 0;
    std::string last_printed;
    std::size_t repeats = 0;  // of the last line
};

TIDEGATE_PROCESS_WIDE inline hook_slot& the_hook_slot() {
    static auto* const slot = new hook_slot;  // outlives every future with static storage
    return *slot;
}

/// Prints a failure. If the same line repeats, prints only the 1st, the 1,000th, the 1,000,000th
/// and so on.
template <class = on_use>
void print_unread(const std::exception_ptr& failure, bool is_notice = false) {
    const std::string text = describe(failure);
    hook_slot& slot = the_hook_slot();
    const std::lock_guard lock(slot.mutex);
    slot.repeats = std::exchange(slot.last_printed, text) == text ? slot.repeats + 1 : 1;
    std::size_t rest = slot.repeats;
    while (rest % 1000 == 0) rest /= 1000;
    if (rest != 1) return;
    const std::string count =
        slot.repeats == 1 ? "" : " (" + std::to_string(slot.repeats) + " times so far)";
    const std::string line = is_notice ? std::string(without_prefix(text)) + count
                                       : "nobody read this failure" + count + ": " + text;
    (void)std::fprintf(stderr, "tidegate: %s\n", line.c_str());
}

/// Whether it may be a `stock_failure`, which is one object for any number of unrelated events.
template <class = on_use>
bool may_be_stock(const std::exception_ptr& failure) {
    const std::error_code code = error_code_of(failure);
    return code.category() == error_category() &&
           without_prefix(describe(failure)) == code.message();
}

template <class = on_use>
[[gnu::cold, gnu::noinline]] void report_unread(const std::exception_ptr& failure,
                                                bool is_notice = false) noexcept {
    const bool is_one_event = !may_be_stock(failure);
    std::exception_ptr forgotten;  // destroyed outside the lock
    hook_slot& slot = the_hook_slot();
    std::unique_lock lock(slot.mutex);
    if (is_one_event) {
        for (const std::exception_ptr& each : slot.reported) {
            if (each == failure) return;
        }
        forgotten =
            std::exchange(slot.reported[slot.next_reported++ % slot.reported.size()], failure);
    }
    const auto hook = slot.hook;
    lock.unlock();
    if (!hook) return print_unread(failure, is_notice);
    try {
        (*hook)(failure);
    } catch (...) {
        print_unread(failure, is_notice);
        print_unread(std::current_exception());
    }
}

/// For what the operator should know while the work goes on. The hook gets an `error`, as for any
/// other failure. Without a hook, the text is printed as it is.
template <class Use = on_use>
void report_notice(errc code, std::string_view text) {
    report_unread<Use>(make_failure(code, text), /*is_notice=*/true);
}

/// Keeps the `first` failure. A later `cause` goes to the hook, unless it has the same code.
template <class Use = on_use>
void keep_first(std::exception_ptr& first, const std::exception_ptr& cause) noexcept {
    if (!first) {
        first = cause;
    } else if (error_code_of(cause) != error_code_of(first)) {
        report_unread<Use>(cause);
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

}  // namespace tidegate::detail
