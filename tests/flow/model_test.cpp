// Random flows give what the one-record-at-a-time model gives.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/files/memory_file_system.hpp>

#include "flow/one_at_a_time.hpp"
#include "flow/random_flow.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace {

bool starts_with(const std::vector<graph::item>& whole, const std::vector<graph::item>& part) {
    return part.size() <= whole.size() && std::equal(part.begin(), part.end(), whole.begin());
}

/// How often the seeds have met each kind of event.
using event_counts = std::map<std::string, std::uint64_t>;

void run_random_flow(tidegate::seeded_scheduler& scheduler, event_counts& met) {
    const std::vector<graph::node> nodes = graph::random_graph(scheduler.random());
    const std::vector<graph::written> expected = graph::one_at_a_time::run(nodes);
    graph::random_flow flow(nodes, [&] {
        return std::chrono::milliseconds(scheduler.random().pick({0, 0, 1, 9}));
    });
    const auto check = [&] {
        const std::vector<graph::written> so_far = flow.results();
        for (std::size_t node = 0; node < nodes.size(); ++node) {
            seeded::insist(starts_with(expected[node].main, so_far[node].main) &&
                               starts_with(expected[node].second, so_far[node].second) &&
                               starts_with(expected[node].dead, so_far[node].dead),
                           "node " + std::to_string(node) + " is right so far");
        }
    };
    seeded::lives job(
        scheduler, [&](tidegate::dataflow& into) { flow.build(into, &scheduler); }, check);
    const tidegate::job_summary done = job.run();
    seeded::insist(flow.results() == expected, "the output is whole");
    std::size_t rows = 0;
    std::size_t late = 0;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
        rows +=
            expected[node].main.size() + expected[node].second.size() + expected[node].dead.size();
        late += nodes[node].what == graph::kind::source ? expected[node].second.size() : 0;
    }
    seeded::insist(done.results == rows && done.late == late, "each row is counted once");
    ++met["seeds"];
    met["rows checked"] += rows;
    met["crashes"] += scheduler.faults().crashes;
    met["storage faults"] += scheduler.faults().storage_faults;
    met["losses of power"] += scheduler.faults().power_losses;
    met["rescales"] += job.restarts.rescales;
    met["seeds that rescaled queued records"] += job.restarts.rescaled_queued_records ? 1U : 0U;
    met["trips from a tiny cache"] += job.tiny_cache_trips;
}

}  // namespace

TEST_CASE("a random flow gives the results of one record at a time, through any crash", "[seeds]") {
    event_counts met;
    const auto run = [&](tidegate::seeded_scheduler& scheduler) {
        run_random_flow(scheduler, met);
    };
    REQUIRE_NOTHROW(tidegate::for_each_seed(test::affordable(200U, 10U), run));
    const bool are_seeds_chosen = std::getenv("TIDEGATE_SEEDS") != nullptr;
    for (const auto& [event, count] : met) {
        if (are_seeds_chosen) std::cout << event << ": " << count << '\n';
        CAPTURE(event);
        if (!are_seeds_chosen) CHECK(count >= test::affordable(1U, 0U));
    }
}

TEST_CASE("a random flow gives the same on real threads, however it is stopped", "[flow]") {
    using enum tidegate::barrier_kind;
    const test::unread_failures unread;
    tidegate::mailbox home;
    const tidegate::thread_pool workers{3};
    const tidegate::thread_pool io{2};
    for (std::uint64_t seed = 0; seed < test::affordable(12U, 5U); ++seed) {
        INFO("seed " << seed);
        tidegate::seeded_random random(seed);
        const std::vector<graph::node> nodes = graph::random_graph(random);
        std::atomic<int> calls = 0;
        graph::random_flow flow(nodes, [&] { return tidegate::duration(calls++ % 2); });
        const tidegate::memory_file_system files;
        for (std::size_t life = 0; life < 3; ++life) {
            tidegate::dataflow job;
            flow.build(job, nullptr);
            tidegate::job_environment places{home.get_executor(), workers.get_executor(),
                                             io.get_executor(), files, "job"};
            if (random.chance(0.5)) {
                places.make_backend = [&] {
                    return test::distant_backend(
                        io.get_executor(), io.get_executor(),
                        {.inline_below = 100, .most_in_a_job = 3, .is_incremental = true});
                };
            }
            const auto stop = [&](const tidegate::checkpoint_report&) {
                if (life == 0) job.cancel();
                if (life == 1) job.close();
            };
            const auto code = test::code_thrown_by([&] {
                return home.run_until(
                    job.run(places, {.subtasks = 1 + random.below(4),
                                     .checkpoint_every = {},
                                     .barriers = random.pick({aligned, unaligned}),
                                     .channel_capacity = 4,
                                     .on_checkpoint = stop,
                                     .memory_budget = 2000}));
            });
            REQUIRE((!code || (life == 0 && code == tidegate::errc::cancelled)));
        }
        REQUIRE(flow.results() == graph::one_at_a_time::run(nodes));
    }
    CHECK(unread.texts().empty());
}
