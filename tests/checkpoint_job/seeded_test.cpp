#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/keyed_job.hpp>
#include <tidegate/testing.hpp>

#include "checkpoint_job/model_job.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/seeded_checks.hpp"
#include "support/threads.hpp"

namespace {

using seeded::check_is_planted;
using seeded::insist;

/// One stream, taken to its end by a job that has another shape in each of its lives.
class seeded_job {
public:
    explicit seeded_job(tidegate::seeded_scheduler& scheduler) : scheduler_(scheduler) {}

    void run() {
        for (auto lives = random_.below(6); lives > 0; --lives) {
            const double crash = random_.pick({0.002, 0.005, 0.01});
            live({.crash = crash, .storage = random_.pick({0.0, 0.0, 0.01}), .power_loss = 0.5});
        }
        live({});
        insist(finished_ && output_.contents() == expected_, "the output is whole");
        insist(output_.kept().empty(), "no crash leaves bytes that have to be set aside");
    }

    seeded::restart_watch restarts;

private:
    std::vector<model::event> make_stream() {
        const auto seed = static_cast<unsigned>(random_.next());
        const auto length = static_cast<int>(random_.below(90));
        return model::make_stream(seed, length, random_.below(16) == 0 ? 4000 : 0);
    }

    tidegate::job_options choose_options() {
        using enum tidegate::barrier_kind;
        using std::chrono::milliseconds;
        return {.subtasks = 1 + random_.below(5),
                .checkpoint_every = milliseconds(random_.pick({0, 10, 40, 100'000})),
                .barriers = random_.pick({aligned, unaligned, aligned_with_timeout}),
                .alignment_timeout = milliseconds(random_.below(10)),
                .watermarks =
                    random_.pick({tidegate::epoch_mode::serial, tidegate::epoch_mode::parallel}),
                .max_in_flight = random_.pick<std::size_t>({1, 2, 5, 100}),
                .max_per_key = random_.pick<std::size_t>({1, 2, 100}),
                .channel_capacity = random_.pick<std::size_t>({1, 8, 100}),
                .adaptive_channels = random_.chance(0.5),
                .max_pending_output = random_.pick<std::size_t>({1, 100, 100'000, 100'000}),
                .key_groups = 8,
                .retry_checkpoints_for = milliseconds(random_.pick({0, 500})),
                .checkpoint_pause = milliseconds(random_.pick({0, 0, 20})),
                .memory_budget = random_.pick<std::size_t>({0, 1000, 1'000'000})};
    }

    void live(const tidegate::fault_chances& faults) {
        const test::unread_failures unread;
        ended_ = false;
        scheduler_.run_process(faults, [&] { run_job(faults.crash > 0); });
        scheduler_.note(output_.contents());
        insist(expected_.starts_with(output_.contents()), "the output is right so far");
        insist(!called_late_, "a job that has ended calls nothing");
        for (const std::string& text : unread.texts()) check_is_planted(text);
    }

    void run_job(bool may_stop) {
        const tidegate::any_executor io = scheduler_.make_pool("io");
        tidegate::job_environment environment{scheduler_.make_mailbox("home"),
                                              scheduler_.make_pool("workers"), io,
                                              scheduler_.files(), "job"};
        const model::probe flaky = [this, fails = may_stop && random_.below(8) == 0] {
            if (fails && random_.below(50) == 0) throw std::runtime_error("simulated fault");
        };
        const tidegate::any_executor trips = scheduler_.make_pool("trips");
        if (random_.below(4) != 0) {
            environment.make_backend = [io, flaky, trips, below = random_.pick({0U, 1000U})] {
                return test::distant_backend(io, trips, {.inline_below = below, .on_trip = flaky});
            };
        }
        const auto use_storage = [this] {
            called_late_ |= ended_;
            scheduler_.storage_step("the source or the output");
        };
        model::source source{&events_, 1 + random_.below(30)};
        source.on_read = [use_storage](std::size_t, const std::stop_token&) { use_storage(); };
        const model::probe step = [this, flaky] {
            called_late_ |= ended_;
            flaky();
        };
        const model::torn_output output{output_, use_storage};
        const tidegate::job_options options = restarts.watched(choose_options());
        if (random_.below(4) == 0) {
            see_out({source, model::plain_logic{step}, output, environment, options}, may_stop);
        } else {
            const model::logic logic{step,
                                     random_.below(4) == 0 ? std::nullopt : std::optional(trips)};
            see_out({source, logic, output, environment, options}, may_stop);
        }
    }

    void see_out(tidegate::keyed_job&& job, bool may_stop) {
        tidegate::future<tidegate::job_summary> outcome = job.run();
        bool cancelled = false;
        if (may_stop && random_.below(4) == 0) {
            const std::uint64_t at = scheduler_.steps() + random_.below(150);
            scheduler_.run_until([&] { return scheduler_.steps() == at || outcome.is_ready(); });
            cancelled = random_.chance(0.5);
            cancelled ? job.cancel() : job.close();
        }
        scheduler_.run_until([&] { return outcome.is_ready(); });
        ended_ = true;
        try {
            check(std::move(outcome).get());
        } catch (const std::runtime_error& failure) {
            if (!cancelled ||
                tidegate::error_code_of(std::current_exception()) != tidegate::errc::cancelled) {
                check_is_planted(failure.what());
            }
        }
        scheduler_.run_until_idle();
    }

    void check(const tidegate::job_summary& done) {
        finished_ = done.finished;
        const auto read = done.checkpoint == 0 ? 0 : std::stol(done.source_position);
        const std::vector part(events_.begin(), events_.begin() + read);
        const std::string output = output_.contents();
        insist(output == model::one_at_a_time::output_of(part, done.finished),
               "all that was read is committed");
        const auto records = std::ranges::count_if(part, [](auto& each) { return !!each.key; });
        insist(std::cmp_equal(done.records, records) &&
                   std::cmp_equal(done.results, std::ranges::count(output, '\n')),
               "each record and result is counted once");
    }

    tidegate::seeded_scheduler& scheduler_;
    tidegate::seeded_random& random_ = scheduler_.random();
    const std::vector<model::event> events_ = make_stream();
    const std::string expected_ = model::one_at_a_time::output_of(events_);
    tidegate::memory_output output_;
    bool finished_ = false;
    bool ended_ = false;
    bool called_late_ = false;
};

}  // namespace

TEST_CASE("a job's output is exact under any order, fault, crash and rescaling", "[seeded]") {
    const auto run = [](tidegate::seeded_scheduler& scheduler) { seeded_job(scheduler).run(); };
    CHECK_NOTHROW(tidegate::for_each_seed(test::affordable(400U, 6U), run));
}

TEST_CASE("a seed replays a job that is rescaled with channel state pending", "[seeded]") {
    for (std::uint64_t seed = 0;; ++seed) {
        REQUIRE(seed < 50);
        tidegate::seeded_scheduler first(seed);
        seeded_job job(first);
        job.run();
        if (!job.restarts.rescaled_queued_records) continue;
        tidegate::seeded_scheduler second(seed);
        seeded_job(second).run();
        CHECK(first.digest() == second.digest());
        break;
    }
}
