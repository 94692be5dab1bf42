// Parks an ordinary thread until a future is ready, and refuses threads that have other duties.
#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>

#include <tidegate/core/error.hpp>
#include <tidegate/executor/detail/mail_loop.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate::detail {

[[gnu::noinline]] inline void check_may_block(bool crosses_threads) {
    if (in_task()) {
        raise(errc::would_deadlock,
              "get() on a pending future inside a task would hold up the work it waits for; "
              "return the future, or continue it with then(executor, f)");
    }
    if (owns_open_mailbox()) {
        raise(errc::would_deadlock,
              "get() on a pending future would stop this thread's mailbox; write "
              "mailbox.run_until(std::move(future)) instead");
    }
    if (!crosses_threads) {
        raise(errc::would_deadlock,
              "get() on a pending single_thread future would block the only thread that can "
              "complete it; complete it first, or continue it with then(executor, f)");
    }
}

class event {
public:
    void set() {
        const std::lock_guard lock(mutex_);
        is_set_ = true;
        changed_.notify_one();  // under the lock, as the waiter destroys this on waking
    }

    void wait() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [this] { return is_set_; });
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool is_set_ = false;
};

template <waitable W>
[[gnu::noinline]] typename W::value_type block_on(W pending) {
    event done;
    return wait_for(
        std::move(pending), [&done] { done.set(); }, [&done] { done.wait(); });
}

}  // namespace tidegate::detail
