// The mailboxes and pools of a `seeded_scheduler`: queues with no thread of their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>

namespace tidegate {
namespace detail {

class seeded_queue;

struct task_bag {
    std::vector<task> tasks;
    bool closed = false;
};

}  // namespace detail

/// Stands in for a `thread_pool` with any number of threads: its tasks run in any order. It drops
/// them once its process or its scheduler is gone. The scheduler's thread only.
class seeded_pool_executor {
public:
    void execute(task work) const {
        if (!bag_->closed) bag_->tasks.push_back(std::move(work));
    }

    [[nodiscard]] time_point now() const noexcept { return timers_.now(); }

    timer execute_at(time_point deadline, task work) const {
        return timers_.execute_at(deadline, std::move(work));
    }

    friend bool operator==(const seeded_pool_executor&, const seeded_pool_executor&) = default;

private:
    friend detail::seeded_queue;

    seeded_pool_executor(std::shared_ptr<detail::task_bag> bag, mailbox_executor timers) noexcept
        : bag_(std::move(bag)), timers_(timers) {}

    std::shared_ptr<detail::task_bag> bag_;
    mailbox_executor timers_;
};

namespace detail {

/// Mail and timers run in order, and a pool's tasks wait beside them in a bag.
class seeded_queue {
public:
    seeded_queue(std::string label, const manual_clock& clock)
        : name(std::move(label)), mail_(unwatched_clock{clock}) {}

    seeded_queue(const seeded_queue&) = delete;
    seeded_queue& operator=(const seeded_queue&) = delete;
    ~seeded_queue() { cancel(); }

    [[nodiscard]] mailbox_executor as_mailbox() const noexcept { return mail_.get_executor(); }
    [[nodiscard]] seeded_pool_executor as_pool() const noexcept { return {bag_, as_mailbox()}; }

    /// How many tasks could be its next.
    [[nodiscard]] std::size_t choices() const {
        return bag_->tasks.size() + (mail_.pending() != 0 ? 1 : 0);
    }

    void run(std::size_t choice) {
        std::vector<task>& tasks = bag_->tasks;
        if (choice == tasks.size()) return (void)mail_.run_one();
        std::swap(tasks[choice], tasks.back());
        task chosen = std::move(tasks.back());
        tasks.pop_back();
        chosen();
    }

    /// Of its first timer. With none it is `time_point::max()`, which means never.
    [[nodiscard]] time_point next_deadline() const {
        return mail_.earliest_deadline().value_or(time_point::max());
    }

    void cancel() {
        bag_->closed = true;
        mail_.cancel();
        for (task& each : std::exchange(bag_->tasks, {})) each = {};
    }

    const std::string name;
    std::uint64_t speed = 1;  // its share of the turns

private:
    /// Nothing sleeps here, and the clock would keep a listener for each queue there ever was.
    struct unwatched_clock {
        manual_clock clock;
        [[nodiscard]] time_point now() const noexcept { return clock.now(); }
    };

    struct timed_mail : manual_executor {
        using manual_executor::manual_executor;
        [[nodiscard]] std::optional<time_point> earliest_deadline() const {
            return loop().shared().earliest_deadline();
        }
    };

    timed_mail mail_;
    std::shared_ptr<task_bag> bag_ = std::make_shared<task_bag>();
};

}  // namespace detail
}  // namespace tidegate
