// Runs a queue's consumer as posted tasks, one at a time and never under a producer's lock.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include <tidegate/core/visibility.hpp>
#include <tidegate/executor/any_executor.hpp>

namespace tidegate::detail {

/// Where a wake-up is noted while this thread may not act on it.
TIDEGATE_PROCESS_WIDE inline constinit thread_local bool* held_wake_up = nullptr;

/// It is its own task, so a wake-up allocates nothing, and it lives while that task is posted.
class writer_waker : public std::enable_shared_from_this<writer_waker>, private task_node {
protected:
    explicit writer_waker(any_executor place) noexcept : place_(std::move(place)) {}
    ~writer_waker() = default;

    /// Puts off this thread's wake-ups. An executor may run or drop the task inside `execute`, so
    /// a push under a lock must not post.
    class hold {
    public:
        explicit hold(writer_waker& waker) noexcept : waker_(waker) { held_wake_up = &is_due_; }
        hold(const hold&) = delete;
        hold& operator=(const hold&) = delete;
        ~hold() { release(); }

        [[nodiscard]] bool is_due() const noexcept { return is_due_; }

        void release() noexcept {
            held_wake_up = nullptr;
            if (std::exchange(is_due_, false)) [[unlikely]] {
                waker_.wake();
            }
        }

    private:
        writer_waker& waker_;
        bool is_due_ = false;
    };

    /// For the queue. Its calls come from somebody who keeps this object alive.
    std::function<void()> waker() {
        return [self = weak_from_this()] {
            if (held_wake_up != nullptr) {
                *held_wake_up = true;
            } else if (const auto alive = self.lock()) {
                alive->wake();
            }
        };
    }

private:
    /// Returns whether there is more to do. If `is_dropped`, the executor did not run the task.
    virtual bool take_turn(bool is_dropped) noexcept = 0;

    // The queue goes idle, and may wake again, before a turn is over. The count makes that one more
    // turn and not a second task. Acquire and release hand the consumer's state to the next turn.
    [[gnu::noinline]] void wake() noexcept {
        if (wake_ups_.fetch_add(1, std::memory_order_acq_rel) == 0) post_turn(shared_from_this());
    }

    bool has_more_after_turn(bool is_dropped) noexcept {
        return take_turn(is_dropped) || wake_ups_.fetch_sub(1, std::memory_order_acq_rel) > 1;
    }

    void post_turn(std::shared_ptr<writer_waker> self) noexcept {
        posted_ = std::move(self);
        post(place_, this);
    }

    void run() noexcept final {
        std::shared_ptr<writer_waker> self = std::move(posted_);
        if (has_more_after_turn(false)) post_turn(std::move(self));
    }

    void drop() noexcept final {
        const std::shared_ptr<writer_waker> self = std::move(posted_);
        const task_scope scope;
        while (has_more_after_turn(true)) {
        }
    }

    any_executor place_;
    std::atomic<unsigned> wake_ups_{0};
    std::shared_ptr<writer_waker> posted_;
};

}  // namespace tidegate::detail
