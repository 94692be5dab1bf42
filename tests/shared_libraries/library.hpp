// Calls into tidegate that are compiled into one shared library or the other.
#pragma once

#include <functional>
#include <memory>

#include <tidegate/future.hpp>

struct library {
    using number = tidegate::future<int>;

    tidegate::promise<int> (*make_promise)();
    std::unique_ptr<tidegate::mailbox> (*make_mailbox)();
    std::unique_ptr<tidegate::thread_pool> (*make_pool)();
    void (*set)(tidegate::promise<int> promise, int value);
    int (*get)(number& future);
    void (*drop)(number future);
    number (*add_one_on)(tidegate::mailbox_executor place, number future);
    void (*run_inline)(const std::function<void()>& work);
    bool (*is_thread_of)(const tidegate::thread_pool& pool);
};

[[gnu::visibility("default")]] const library& left_library();
[[gnu::visibility("default")]] const library& right_library();
