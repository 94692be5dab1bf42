// A bug that needs a rare order of threads, or a crash at one moment, is hard to find and harder to
// repeat. A scheduler runs a concurrent program on one thread, in an order that its seed decides.
//
//     tidegate::seeded_scheduler scheduler{17};
//     auto sum = tidegate::async(scheduler.make_pool(), [] { return 41; })
//                    .then(scheduler.make_mailbox(), [](int part) { return part + 1; });
//     const int answer = scheduler.run_until(std::move(sum));
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/core/result.hpp>
#include <tidegate/executor/mailbox.hpp>
#include <tidegate/files/any_file_system.hpp>
#include <tidegate/testing/detail/faulty_file_system.hpp>
#include <tidegate/testing/detail/seeded_queue.hpp>
#include <tidegate/testing/seeded_executor.hpp>

namespace tidegate {

/// Gives a program its executors, its clock and its file system. The seed decides which task runs
/// next, how time passes and what fails, so the same seed gives the same run.
///
/// Thread safety: the constructing thread only, and so for all that it hands out.
/// Blocking: never. While it lives, `get()` on a pending future throws `errc::would_deadlock`.
/// Lifetime: destruction drops the tasks. What it handed out may outlive it.
class seeded_scheduler {
public:
    template <class = detail::on_use>
    explicit seeded_scheduler(std::uint64_t seed, scheduler_options options = {})
        : run_(std::make_shared<detail::seeded_run<>>(seed, std::move(options))),
          disk_(memory_file_options{.can_lose_power = true}) {
        check_chance(run_->options.jump_chance, "jump_chance");
        if (std::min(run_->options.longest_task, run_->options.longest_jump) < duration::zero()) {
            detail::raise(errc::invalid_argument,
                          "seeded_scheduler: longest_task and longest_jump cannot be negative");
        }
    }

    seeded_scheduler(const seeded_scheduler&) = delete;
    seeded_scheduler& operator=(const seeded_scheduler&) = delete;
    ~seeded_scheduler() { drop_queues_from(0); }

    /// Its tasks run in posting order. The name is for the trace.
    template <class = detail::on_use>
    [[nodiscard]] mailbox_executor make_mailbox(std::string name = "mailbox") {
        return add_queue(std::move(name)).as_mailbox();
    }

    template <class = detail::on_use>
    [[nodiscard]] seeded_pool_executor make_pool(std::string name = "pool") {
        return add_queue(std::move(name)).as_pool();
    }

    /// For the program. It outlives crashes, and each of its steps is a `storage_step`.
    template <class = detail::on_use>
    [[nodiscard]] any_file_system files() const {
        return detail::faulty_file_system<>{disk_, run_};
    }
    /// For the test: the same files, with no faults and no record.
    [[nodiscard]] const memory_file_system& disk() const noexcept { return disk_; }

    [[nodiscard]] manual_clock clock() const noexcept { return run_->clock; }
    /// For the test's own choices.
    [[nodiscard]] seeded_random& random() const noexcept { return run_->random; }

    /// Runs one task, after skipping to the next timer if none is ready. False if none ever will
    /// be. Throws `seed_failure` at the step limit.
    bool step() {
        if (detail::in_task()) {
            detail::raise(errc::would_deadlock, "a task tried to run its seeded_scheduler");
        }
        if (run_->dies_now()) unwind_process();
        detail::seeded_queue<>* next = choose_queue();
        if (next == nullptr && skip_to_timer()) next = choose_queue();
        if (next == nullptr) return false;
        if (steps() == run_->options.max_steps) {
            give_up("it has reached max_steps, and '" + next->name + "' still has work");
        }
        ++run_->steps;
        const std::size_t choice = random().below(next->choices());
        run_->record(next->name, choice);
        next->run(choice);
        if (run_->is_dead()) unwind_process();
        pass_time();
        return true;
    }

    /// Throws `seed_failure` if nothing is left that could make `done` true.
    void run_until(const std::function<bool()>& done) {
        while (!done()) {
            if (!step()) give_up("deadlock: it waits with no task queued and no timer to come");
        }
    }

    /// The same for a future, whose value it returns or whose failure it throws.
    template <waitable W>
    typename W::value_type run_until(W pending) {
        run_until([&] { return pending.is_ready(); });
        return std::move(pending).get();
    }

    /// Runs every task and every timer.
    void run_until_idle() {
        while (step()) {
        }
    }

    /// Calls `program` as one life of a process, and returns false if that crashed. The executors
    /// that are made meanwhile end with it.
    ///
    /// A crash drops their tasks and unwinds `program` from its call of the scheduler. Until that
    /// is done every storage step fails, so no handler or destructor can tidy up.
    template <class = detail::on_use>
    bool run_process(const fault_chances& faults, const callback<void()>& program) {
        check_chance(faults.crash, "crash");
        check_chance(faults.storage, "storage");
        check_chance(faults.power_loss, "power_loss");
        if (run_->faults || detail::in_task()) {
            detail::raise(errc::protocol_error, "run_process was called in a process or a task");
        }
        run_->record("start");
        run_->faults = faults;
        outside_process_ = queues_.size();
        result<void> outcome = result<void>::of(program);
        const bool crashed = run_->is_dead();
        run_->die();
        drop_queues_from(outside_process_);
        run_->forget_process();
        if (faults.power_loss > 0 && random().chance(faults.power_loss)) lose_power();
        throw_if_stuck();
        if (!crashed) std::move(outcome).value();
        return !crashed;
    }

    /// Call it before each change to a store of your own that outlives a crash. Inside a process
    /// it may throw `errc::io_error`, as a fault or because the process has died.
    void storage_step(std::string_view name) const { run_->storage_step("use", name); }

    /// Adds an event of the program's to the digest and the trace.
    void note(std::string_view event) const { run_->record(event); }

    /// Repeats the report of a deadlock or of the step limit, in case the program has caught it.
    void throw_if_stuck() const {
        if (stuck_) detail::rethrow(stuck_);
    }

    [[nodiscard]] std::uint64_t seed() const noexcept { return run_->seed; }
    /// The tasks that have run.
    [[nodiscard]] std::uint64_t steps() const noexcept { return run_->steps; }
    [[nodiscard]] fault_counts faults() const noexcept { return run_->counts; }
    /// A hash of every choice of task, storage step, fault and note so far, with their times.
    [[nodiscard]] std::uint64_t digest() const noexcept { return run_->digest; }

    /// A failure that says where this run has got to.
    [[nodiscard]] seed_failure failure(const std::string& cause) const {
        return {seed(), "failed at step " + std::to_string(steps()) + " (digest " +
                            std::to_string(digest()) + "): " + cause};
    }

private:
    /// No std::exception, so that a program's handlers let it pass.
    struct crash {};

    static void check_chance(double chance, const std::string& name) {
        if (chance >= 0 && chance <= 1) return;
        detail::raise(errc::invalid_argument, "seeded_scheduler: " + name + " must be from 0 to 1");
    }

    template <class = detail::on_use>
    detail::seeded_queue<>& add_queue(std::string name) {
        queues_.push_back(std::make_unique<detail::seeded_queue<>>(std::move(name), run_->clock));
        change_speed(*queues_.back());
        return *queues_.back();
    }

    // Even turns would almost never leave one executor far behind, which is where the bugs are.
    void change_speed(detail::seeded_queue<>& queue) const {
        queue.speed = random().pick<std::uint64_t>({1, 8, 64, 64});
    }

    detail::seeded_queue<>* choose_queue() {
        detail::seeded_queue<>* chosen = nullptr;
        std::uint64_t total = 0;
        for (const auto& each : queues_) {
            if (each->choices() == 0) continue;
            if (random().below(64) == 0) change_speed(*each);
            total += each->speed;
            if (random().below(total) < each->speed) chosen = each.get();
        }
        return chosen;
    }

    /// The clock stops short of `time_point::max()`, which as a deadline means never.
    [[nodiscard]] duration time_left() const { return time_point::max() - run_->clock.now(); }

    bool skip_to_timer() {
        time_point next = time_point::max();
        for (const auto& each : queues_) next = std::min(next, each->next_deadline());
        if (next == time_point::max()) return false;
        const time_point now = run_->clock.now();
        run_->clock.advance(std::max(next, now) - now);
        return true;
    }

    void pass_time() {
        const scheduler_options& options = run_->options;
        const bool jumps = random().chance(options.jump_chance);
        const duration most =
            std::min(jumps ? options.longest_jump : options.longest_task, time_left() / 2);
        run_->clock.advance(duration(random().below(static_cast<std::uint64_t>(most.count()) + 1)));
    }

    // All are cancelled before any is freed, as a task that is dropped may use another.
    void drop_queues_from(std::size_t first) {
        for (std::size_t each = first; each < queues_.size(); ++each) queues_[each]->cancel();
        queues_.resize(first);
    }

    template <class = detail::on_use>
    void lose_power() const {
        run_->record("power loss");
        ++run_->counts.power_losses;
        disk_.lose_power(random().next());
    }

    // The tasks go first, while what they refer to is still there.
    [[noreturn]] void unwind_process() {
        drop_queues_from(outside_process_);
        throw crash();
    }

    [[noreturn]] void give_up(const std::string& cause) {
        if (!stuck_) stuck_ = std::make_exception_ptr(failure(cause));
        detail::rethrow(stuck_);
    }

    mailbox forbids_blocking_;  // a thread that owns one may not wait in get()
    std::shared_ptr<detail::seeded_run<>> run_;
    memory_file_system disk_;
    std::vector<std::unique_ptr<detail::seeded_queue<>>> queues_;
    std::size_t outside_process_ = 0;  // how many of them were there before it
    std::exception_ptr stuck_;
};

}  // namespace tidegate
