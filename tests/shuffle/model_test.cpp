// The tracker against a model that has no index and no count, and searches everything every time.
#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "shuffle/scripted_service.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace shuffle_test {
namespace {

constexpr std::uint32_t model_tasks = 8;
constexpr std::uint32_t model_outputs = 2;
constexpr std::uint32_t model_workers = 3;

struct model {
    enum class phase { waiting, running, finished };

    struct partition {
        partition_state state = partition_state::released;
        std::optional<worker_id> holder{};
        bool is_kept = false;

        [[nodiscard]] bool is_live() const { return state <= partition_state::finished; }
    };

    struct node {
        phase now = phase::waiting;
        std::uint32_t attempt = 0;
        worker_id worker = 0;
        partition outputs[model_outputs];
    };

    struct link {
        std::uint32_t producer, output, consumer;
        bool read_once;
    };

    [[nodiscard]] bool is_needed(std::uint32_t task, std::uint32_t output) const {
        bool is_read = false;
        for (const link& each : links) {
            if (each.producer != task || each.output != output) continue;
            is_read = true;
            if (nodes[each.consumer].now != phase::finished) return true;
        }
        return !is_read || nodes[task].outputs[output].is_kept;
    }

    [[nodiscard]] bool is_ready(std::uint32_t task) const {
        return nodes[task].now == phase::waiting && std::ranges::all_of(links, [&](const link& in) {
                   return in.consumer != task || nodes[in.producer].now == phase::finished;
               });
    }

    void finish(std::uint32_t task) {
        nodes[task].now = phase::finished;
        for (partition& each : nodes[task].outputs) {
            if (each.is_live()) each.state = partition_state::finished;
        }
        for (const link& each : links) {
            partition& input = nodes[each.producer].outputs[each.output];
            if (input.state == partition_state::finished &&
                !is_needed(each.producer, each.output)) {
                input.state = partition_state::released;
            }
        }
    }

    void lose(const partition_id& id) {
        partition& target = nodes[id.task].outputs[id.output];
        if (nodes[id.task].attempt != id.attempt || !target.is_live()) return;
        target.state = partition_state::lost;
        lost.insert(id);
        if (rerun_at_once && is_needed(id.task, id.output)) failed.insert(id.task);
    }

    void lose_worker(worker_id worker) {
        for (std::uint32_t task = 0; task < model_tasks; ++task) {
            const node& each = nodes[task];
            const bool runs_there = each.now == phase::running && each.worker == worker;
            if (runs_there) failed.insert(task);
            for (std::uint32_t output = 0; output < model_outputs; ++output) {
                if (!runs_there && each.outputs[output].holder != worker) continue;
                lose({job, task, each.attempt, output});
            }
        }
    }

    tasks restart() {
        for (std::size_t before = 0; before != failed.size();) {
            before = failed.size();
            for (const link& each : links) {
                const node& from = nodes[each.producer];
                if (failed.contains(each.consumer) && from.now != phase::waiting &&
                    (each.read_once || !from.outputs[each.output].is_live())) {
                    failed.insert(each.producer);
                }
                if (failed.contains(each.producer) && nodes[each.consumer].now != phase::waiting) {
                    failed.insert(each.consumer);
                }
            }
        }
        tasks rerun(failed.begin(), failed.end());
        for (const std::uint32_t task : std::exchange(failed, {})) {
            nodes[task].now = phase::waiting;
            for (partition& each : nodes[task].outputs) {
                if (each.is_live()) each.state = partition_state::released;
            }
        }
        return rerun;
    }

    bool rerun_at_once = true;
    std::vector<node> nodes{model_tasks};
    std::vector<link> links{};
    std::set<std::uint32_t> failed{};
    std::set<partition_id> lost{};
};

class comparison {
public:
    explicit comparison(unsigned seed)
        : random_(seed),
          model_{.rerun_at_once = seed % 2 == 0},
          real_({.rerun_at_once = model_.rerun_at_once,
                 .retry = {.max_attempts = 100, .seed = seed},
                 .max_batch = 2,
                 .max_calls_in_flight = 2}) {
        real_.on_register = [this](const partition_id& id, worker_id worker) {
            const std::optional<worker_id> places[] = {std::nullopt, worker, below(model_workers)};
            const auto holder = model_.nodes[id.task].outputs[id.output].holder = places[below(3)];
            return make_ready_future(partition_descriptor{id, holder});
        };
        real_.on_release = [this](const release_notice& notice, const std::stop_token&) {
            if (below(8) == 0) return refusal();
            for (const auto& each : notice.partitions) ++acknowledged_[each.id];
            return make_ready_future();
        };
        for (int i = 0; i < 4; ++i) connect();
    }

    /// Returns whether the two still agree.
    bool step() {
        const std::uint32_t task = below(model_tasks);
        model::node& node = model_.nodes[task];
        const task_attempt attempt{job, task, node.attempt - (below(5) == 0 ? 1 : 0)};
        const bool is_current =
            attempt.attempt == node.attempt && node.now != model::phase::waiting;
        const partition_id named = any_partition();
        switch (below(24)) {
            case 0:
                model_.lose_worker(task % model_workers);
                return agrees(real_.tracker.lose_worker(task % model_workers));
            case 1:
                model_.lose(named);
                return agrees(real_.tracker.lose_partitions({named}));
            case 2:
                model_.lose(named);
                if (is_current) model_.failed.insert(task);
                return agrees(real_.tracker.fail(
                    attempt, std::make_exception_ptr(partition_error(named, "unreadable"))));
            case 3:
                release(named);
                return agrees({});
            default:
                break;
        }
        if (model_.is_ready(task)) {
            start(task);
        } else {
            const bool can_finish = is_current && node.now == model::phase::running;
            if (can_finish) model_.finish(task);
            if (real_.tracker.finish(attempt) != can_finish) return false;
        }
        return agrees({});
    }

    /// Returns whether every registered partition has had exactly one final notice.
    bool end(bool succeeds) {
        auto ended = succeeds ? real_.tracker.finish_job(job) : real_.tracker.abort_job(job);
        real_.wait_out_retries();
        const std::error_code code = test::code_of(std::move(ended));
        for (const data_set& set : real_.promotions) {
            for (const auto& each : set.partitions) ++acknowledged_[each.id];
        }
        std::map<partition_id, int> once;
        for (const partition_id& id : real_.registered) once[id] = 1;
        return acknowledged_ == once && (!code || (succeeds && code == errc::partition_lost));
    }

private:
    std::uint32_t below(std::uint32_t limit) {
        return static_cast<std::uint32_t>(random_() % limit);
    }

    partition_id any_partition() {
        const std::uint32_t task = below(model_tasks);
        return {job, task, model_.nodes[task].attempt - (below(5) == 0 ? 1 : 0),
                below(model_outputs)};
    }

    void connect() {
        const std::uint32_t border = 1 + below(model_tasks - 1);
        const auto consumer = [&] { return border + below(model_tasks - border); };
        const task_connection edge{{below(border), below(border)},
                                   {consumer(), consumer()},
                                   below(model_outputs),
                                   below(6) == 0};
        real_.tracker.connect(job, edge);
        for (const std::uint32_t from : edge.producers) {
            for (const std::uint32_t to : edge.consumers) {
                model_.links.push_back({from, edge.output, to, edge.read_once});
            }
        }
    }

    void start(std::uint32_t task) {
        model::node& node = model_.nodes[task];
        node = {model::phase::running, node.attempt + 1, below(model_workers), {}};
        std::vector<partition_options> outputs(model_outputs);
        for (model::partition& each : node.outputs) each.state = partition_state::producing;
        node.outputs[0].is_kept = task % 4 == 0;
        if (node.outputs[0].is_kept) outputs[0].keep_in = task;
        real_.start(task, node.worker, outputs);
    }

    void release(const partition_id& id) {
        model::partition& target = model_.nodes[id.task].outputs[id.output];
        if (model_.nodes[id.task].attempt == id.attempt && target.is_live()) {
            target.state = partition_state::released;
        }
        real_.tracker.release({id});
    }

    bool agrees(const recovery& cost) {
        bool same = rerun_of(cost) == model_.restart() &&
                    std::ranges::is_permutation(cost.lost, std::exchange(model_.lost, {}));
        std::size_t live = 0;
        for (std::uint32_t task = 0; task < model_tasks; ++task) {
            const model::node& node = model_.nodes[task];
            same &= real_.tracker.is_ready({job, task}) == model_.is_ready(task);
            for (std::uint32_t output = 0; node.attempt > 0 && output < model_outputs; ++output) {
                same &= real_.tracker.state_of({job, task, node.attempt, output}) ==
                        node.outputs[output].state;
                live += node.outputs[output].is_live() ? 1U : 0U;
            }
        }
        const tracker_status status = real_.tracker.status();
        return same && status.producing + status.finished == live;
    }

    std::mt19937 random_;
    model model_;
    std::map<partition_id, int> acknowledged_;
    rig real_;
};

TEST_CASE("the tracker agrees with a plain model, and gives each partition one final notice") {
    const test::unread_failures of_second_data_sets;
    for (unsigned seed = 0; seed < 40; ++seed) {
        comparison both(seed);
        int steps = 0;
        while (steps < 150 && both.step()) ++steps;
        CAPTURE(seed);
        REQUIRE(steps == 150);
        REQUIRE(both.end(seed % 3 != 0));
    }
}

}  // namespace
}  // namespace shuffle_test
