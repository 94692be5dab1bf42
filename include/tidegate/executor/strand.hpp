// State that only tasks touch needs no lock if the tasks never overlap. A strand runs its tasks one
// at a time and in order, on any executor, and holds no thread while it has none.
//
//     tidegate::thread_pool pool{4};
//     tidegate::strand counter{pool.get_executor()};
//     int count = 0;
//     auto first = tidegate::async(counter.get_executor(), [&] { return ++count; });
//     auto second = tidegate::async(counter.get_executor(), [&] { return ++count; });  // gives 2
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/error.hpp>
#include <tidegate/executor/detail/strand_core.hpp>
#include <tidegate/executor/thread_pool.hpp>
#include <tidegate/executor/timer.hpp>

namespace tidegate {

struct strand_options {
    /// A strand takes turns on its target. After this many tasks in a row, it ends its turn and
    /// lets the target's other work run.
    std::size_t max_turn = 1024;
    /// Called when the target refuses a turn, as a closed pool does, before the strand drops the
    /// tasks that were waiting for that turn.
    callback<void()> on_refused{};
};

template <executor Target>
class strand;

/// Posts to a `strand`. It is a `serial_executor`, and a `timer_executor` if `Target` is one. It is
/// safe to use after its strand is destroyed.
template <executor Target = pool_executor>
class strand_executor {
public:
    void execute(task work) const { detail::strand_core::post(address_, std::move(work)); }

    /// Runs `work` when the strand has no other task, or at the end of its turn. Called from
    /// outside the strand, it is `execute`.
    void on_idle(task work) const { detail::strand_core::post_idle(address_, std::move(work)); }

    /// Whether the caller is one of the strand's tasks.
    [[nodiscard]] bool running_in_this_thread() const noexcept {
        return detail::strand_core::is_running(address_);
    }

    /// The time on the target's clock.
    [[nodiscard]] time_point now() const
        requires timer_executor<Target>
    {
        return Target(timers_).now();
    }

    /// Queues `work` on the strand once the deadline has come. Returns a timer of the target.
    auto execute_at(time_point deadline, task work) const
        requires timer_executor<Target>
    {
        auto hop = [to = address_, work = task(work.release())]() mutable {
            detail::strand_core::post(to, std::move(work));
        };
        return Target(timers_).execute_at(deadline, task(std::move(hop)));
    }

    friend bool operator==(const strand_executor& a, const strand_executor& b) noexcept {
        return a.address_ == b.address_;
    }

private:
    friend strand<Target>;

    struct no_timers {
        explicit no_timers(const Target& /*target*/) noexcept {}
    };

    strand_executor(detail::strand_address address, const Target& target)
        : address_(address), timers_(target) {}

    detail::strand_address address_;
    [[no_unique_address]] std::conditional_t<timer_executor<Target>, Target, no_timers> timers_;
};

namespace detail {
template <executor Target>
struct serial_traits<strand_executor<Target>> : strand_traits<strand_executor<Target>> {};
}  // namespace detail

/// Runs tasks one at a time, in posting order, on the threads of `Target`. Each task sees what the
/// tasks before it did. A task runs inside `execute` only if the target runs its tasks that way and
/// the caller is outside the strand.
///
/// Thread safety: any thread.
/// Lifetime: copies refer to the same strand. After the last copy is destroyed, the strand goes on
/// until it has no task left, and from then on its executors drop what they are given.
template <executor Target = pool_executor>
class strand {
public:
    using executor_type = strand_executor<Target>;

    explicit strand(const Target& target, strand_options options = {})
        : core_(open(target, std::move(options))), executor_(core_->address(), target) {}

    [[nodiscard]] executor_type get_executor() const& { return executor_; }
    /// A temporary strand would be gone before its executor was used.
    void get_executor() const&& = delete;

    /// For a task of this strand that has done the work of `tasks` more: ends the turn sooner.
    void charge(std::size_t tasks) const noexcept {
        if (executor_.running_in_this_thread()) core_->charge(tasks);
    }

private:
    static std::shared_ptr<detail::strand_core> open(const Target& target, strand_options options) {
        detail::require_positive(options.max_turn, "strand: max_turn");
        auto core = std::make_shared<detail::strand_core>(target, options.max_turn,
                                                          std::move(options.on_refused));
        detail::strand_core::open(core);
        return core;
    }

    std::shared_ptr<detail::strand_core> core_;
    executor_type executor_;
};

}  // namespace tidegate
