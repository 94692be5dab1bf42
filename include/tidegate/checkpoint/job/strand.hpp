// A line of tasks that run one at a time on any executor, so that subtasks can share a pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/spin_lock.hpp>
#include <tidegate/core/visibility.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/recycled.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate {
namespace detail {

class strand;

/// Where a handle finds its strand. It is never freed, so a handle needs no count.
struct TIDEGATE_PROCESS_WIDE strand_address {
    spin_lock lock;
    std::uint64_t generation = 0;
    std::weak_ptr<strand> resident;
};

TIDEGATE_PROCESS_WIDE inline constinit thread_local strand* running_strand = nullptr;

}  // namespace detail

/// The serial executor of one subtask of a job. Once the job is gone, it drops what it is given.
class subtask_executor {
public:
    void execute(task work) const;
    /// Runs `work` when the subtask has nothing else to do, or at the end of its turn.
    void on_idle(task work) const;
    [[nodiscard]] bool running_in_this_thread() const noexcept;

    friend bool operator==(const subtask_executor&, const subtask_executor&) = default;

private:
    friend detail::strand;

    subtask_executor(detail::strand_address& address, std::uint64_t generation) noexcept
        : address_(&address), generation_(generation) {}

    detail::strand_address* address_;
    std::uint64_t generation_;
};

namespace detail {

/// Takes turns on its target. A turn keeps the strand alive, so what was posted still runs; if the
/// target drops a turn, the strand calls `on_closed` and drops its tasks from then on.
class strand : public std::enable_shared_from_this<strand> {
public:
    static std::shared_ptr<strand> on(any_executor target, std::function<void()> on_closed) {
        auto made = std::make_shared<strand>(std::move(target), std::move(on_closed));
        const std::lock_guard guard(made->address_->lock);
        made->handle_.generation_ = ++made->address_->generation;
        made->address_->resident = made;
        return made;
    }

    strand(any_executor target, std::function<void()> on_closed)
        : target_(std::move(target)), on_closed_(std::move(on_closed)) {}

    ~strand() {
        const std::lock_guard guard(address_->lock);
        address_->resident.reset();
    }

    [[nodiscard]] const subtask_executor& get_executor() const noexcept { return handle_; }

    /// Called by a task that has done the work of `tasks` more, so that the turn ends sooner.
    void charge(int tasks) noexcept { budget_ -= tasks; }

private:
    friend subtask_executor;

    /// Tasks in a row before the target's other work gets a turn.
    static constexpr int max_turn = 1024;

    class turn final : public task_node, public pooled {
    public:
        explicit turn(std::shared_ptr<strand> of) noexcept : of_(std::move(of)) {}

        void run() noexcept override { release()->take_turn(); }
        void drop() noexcept override { release()->close(); }

    private:
        std::shared_ptr<strand> release() noexcept {
            return std::move(std::unique_ptr<turn>(this)->of_);
        }

        std::shared_ptr<strand> of_;
    };

    [[gnu::noinline]] static void post_from_afar(const subtask_executor& to, task work) {
        std::unique_lock guard(to.address_->lock);
        if (to.address_->generation != to.generation_) return;
        const std::shared_ptr<strand> self = to.address_->resident.lock();
        const bool refused = !self || self->closed_;
        if (!refused) {
            self->arrived_.push(work.release());
            self->has_arrivals_.store(true, std::memory_order_relaxed);
        }
        const bool wake = !refused && !std::exchange(self->scheduled_, true);
        guard.unlock();
        if (wake) self->ask_for_turn();
    }

    void ask_for_turn() noexcept { post(target_, new turn(shared_from_this())); }

    void take_turn() noexcept {
        strand* const outer = std::exchange(running_strand, this);
        for (budget_ = max_turn; budget_ > 0; --budget_) {
            if (has_arrivals_.load(std::memory_order_relaxed)) collect();
            task_node* next = ready_.empty() ? idle_.pop() : ready_.pop();
            if (next == nullptr) break;
            next->run();
        }
        for (task_queue due = std::move(idle_); task_node* next = due.pop();) next->run();
        ready_.append(idle_);
        running_strand = outer;

        std::unique_lock guard(address_->lock);
        const bool more = scheduled_ = !ready_.empty() || !arrived_.empty();
        guard.unlock();
        if (more) ask_for_turn();
    }

    void collect() noexcept {
        const std::lock_guard guard(address_->lock);
        has_arrivals_.store(false, std::memory_order_relaxed);
        ready_.append(arrived_);
    }

    void close() noexcept {
        {
            const std::lock_guard guard(address_->lock);
            closed_ = true;
            ready_.append(arrived_);
        }
        call_or_report(on_closed_);
        drop_all(std::move(ready_));
    }

    const any_executor target_;
    const std::function<void()> on_closed_;
    recycled<strand_address> address_;
    subtask_executor handle_{*address_, 0};

    // These belong to the turn.
    task_queue ready_;
    task_queue idle_;
    int budget_ = 0;

    // These are under the address's lock. The flag is only a hint to take it.
    task_queue arrived_;
    std::atomic<bool> has_arrivals_{false};
    bool scheduled_ = false;
    bool closed_ = false;
};

}  // namespace detail

inline bool subtask_executor::running_in_this_thread() const noexcept {
    return detail::running_strand != nullptr && detail::running_strand->handle_ == *this;
}

inline void subtask_executor::execute(task work) const {
    if (running_in_this_thread()) return detail::running_strand->ready_.push(work.release());
    detail::strand::post_from_afar(*this, std::move(work));
}

inline void subtask_executor::on_idle(task work) const {
    if (running_in_this_thread()) return detail::running_strand->idle_.push(work.release());
    execute(std::move(work));
}

}  // namespace tidegate
