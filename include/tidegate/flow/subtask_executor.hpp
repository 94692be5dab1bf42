// Logic that waits must come back to its subtask before it touches its key's state again. A
// coroutine does that by itself. A continuation or a timer names this executor.
//
//     [](auto& at, const order& placed) {
//         return prices.look_up(placed.item).then(at.get_executor(), [&at](long price) {
//             at.emit(price);
//         });
//     }
#pragma once

#include <utility>

#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/mailbox_executor.hpp>
#include <tidegate/executor/strand.hpp>

namespace tidegate {

/// The serial executor of one subtask of a job. Its timers follow the clock of the job's home.
/// Once the job is gone, it drops what it is given.
class subtask_executor {
public:
    subtask_executor(strand_executor<any_executor> subtask, mailbox_executor home) noexcept
        : subtask_(subtask), home_(home) {}

    void execute(task work) const { subtask_.execute(std::move(work)); }
    void on_idle(task work) const { subtask_.on_idle(std::move(work)); }
    [[nodiscard]] bool running_in_this_thread() const noexcept {
        return subtask_.running_in_this_thread();
    }

    [[nodiscard]] time_point now() const noexcept { return home_.now(); }

    template <class = detail::on_use>
    timer execute_at(time_point deadline, task work) const {
        auto hop = [to = subtask_, work = task(work.release())]() mutable {
            to.execute(std::move(work));
        };
        return home_.execute_at(deadline, task(std::move(hop)));
    }

    friend bool operator==(const subtask_executor&, const subtask_executor&) = default;

private:
    strand_executor<any_executor> subtask_;
    mailbox_executor home_;
};

/// The policy for a `batcher` that a stage's function makes on `at.get_executor()`.
struct subtask_policy {
    using executor_type = subtask_executor;
};

namespace detail {
template <>
struct serial_traits<subtask_executor> : strand_traits<subtask_executor> {};
}  // namespace detail

}  // namespace tidegate
