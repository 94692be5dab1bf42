// The queues and the run loop behind `mailbox` and `manual_executor`.
#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/detail/thread_end.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/core/thread_owner.hpp>
#include <tidegate/executor/detail/inbox.hpp>
#include <tidegate/executor/detail/recycled.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/executor/wait_policy.hpp>
#include <tidegate/executor/waitable.hpp>

namespace tidegate::detail {

/// *Mail* is the tasks of a mailbox. The owner thread runs mail from plain lists and posts straight
/// to them. Other threads post to the inbox, which the owner empties into its lists.
class TIDEGATE_PROCESS_WIDE mail_loop {
public:
    using generation = inbox::generation;

    /// Added to a generation, it makes the handle of an urgent executor.
    static constexpr generation urgent_bit = generation{1} << 63U;

    /// Ordinary mail gets a turn after this many urgent ones in a row.
    static constexpr unsigned max_urgent_streak = 64;
    /// Idle tasks get a turn after this much other mail.
    static constexpr unsigned max_idle_delay = 4096;

    /// While timers are set, a busy loop looks at the clock this often.
    static constexpr unsigned tasks_per_clock_read = 8;

    /// Opens the loop for a new executor, owned by the calling thread. A `manual_executor` gives no
    /// wait policy, since it never waits.
    generation open(any_wait_policy spin, clock_source auto clock) {
        static const thread_end at_end(&disown_all);
        at_end.watch_this_thread();
        spin_ = std::move(spin);
        urgent_streak_ = idle_delay_ = clock_turns_ = 0;
        is_mailbox_.store(static_cast<bool>(spin_), std::memory_order_relaxed);
        owner_.store(current_thread(), std::memory_order_relaxed);
        return inbox_.open(std::move(clock));
    }

    void close() noexcept { inbox_.close(); }

    void cancel() noexcept {
        close();
        collect();
        urgent_.append(ordinary_);
        urgent_.append(idle_);
        drop_all(std::move(urgent_));
    }

    void retire() noexcept {
        if (running_) abort_with("an executor was destroyed by one of its own tasks");
        close();
        inbox_.retire();
        cancel();
        spin_ = nullptr;
        inbox_.forget_clock();
    }

    /// The part that any thread may use.
    [[nodiscard]] inbox& shared() noexcept { return inbox_; }

    [[nodiscard]] thread_id owner() const noexcept {
        return owner_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool is_open() const noexcept { return inbox_.is_open(); }

    /// Whether the handle is current and the caller is the owner.
    [[nodiscard, gnu::always_inline]] bool is_local(generation handle) const noexcept {
        return inbox_.accepts(handle) && owner() == current_thread();
    }

    /// Like `is_local`, but it stays true after a close, while queued mail can still run.
    [[nodiscard]] bool is_owner(generation handle) const noexcept {
        return inbox_.is_latest(handle) && owner() == current_thread();
    }

    /// Whether the owner is running mail. Owner only.
    [[nodiscard]] bool is_running() const noexcept { return running_; }

    [[nodiscard]] bool is_mailbox() const noexcept {
        return is_mailbox_.load(std::memory_order_relaxed);
    }

    /// Only the commonest case is inlined: the owner posts ordinary mail, and none is to collect.
    [[gnu::always_inline]] void post(generation stamp, task_node* node) noexcept {
        if (is_local(stamp) && !inbox_.has_tasks()) [[likely]] {
            return ordinary_.push(node);
        }
        post_slowly(stamp & ~urgent_bit, node, (stamp & urgent_bit) != 0);
    }

    void post_idle(generation handle, task_node* node) noexcept {
        if (!is_local(handle)) return inbox_.post(handle, node, false);
        if (idle_.empty()) idle_delay_ = 0;
        idle_.push(node);
    }

    void check_owner() const {
        if (owner() != current_thread()) {
            raise(errc::wrong_thread,
                  "only the thread that constructed a mailbox or manual_executor may run its "
                  "tasks; other threads post through get_executor()");
        }
    }

    [[nodiscard]] std::size_t pending() noexcept {
        expire_timers();
        collect();
        return urgent_.size() + ordinary_.size() + idle_.size();
    }

    /// Runs up to `most` tasks, idle ones included, and returns how many.
    [[gnu::noinline]] std::size_t poll(std::size_t most = std::numeric_limits<std::size_t>::max()) {
        const running_scope scope(*this);
        const task_scope mail_may_not_wait;
        std::size_t count = 0;
        while (count < most && run_one()) ++count;
        return count;
    }

    /// False if catch_up() would do nothing. Owner only.
    [[nodiscard, gnu::always_inline]] bool may_have_mail() const noexcept {
        return !ordinary_.empty() || !urgent_.empty() || inbox_.has_tasks() || inbox_.has_timers();
    }

    /// Runs as much mail as is waiting now. The loop is not idle afterwards, so idle tasks stay.
    void catch_up() {
        if (inbox_.has_timers() && ++clock_turns_ % tasks_per_clock_read == 0) expire_timers();
        collect();
        if (const std::size_t waiting = urgent_.size() + ordinary_.size()) poll(waiting);
    }

    template <waitable W>
    typename W::value_type run_until(W pending) {
        check_owner();
        if (pending.is_ready()) return std::move(pending).get();
        if (in_task()) {
            raise(errc::would_deadlock,
                  "run_until() was called inside a task, which may not wait; return the future, "
                  "or continue it with then(executor, f)");
        }
        std::atomic<bool> done{false};
        const auto signal = [this, &done] {
            done.store(true, std::memory_order_release);  // publishes the result to the owner
            inbox_.wake();
        };
        return wait_for(std::move(pending), signal, [&] { run_until_set(done); });
    }

private:
    class running_scope {
    public:
        explicit running_scope(mail_loop& loop) : running_(loop.running_) {
            loop.check_owner();
            if (in_task()) {
                raise(errc::would_deadlock,
                      "a task tried to run an executor's loop; return from the task, and the "
                      "queued work will run");
            }
            running_ = true;
        }
        running_scope(const running_scope&) = delete;
        running_scope& operator=(const running_scope&) = delete;
        ~running_scope() { running_ = false; }

    private:
        bool& running_;
    };

    /// A mailbox may outlive its thread, and a new thread may get the same identity.
    static void disown_all(void* /*unused*/) noexcept {
        recycled<mail_loop>::for_each([](mail_loop& loop) {
            thread_id ending = current_thread();
            loop.owner_.compare_exchange_strong(ending, nullptr, std::memory_order_relaxed);
        });
    }

    [[gnu::noinline]] void post_slowly(generation handle, task_node* node, bool urgent) noexcept {
        if (!is_local(handle)) return inbox_.post(handle, node, urgent);
        collect();  // what other threads posted earlier stays earlier
        (urgent ? urgent_ : ordinary_).push(node);
    }

    template <class = on_use>
    void run_until_set(const std::atomic<bool>& done) {
        const running_scope scope(*this);
        const task_scope mail_may_not_wait;
        const auto has_work = [this, &done] {
            return inbox_.has_tasks() || done.load(std::memory_order_relaxed);
        };
        const work_probe probe = [this, &has_work] { return has_work() || inbox_.has_due_timer(); };
        while (!done.load(std::memory_order_acquire)) {
            if (!run_one() && !spin_(probe)) inbox_.sleep(has_work);
        }
    }

    void collect() noexcept {
        if (inbox_.has_tasks()) inbox_.collect(ordinary_, urgent_);
    }

    [[gnu::always_inline]] bool run_one() noexcept {
        if (ordinary_.empty() || !urgent_.empty() || inbox_.has_urgent_or_timers() ||
            (!idle_.empty() && ++idle_delay_ > max_idle_delay)) {
            task_node* node = choose_next();
            if (node != nullptr) node->run();
            return node != nullptr;
        }
        urgent_streak_ = 0;
        ordinary_.pop()->run();
        return true;
    }

    void expire_timers() noexcept {
        if (inbox_.has_timers()) inbox_.expire_timers();
    }

    task_node* choose_next() noexcept {
        if (ordinary_.empty() || ++clock_turns_ % tasks_per_clock_read == 0) expire_timers();
        collect();
        if (!urgent_.empty() && urgent_streak_ < max_urgent_streak) {
            ++urgent_streak_;
            return urgent_.pop();
        }
        urgent_streak_ = 0;
        if (ordinary_.empty() || ++idle_delay_ > max_idle_delay) {
            idle_delay_ = 0;
            idle_.append(ordinary_);
            ordinary_.append(idle_);
        }
        return ordinary_.empty() ? urgent_.pop() : ordinary_.pop();
    }

    inbox inbox_;

    // Read by every post, from any thread.
    alignas(cache_gap) std::atomic<thread_id> owner_{nullptr};
    std::atomic<bool> is_mailbox_{false};

    // The owner's alone.
    alignas(cache_gap) task_queue ordinary_;
    task_queue urgent_;
    task_queue idle_;
    unsigned urgent_streak_ = 0;
    unsigned idle_delay_ = 0;
    unsigned clock_turns_ = 0;
    bool running_ = false;
    any_wait_policy spin_;
};

/// Whether blocking this thread would leave mail unread.
inline bool owns_open_mailbox() {
    return recycled<mail_loop>::any_of([](const mail_loop& loop) {
        return loop.is_open() && loop.is_mailbox() && loop.owner() == current_thread();
    });
}

}  // namespace tidegate::detail
