// One mailbox or pool of a `seeded_scheduler`, as the scheduler sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/testing/seeded_executor.hpp>

namespace tidegate::detail {

/// A mailbox's tasks and all timers run in order. A pool's tasks are kept apart, and run in any
/// order.
template <class = on_use>
class seeded_queue {
public:
    seeded_queue(std::string label, const manual_clock& clock)
        : name(std::move(label)), mail_(unwatched_clock{clock}) {}

    seeded_queue(const seeded_queue&) = delete;
    seeded_queue& operator=(const seeded_queue&) = delete;
    ~seeded_queue() { cancel(); }

    [[nodiscard]] mailbox_executor as_mailbox() const noexcept { return mail_.get_executor(); }
    [[nodiscard]] seeded_pool_executor as_pool() const noexcept { return {pool_, as_mailbox()}; }

    /// How many tasks could be its next.
    [[nodiscard]] std::size_t choices() const {
        return pool_->tasks.size() + (mail_.pending() != 0 ? 1 : 0);
    }

    void run(std::size_t choice) {
        std::vector<task>& tasks = pool_->tasks;
        if (choice == tasks.size()) return (void)mail_.run_one();
        std::swap(tasks[choice], tasks.back());
        task chosen = std::move(tasks.back());
        tasks.pop_back();
        chosen();
    }

    /// The deadline of the first timer. With no timer it is `time_point::max()`, which means never.
    [[nodiscard]] time_point next_deadline() const {
        return mail_.earliest_deadline().value_or(time_point::max());
    }

    void cancel() {
        pool_->closed = true;
        mail_.cancel();
        for (task& each : std::exchange(pool_->tasks, {})) each = {};
    }

    const std::string name;
    std::uint64_t speed = 1;  // its share of the turns

private:
    /// Hides `on_advance`. No thread sleeps here, and the clock would keep a listener for every
    /// queue that was ever made.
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
    std::shared_ptr<pool_tasks> pool_ = std::make_shared<pool_tasks>();
};

}  // namespace tidegate::detail
