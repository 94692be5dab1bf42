// Runs the model's job on one thread, in an order that a seed decides.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/files/memory_file_system.hpp>

#include "checkpoint_job/model_job.hpp"

namespace model {

/// What outlives a process.
struct world {
    explicit world(std::vector<event> stream) : events(std::move(stream)) {}

    std::vector<event> events;
    std::string expected = one_at_a_time::output_of(events);
    tidegate::memory_file_system files;
    tidegate::memory_output output;
};

/// One run of the job. Change its public members, and then start it.
class process {
public:
    process(world& on, unsigned seed) : world_(on), random_(seed) {
        options.on_checkpoint = [this](const tidegate::checkpoint_report& report) {
            checkpoints.push_back(report);
        };
    }

    process(const process&) = delete;
    process& operator=(const process&) = delete;
    ~process() { world_.files.set_fault({}); }

    void start() {
        world_.files.set_fault([this](tidegate::file_step, const std::string&) { storage_step(); });
        const auto backend = [this]() -> tidegate::any_state_backend {
            if (make_backend) return make_backend();
            return test::distant_backend(
                io.get_executor(), trips.get_executor(),
                {.inline_below = inline_below, .on_trip = on_trip, .on_completed = on_completed});
        };
        const torn_output output{world_.output, [this] { storage_step(); }};
        const tidegate::job_environment places{.home = home.get_executor(),
                                               .workers = workers.get_executor(),
                                               .io = io.get_executor(),
                                               .files = world_.files,
                                               .directory = "job",
                                               .make_backend = backend,
                                               .reads = reads.get_executor()};
        if (is_plain) {
            job.emplace(input, plain_logic{rules.on_step}, output, places, options);
        } else {
            job.emplace(input, rules, output, places, options);
        }
        outcome = job->run();
    }

    /// Runs one task, and lets a little time pass. False if there was none.
    bool step() {
        const std::array places{&home, &workers, &io, &reads, &home, &workers, &io, &trips};
        clock.advance(tick);
        const std::size_t first = random_() % places.size();
        for (std::size_t offset = 0; offset < places.size(); ++offset) {
            tidegate::manual_executor* place = places[(first + offset) % places.size()];
            if (place != held && place->run_one()) return true;
        }
        return false;
    }

    /// Throws if the job is stuck first.
    void run_until(const std::function<bool()>& condition) {
        while (!condition()) {
            if (step()) continue;
            clock.advance(std::chrono::hours(1));
            if (!step()) throw std::logic_error("the job hangs");
        }
    }

    tidegate::result<tidegate::job_summary> finish() {
        if (!job) start();
        run_until([this] { return outcome.is_ready(); });
        return tidegate::result<tidegate::job_summary>::of(
            [&] { return std::move(outcome).get(); });
    }

    tidegate::manual_clock clock;
    tidegate::manual_executor home{clock};
    tidegate::manual_executor workers;
    tidegate::manual_executor io;
    tidegate::manual_executor reads;
    tidegate::manual_executor trips;            // of the logic and the back ends
    tidegate::manual_executor* held = nullptr;  // gets no turn
    tidegate::duration tick = std::chrono::milliseconds(1);

    tidegate::job_options options{.subtasks = 2,
                                  .checkpoint_every = std::chrono::milliseconds(60),
                                  .alignment_timeout = std::chrono::milliseconds(25),
                                  .max_in_flight = 4,
                                  .channel_capacity = 16,
                                  .key_groups = 8,
                                  .retry_checkpoints_for = {},
                                  .checkpoint_pause = tidegate::duration::zero()};
    logic rules{.trips = trips.get_executor()};
    bool is_plain = false;  // whether a `plain_logic` stands in for `rules`
    probe on_trip;
    probe on_completed;
    std::uint64_t inline_below = 0;                             // of keyed state
    std::function<tidegate::any_state_backend()> make_backend;  // in place of a distant_backend

    /// The storage steps from `fails_at` to `fails_until` fail. With no end, that is a crash.
    std::size_t fails_at = SIZE_MAX;
    std::size_t fails_until = SIZE_MAX;
    std::size_t storage_steps = 0;
    std::vector<tidegate::checkpoint_report> checkpoints;

private:
    void storage_step() {
        const std::size_t now = storage_steps++;
        if (fails_at <= now && now <= fails_until) throw std::runtime_error("storage has failed");
    }

    world& world_;
    std::mt19937 random_;

public:
    source input{&world_.events};
    std::optional<tidegate::keyed_job> job;
    tidegate::future<tidegate::job_summary> outcome;
};

}  // namespace model
