// The queue behind a `strand`. It runs its tasks in turns, each of which is one task on the target.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include <tidegate/core/allocation.hpp>
#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/spin_lock.hpp>
#include <tidegate/core/detail/visibility.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/detail/recycled.hpp>
#include <tidegate/executor/task.hpp>

namespace tidegate::detail {

class strand_core;

/// Where an executor finds its strand. A slot is never freed, so an executor needs no reference
/// count. The generation tells the strand from those that use the slot after it.
struct TIDEGATE_PROCESS_WIDE strand_slot {
    spin_lock lock;
    std::uint64_t generation = 0;
    std::weak_ptr<strand_core> strand;
};

struct strand_address {
    strand_slot* slot = nullptr;
    std::uint64_t generation = 0;

    friend bool operator==(const strand_address&, const strand_address&) = default;
};

TIDEGATE_PROCESS_WIDE inline constinit thread_local strand_core* running_strand = nullptr;

/// At most one turn exists at a time, and a turn keeps the strand alive.
class strand_core {
public:
    strand_core(any_executor target, std::size_t max_turn, callback<void()> on_refused)
        : target_(std::move(target)), max_turn_(max_turn), on_refused_(std::move(on_refused)) {}

    ~strand_core() {
        const std::lock_guard guard(slot_->lock);
        slot_->strand.reset();
    }

    /// Gives a new strand its address.
    static void open(const std::shared_ptr<strand_core>& self) noexcept {
        const std::lock_guard guard(self->slot_->lock);
        self->slot_->strand = self;
        self->address_.generation = ++self->slot_->generation;
    }

    [[nodiscard]] strand_address address() const noexcept { return address_; }

    static bool is_running(strand_address strand) noexcept {
        return running_strand != nullptr && running_strand->address_ == strand;
    }

    static void post(strand_address to, task work) {
        if (is_running(to)) return running_strand->ready_.push(work.release());
        post_from_outside(to, std::move(work));
    }

    static void post_idle(strand_address to, task work) {
        if (is_running(to)) return running_strand->idle_.push(work.release());
        post_from_outside(to, std::move(work));
    }

    void charge(std::size_t tasks) noexcept { tasks_in_turn_ += tasks; }

private:
    class turn final : public task_node, public pooled {
    public:
        explicit turn(std::shared_ptr<strand_core> strand) noexcept : strand_(std::move(strand)) {}

        void run() noexcept override {
            const std::shared_ptr<strand_core> strand = release();
            if (strand->take_turn()) ask_for_turn(strand);
        }

        void drop() noexcept override { release()->drop_tasks(); }

    private:
        std::shared_ptr<strand_core> release() noexcept {
            std::shared_ptr<strand_core> strand = std::move(strand_);
            delete this;
            return strand;
        }

        std::shared_ptr<strand_core> strand_;
    };

    [[gnu::noinline]] static void post_from_outside(strand_address to, task work) {
        std::shared_ptr<strand_core> self;  // outlives the guard, as its destructor takes the lock
        std::unique_lock guard(to.slot->lock);
        if (to.slot->generation == to.generation) self = to.slot->strand.lock();
        if (!self) return;
        self->arrived_.push(work.release());
        self->has_arrivals_.store(true, std::memory_order_relaxed);
        if (std::exchange(self->has_turn_, true)) return;
        guard.unlock();
        ask_for_turn(self);
    }

    static void ask_for_turn(const std::shared_ptr<strand_core>& self) noexcept {
        detail::post(self->target_, new turn(self));
    }

    /// Returns whether tasks are left for another turn.
    bool take_turn() noexcept {
        strand_core* const outer = std::exchange(running_strand, this);
        for (tasks_in_turn_ = 0; tasks_in_turn_ < max_turn_; ++tasks_in_turn_) {
            if (has_arrivals_.load(std::memory_order_relaxed)) collect();
            task_node* next = ready_.empty() ? idle_.pop() : ready_.pop();
            if (next == nullptr) break;
            next->run();
        }
        for (task_queue due = std::move(idle_); task_node* next = due.pop();) next->run();
        ready_.append(idle_);
        running_strand = outer;
        return keeps_turn();
    }

    // The turn lasts until no task is left, so that no later task overtakes a dropped one.
    void drop_tasks() noexcept {
        if (on_refused_) call_or_report(on_refused_);
        do {
            collect();
            drop_all(std::move(ready_));
        } while (keeps_turn());
    }

    void collect() noexcept {
        const std::lock_guard guard(slot_->lock);
        has_arrivals_.store(false, std::memory_order_relaxed);
        ready_.append(arrived_);
    }

    // The lock also publishes the tasks' writes to the next turn, which may be on another thread.
    bool keeps_turn() noexcept {
        const std::lock_guard guard(slot_->lock);
        return has_turn_ = !ready_.empty() || !arrived_.empty();
    }

    const any_executor target_;
    const std::size_t max_turn_;
    const callback<void()> on_refused_;
    recycled<strand_slot> slot_;
    strand_address address_{&*slot_, 0};

    // Only the turn uses these.
    task_queue ready_;
    task_queue idle_;
    std::size_t tasks_in_turn_ = 0;

    // The slot's lock guards these. The flag is only a hint to take the lock.
    task_queue arrived_;
    std::atomic<bool> has_arrivals_{false};
    bool has_turn_ = false;
};

}  // namespace tidegate::detail
