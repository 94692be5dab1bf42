// A seeded run needs a limit, so that an endless one fails, and a trace, so that a failed one can
// be read. These are the options of a `seeded_scheduler`, its faults and its failure.
//
//     const auto print = [](std::string_view line) { log(line); };
//     tidegate::seeded_scheduler scheduler{17, {.max_steps = 10'000, .trace = print}};
//     scheduler.run_process({.crash = 0.01, .storage = 0.05}, [&] { run_program(scheduler); });
#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include <tidegate/core/callback.hpp>
#include <tidegate/core/clock.hpp>
#include <tidegate/core/detail/visibility.hpp>

namespace tidegate {

struct scheduler_options {
    /// A run with more tasks than this is taken to be endless.
    std::uint64_t max_steps = 1'000'000;
    /// The clock moves by up to this much after each task.
    duration longest_task = std::chrono::milliseconds(1);
    /// The chance that it moves by up to `longest_jump` instead, as when a machine stalls.
    double jump_chance = 0.005;
    duration longest_jump = std::chrono::seconds(1);
    /// Gets a line for each task, storage step and note.
    callback<void(std::string_view)> trace{};
};

/// Each is a chance from 0 to 1.
struct fault_chances {
    /// That the process dies, before each task and at each storage step.
    double crash = 0;
    /// That a storage step fails with `errc::io_error`.
    double storage = 0;
    /// That the power fails as the process ends, whether it has crashed or not. The files then
    /// lose an arbitrary part of what has not been synced, by this process or an earlier one.
    double power_loss = 0;
};

/// How many faults of each kind a run has had.
struct fault_counts {
    std::uint64_t crashes = 0;
    std::uint64_t storage_faults = 0;
    std::uint64_t power_losses = 0;
};

/// Names the seed, the cause, and how to replay it. It is not a `tidegate::error`, so that a test
/// that expects its program to fail does not mistake this for that.
class TIDEGATE_PROCESS_WIDE seed_failure : public std::runtime_error {
public:
    seed_failure(std::uint64_t seed, const std::string& account)
        : std::runtime_error("tidegate: seed " + std::to_string(seed) + ' ' + account +
                             "; replay it with TIDEGATE_SEEDS=" + std::to_string(seed)),
          seed_(seed) {}

    [[nodiscard]] std::uint64_t seed() const noexcept { return seed_; }

private:
    std::uint64_t seed_;
};

}  // namespace tidegate
