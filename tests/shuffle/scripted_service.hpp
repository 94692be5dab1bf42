// A shuffle service written outside the library, whose every answer a test can decide.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include <tidegate/shuffle.hpp>

namespace shuffle_test {

using namespace tidegate;

using ids = std::vector<partition_id>;
using tasks = std::vector<std::uint32_t>;

inline constexpr job_id job = 7;

inline partition_id first_try(std::uint32_t task, std::uint32_t output = 0) {
    return {job, task, 1, output};
}

inline tasks rerun_of(const recovery& cost) {
    tasks numbers;
    for (const task_id& each : cost.rerun) numbers.push_back(each.task);
    std::ranges::sort(numbers);
    return numbers;
}

inline future<void> refusal(errc code = errc::io_error) {
    return make_failed_future(error(code, "the store is away"));
}

struct service_script {
    // What to answer. Without an `on_` function, every call succeeds at once.
    bool is_local = true;
    std::function<future<partition_descriptor>(const partition_id&, worker_id)> on_register;
    std::function<future<void>(const release_notice&, const std::stop_token&)> on_release;
    std::function<future<void>()> on_promote;
    std::function<future<void>()> on_release_data_set;

    // What was asked.
    loss_reporter report;
    ids registered;
    std::vector<release_notice> releases;
    std::vector<data_set> promotions;
    std::vector<data_set> data_set_releases;

    [[nodiscard]] ids released(release_cause cause) const {
        ids found;
        for (const release_notice& notice : releases) {
            if (notice.cause != cause) continue;
            for (const auto& each : notice.partitions) found.push_back(each.id);
        }
        std::ranges::sort(found);
        return found;
    }
};

struct scripted_service {
    void attach(const loss_reporter& report) const { script->report = report; }

    future<partition_descriptor> register_partition(const partition_id& id,
                                                    worker_id worker) const {
        script->registered.push_back(id);
        if (script->on_register) return script->on_register(id, worker);
        return make_ready_future(
            partition_descriptor{id, script->is_local ? std::optional(worker) : std::nullopt});
    }
    future<void> release(const release_notice& notice, const std::stop_token& stop) const {
        script->releases.push_back(notice);
        return script->on_release ? script->on_release(notice, stop) : make_ready_future();
    }
    future<void> promote(const data_set& set, const std::stop_token& /*stop*/) const {
        script->promotions.push_back(set);
        return script->on_promote ? script->on_promote() : make_ready_future();
    }
    future<void> release_data_set(const data_set& set, const std::stop_token& /*stop*/) const {
        script->data_set_releases.push_back(set);
        return script->on_release_data_set ? script->on_release_data_set() : make_ready_future();
    }

    service_script* script;
};

/// A tracker with one job, on an executor and a clock that the test steps.
struct rig : service_script {
    explicit rig(tracker_options options = {})
        : tracker(main, scripted_service{this}, std::move(options)) {
        tracker.add_job(job);
    }
    rig(const rig&) = delete;
    rig& operator=(const rig&) = delete;
    ~rig() {
        on_release = nullptr;
        tracker.cancel();
        main.poll();
    }

    task_attempt start(std::uint32_t task, worker_id worker,
                       const std::vector<partition_options>& outputs = {{}}) {
        started_task started = tracker.start({job, task}, worker, outputs);
        main.poll();
        (void)std::move(started.outputs).get();
        return started.attempt;
    }

    task_attempt run(std::uint32_t task, worker_id worker,
                     const std::vector<partition_options>& outputs = {{}}) {
        const task_attempt attempt = start(task, worker, outputs);
        tracker.finish(attempt);
        main.poll();
        return attempt;
    }

    /// Lets every pause between tries go by.
    void wait_out_retries() {
        for (main.poll(); main.pending_timers() > 0; main.poll()) {
            clock.advance(std::chrono::minutes(1));
        }
    }

    manual_clock clock;
    manual_executor main{clock};
    partition_tracker<> tracker;
};

}  // namespace shuffle_test
