// Takes a flow to its end under the seeded scheduler, through crashes, stops, storage faults and
// losses of power. Each life of the process has other subtasks, barriers, limits and back ends.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow.hpp>
#include <tidegate/testing.hpp>

#include "support/distant_backend.hpp"
#include "support/failures.hpp"
#include "support/seeded_checks.hpp"

namespace seeded {

/// A commit may fail before it has stored its rows, or after.
template <class Row>
struct failing_sink {
    void commit(std::uint64_t first_row, std::span<const Row> added) const {
        scheduler->storage_step("a sink");
        rows.commit(first_row, added);
        scheduler->storage_step("a sink");
    }
    [[nodiscard]] std::uint64_t committed_rows() const { return rows.committed_rows(); }

    tidegate::memory_sink<Row> rows;
    tidegate::seeded_scheduler* scheduler;
};

/// Gives its items in reads of any size, some of them empty. `add(input, item)` adds one.
template <class Item>
struct uneven_split {
    using record = Item;

    bool read(tidegate::source_input<Item>& input, const std::stop_token& /*stop*/) {
        for (auto left = scheduler->random().below(12); left > 0 && next < items->size(); --left) {
            add(input, (*items)[next++]);
        }
        return next < items->size() || scheduler->random().chance(0.3);
    }
    [[nodiscard]] std::string position() const { return tidegate::encode(next); }
    void resume(std::string_view at) { next = tidegate::decode<std::size_t>(at); }

    const std::vector<Item>* items;
    tidegate::seeded_scheduler* scheduler;
    void (*add)(tidegate::source_input<Item>&, const Item&) = [](auto& input, const Item& item) {
        input.add(item);
    };
    std::size_t next = 0;
};

class lives {
public:
    /// `check` is called after each life.
    lives(
        tidegate::seeded_scheduler& scheduler, std::function<void(tidegate::dataflow&)> build,
        std::function<void()> check = [] {})
        : scheduler_(scheduler), build_(std::move(build)), check_(std::move(check)) {}

    tidegate::job_summary run() {
        for (auto left = random_.below(5); left > 0; --left) {
            const double crash = random_.pick({0.001, 0.003, 0.01});
            live({.crash = crash, .storage = random_.pick({0.0, 0.0, 0.03}), .power_loss = 0.5});
        }
        is_last = true;
        live({});
        insist(summary_.finished, "the job has finished");
        return summary_;
    }

    restart_watch restarts;
    /// Called after each `build`.
    std::function<void(tidegate::job_options&)> adjust = [](tidegate::job_options&) {};
    bool is_last = false;  // of the lives
    /// The batches that went to a back end from behind a cache of at most `tiny_cache` bytes.
    std::uint64_t tiny_cache_trips = 0;

private:
    static constexpr std::size_t tiny_cache = 3000;

    void live(const tidegate::fault_chances& faults) {
        const test::unread_failures unread;
        scheduler_.run_process(faults, [&] { run_job(faults.crash > 0); });
        for (const std::string& text : unread.texts()) check_is_planted(text);
        check_();
    }

    void run_job(bool may_stop) {
        const tidegate::any_executor io = scheduler_.make_pool("io");
        tidegate::job_environment places{scheduler_.make_mailbox("home"),
                                         scheduler_.make_pool("workers"), io, scheduler_.files(),
                                         "job"};
        tidegate::dataflow flow;
        build_(flow);
        tidegate::job_options options = restarts.watched(choose_options());
        adjust(options);
        if (random_.chance(0.5)) {
            test::distant_options how{
                .inline_below = 100, .most_in_a_job = 3, .is_incremental = true};
            if (options.memory_budget <= tiny_cache) how.on_trip = [this] { ++tiny_cache_trips; };
            places.make_backend = [io, how, trips = scheduler_.make_pool("trips")] {
                return test::distant_backend(io, trips, how);
            };
        }
        tidegate::future<tidegate::job_summary> outcome = flow.run(places, std::move(options));
        bool is_cancelled = false;
        if (may_stop && random_.chance(0.3)) {
            const std::uint64_t at = scheduler_.steps() + random_.below(300);
            scheduler_.run_until([&] { return scheduler_.steps() == at || outcome.is_ready(); });
            is_cancelled = random_.chance(0.5);
            is_cancelled ? flow.cancel() : flow.close();
        }
        scheduler_.run_until([&] { return outcome.is_ready(); });
        const auto ended = tidegate::result<void>::of([&] { summary_ = std::move(outcome).get(); });
        if (!ended && !(is_cancelled &&
                        tidegate::error_code_of(ended.failure()) == tidegate::errc::cancelled)) {
            check_is_planted(tidegate::describe(ended.failure()));
        }
        scheduler_.run_until_idle();
    }

    tidegate::job_options choose_options() {
        using enum tidegate::barrier_kind;
        using enum tidegate::epoch_mode;
        using std::chrono::milliseconds;
        return {.subtasks = 1 + random_.below(4),
                .checkpoint_every = milliseconds(random_.pick({0, 10, 40, 100'000})),
                .barriers = random_.pick({aligned, unaligned, aligned_with_timeout}),
                .alignment_timeout = milliseconds(random_.below(10)),
                .watermarks = random_.pick({serial, parallel, parallel}),
                .max_in_flight = random_.pick<std::size_t>({1, 2, 5, 100}),
                .max_per_key = random_.pick<std::size_t>({1, 2, 100}),
                .channel_capacity = random_.pick<std::size_t>({1, 8, 100}),
                .adaptive_channels = random_.chance(0.5),
                .max_pending_output = random_.pick<std::size_t>({30, 300, 100'000, 100'000}),
                .key_groups = 6,
                .checkpoint_pause = milliseconds(random_.pick({0, 20})),
                .memory_budget = random_.pick<std::size_t>({0, tiny_cache, 20'000, 1'000'000}),
                .check_codecs = random_.chance(0.5)};
    }

    tidegate::seeded_scheduler& scheduler_;
    tidegate::seeded_random& random_ = scheduler_.random();
    std::function<void(tidegate::dataflow&)> build_;
    std::function<void()> check_;
    tidegate::job_summary summary_;
};

}  // namespace seeded
