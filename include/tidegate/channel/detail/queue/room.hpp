// Where producers sleep until their subtask has room.
//
//     wanted_   a producer, before its last look   the consumer, after making room
//     false     -> true                            nothing
//     true      nothing                            -> false, and wakes them all
//
// Both sides exchange. If the consumer's comes first, it publishes the room to the producer's
// look; if second, it finds `true`, and the mutex holds it back until the producer sleeps.
#pragma once

#include <atomic>
#include <concepts>
#include <condition_variable>
#include <mutex>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/detail/mail_loop.hpp>

namespace tidegate::detail {

/// A thread with a mailbox or a manual executor may be the one that has to make the room.
template <class = on_use>
bool may_wait_for_room() {
    return !in_task() && !recycled<mail_loop>::any_of([](const mail_loop& loop) {
        return loop.is_open() && loop.owner() == current_thread();
    });
}

class room_signal {
public:
    template <std::predicate HasRoom>
    void wait(const HasRoom& has_room) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] {
            wanted_.exchange(true, std::memory_order_acq_rel);
            return has_room();
        });
    }

    void notify() noexcept {
        if (!wanted_.exchange(false, std::memory_order_acq_rel)) return;
        { const std::lock_guard lock(mutex_); }
        changed_.notify_all();
    }

private:
    std::atomic<bool> wanted_{false};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace tidegate::detail
