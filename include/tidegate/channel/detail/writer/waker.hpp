// Runs a queue's consumer as posted tasks, one at a time and never under a producer's lock.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/strand.hpp>

namespace tidegate::detail {

/// Set while this thread has a `deferred_wake_up`. A wake-up then only sets the flag.
TIDEGATE_PROCESS_WIDE inline constinit thread_local bool* deferred_wake_up_flag = nullptr;

/// A posted turn keeps this object alive.
template <class Use = on_use>
class writer_waker : public std::enable_shared_from_this<writer_waker<Use>> {
protected:
    explicit writer_waker(const any_executor& io) : turns_(io, {.max_turn = 1}) {}
    ~writer_waker() = default;

    /// Puts off this thread's wake-ups. An executor may run or drop the task inside `execute`, so
    /// a push under a lock must not post.
    class deferred_wake_up {
    public:
        explicit deferred_wake_up(writer_waker& waker) noexcept : waker_(waker) {
            deferred_wake_up_flag = &is_due_;
        }
        deferred_wake_up(const deferred_wake_up&) = delete;
        deferred_wake_up& operator=(const deferred_wake_up&) = delete;
        ~deferred_wake_up() { release(); }

        [[nodiscard]] bool is_due() const noexcept { return is_due_; }

        void release() noexcept {
            deferred_wake_up_flag = nullptr;
            if (std::exchange(is_due_, false)) [[unlikely]] {
                waker_.wake();
            }
        }

    private:
        writer_waker& waker_;
        bool is_due_ = false;
    };

    /// The function for the queue to call when the consumer has work.
    std::function<void()> waker() {
        return [self = this->weak_from_this()] {
            if (deferred_wake_up_flag != nullptr) {
                *deferred_wake_up_flag = true;
            } else if (const auto alive = self.lock()) {
                alive->wake();
            }
        };
    }

private:
    /// Returns whether there is more to do. If `is_dropped`, the executor did not run the task.
    virtual bool take_turn(bool is_dropped) noexcept = 0;

    class turn final : public task_node, public pooled {
    public:
        explicit turn(std::shared_ptr<writer_waker> consumer) noexcept
            : consumer_(std::move(consumer)) {}

        void run() noexcept override {
            if (consumer_->take_turn(false)) consumer_->wake();
            delete this;
        }

        void drop() noexcept override {
            const task_scope scope;
            while (consumer_->take_turn(true)) {
            }
            delete this;
        }

    private:
        std::shared_ptr<writer_waker> consumer_;
    };

    // The queue goes idle, and may wake again, before a turn is over. The strand keeps the two
    // turns apart.
    [[gnu::noinline]] void wake() noexcept {
        post(turns_.get_executor(), new turn(this->shared_from_this()));
    }

    const strand<any_executor> turns_;
};

}  // namespace tidegate::detail
