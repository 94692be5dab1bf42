// Calls a function as the last thing that a thread does.
#pragma once

#include <system_error>

#include <pthread.h>

namespace tidegate::detail {

/// Unlike the destructor of a `thread_local`, the function runs after all such destructors, and
/// not at `exit()`. So objects of thread or static lifetime never see its effects.
class thread_end {
public:
    explicit thread_end(void (*call)(void*)) {
        if (const int code = pthread_key_create(&key_, call)) {
            throw std::system_error(code, std::generic_category(), "pthread_key_create");
        }
    }
    thread_end(const thread_end&) = delete;
    thread_end& operator=(const thread_end&) = delete;
    /// The function may be in a library that is about to be unloaded.
    ~thread_end() { pthread_key_delete(key_); }

    void watch_this_thread() const noexcept { pthread_setspecific(key_, this); }

private:
    pthread_key_t key_{};
};

}  // namespace tidegate::detail
