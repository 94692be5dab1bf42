// A job whose keys have timers and collections that are stored apart, on any back end.
#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis.hpp>
#include <tidegate/adapters/rocksdb.hpp>

#include "flow/one_thread.hpp"
#include "flow/watched_backend.hpp"
#include "state/redis_rig.hpp"

namespace accounts {

struct old_payment {
    int debt = 0;
    std::string memo = "of the old kind";
    TIDEGATE_FIELDS(debt, memo);

    static old_payment of(int amount) { return {-amount}; }
    [[nodiscard]] int amount() const { return -debt; }
};

struct payment {
    std::string note = "of the new kind";
    int credit = 0;
    TIDEGATE_FIELDS(note, credit);

    static payment of(int amount) { return {.credit = amount}; }
    [[nodiscard]] int amount() const { return credit; }
};

template <class Payment>
struct account {
    tidegate::state_list<Payment> list;
    tidegate::state_map<int, Payment> map;
    TIDEGATE_FIELDS(list, map);

    [[nodiscard]] int total() const {
        int sum = 0;
        for (const Payment& each : list) sum += each.amount();
        for (const auto& [number, each] : map) sum += each.amount();
        return sum;
    }
};

inline constexpr int keys = 40;
inline constexpr tidegate::event_time closing_time = 1000;
inline constexpr tidegate::timer_tag long_tag = tidegate::timer_tag{1} << 60;

/// The first two keys get enough payments for their collections and timers to be stored apart.
constexpr int payments_in_a_round(int key) { return key < 2 ? 110 : 1; }

/// The rows after that many rounds, with those of the timers if the input has ended.
inline std::vector<int> expected_rows(int rounds, bool has_ended = true) {
    std::vector<int> rows;
    for (int round = 1; round <= rounds + (has_ended ? 1 : 0); ++round) {
        for (int key = 0; key < keys; ++key) {
            rows.push_back(2 * (key + 100) * payments_in_a_round(key) * std::min(round, rounds));
        }
    }
    return rows;
}

/// Each record is a key, and each round gives every key one record.
struct job {
    explicit job(std::string kind) : backend(std::move(kind)) { server.ask({"FLUSHALL"}); }
    job(const job&) = delete;
    job& operator=(const job&) = delete;
    ~job() { site.loop.poll(); }  // lets RocksDB remove its directories

    /// `io` serves the back end.
    std::function<tidegate::any_state_backend()> maker(const tidegate::any_executor& io) {
        // ThreadSanitizer cannot follow a compaction.
        const auto tune = [](rocksdb::Options& all) { all.disable_auto_compactions = true; };
        if (backend == "rocksdb") {
            return [=] { return tidegate::rocksdb_backend(io, {.tune = tune, .inline_below = 0}); };
        }
        if (backend == "redis") {
            return [io, name = directory] {
                return tidegate::redis_backend(io, {state_test::test_server(), name});
            };
        }
        if (backend == "scan") return [io, this] { return test::scannable_backend(io, traffic); };
        if (backend == "no scan") return [io, this] { return test::watched_backend(io, traffic); };
        return [io] { return tidegate::memory_backend(io, {.inline_below = 0}); };
    }

    void add_round() const {
        for (int key = 0; key < keys; ++key) input.push(key);
    }

    template <class Payment = old_payment>
    void start(tidegate::job_options options = {}) {
        const auto on_record = [](auto& at, int key) {
            account<Payment>& held = at.state();
            for (int left = payments_in_a_round(key); left > 0; --left) {
                const auto number = static_cast<int>(held.list.size());
                held.list.push_back(Payment::of(key + 100));
                held.map[number] = Payment::of(key + 100);
                at.set_timer(closing_time + number, long_tag);
            }
            at.emit(held.total());
        };
        const auto on_timer = [](auto& at, tidegate::event_time time) {
            if (time != closing_time) return;
            at.emit(at.state().total());
            at.erase();
        };
        flow.emplace()
            .read("payments", input)
            .event_time([](int) { return 0; }, 0, tidegate::drop_late)
            .key_by(std::identity{})
            .template process<account<Payment>, int>(stage, on_record, on_timer)
            .write(sink, rows);
        const auto here = site.loop.get_executor();
        options.subtasks = subtasks;
        options.memory_budget = 4000;
        options.key_groups = 8;
        tidegate::job_environment places{here, here, here, files, directory};
        places.make_backend = [=, this] { return maker(next_io.value_or(here))(); };
        site.outcome = flow->run(places, options);
        site.loop.poll();
    }

    tidegate::job_summary stop() {
        site.pass(std::chrono::milliseconds(500));
        flow->close();
        return site.finish();
    }

    /// Runs the job over one more round.
    template <class Payment = old_payment>
    tidegate::job_summary run_round(tidegate::job_options options = {}) {
        add_round();
        start<Payment>(std::move(options));
        return stop();
    }

    template <class Payment = old_payment>
    tidegate::job_summary run_to_end(tidegate::job_options options = {}) {
        input.end();
        start<Payment>(std::move(options));
        return site.finish();
    }

    std::string backend;
    std::string directory = "first";
    std::string stage = "accounts";
    std::string sink = "totals";
    std::size_t subtasks = 2;
    std::optional<tidegate::any_executor> next_io;  // for the back ends that are made from now on

    state_test::redis_rig server;
    test::backend_traffic traffic;
    test::live_source<int> input;
    tidegate::memory_sink<int> rows;
    test::one_thread site;
    tidegate::any_file_system files = site.files;
    std::optional<tidegate::dataflow> flow;
};

}  // namespace accounts
