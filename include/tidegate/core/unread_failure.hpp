// A failure in a future that nobody reads must not pass for success. Such a failure goes to a hook,
// which by default prints it to stderr.
//
//     tidegate::set_unread_failure_hook([](std::exception_ptr failure) {
//         log(tidegate::describe(failure));
//     });
#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/report_unread.hpp>

namespace tidegate {

/// Called on whichever thread drops the failure, and perhaps on several at once. A failure that
/// many futures share comes once.
using unread_failure_hook = callback<void(std::exception_ptr)>;

/// Replaces the process's hook and returns the previous one. An empty hook is the default, which
/// prints `what()` to stderr.
template <class = detail::on_use>
inline unread_failure_hook set_unread_failure_hook(unread_failure_hook hook) {
    std::shared_ptr<const unread_failure_hook> other;
    if (hook) other = std::make_shared<const unread_failure_hook>(std::move(hook));
    detail::hook_slot::recent_failures forgotten;  // the new hook has been given none of them
    {
        detail::hook_slot& slot = detail::the_hook_slot();
        const std::lock_guard lock(slot.mutex);
        slot.hook.swap(other);
        slot.reported.swap(forgotten);
        slot.last_printed.clear();
    }
    return other ? *other : unread_failure_hook{};
}

}  // namespace tidegate
