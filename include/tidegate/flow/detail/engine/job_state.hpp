// Where a job's state is kept: its back ends, their shares of the memory budget, and how each
// stage's entries are stored.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/control.hpp>
#include <tidegate/flow/detail/saved/job_record.hpp>
#include <tidegate/flow/detail/state/keyed_table.hpp>
#include <tidegate/flow/detail/state/shared_backend.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class job_state {
public:
    explicit job_state(const job_control<>& control)
        : write_locks(control.options.subtasks), control_(control) {}

    /// Only the first call makes the back ends.
    void make_backends(const any_executor& storage) {
        if (!backends.empty()) return;
        const job_options& options = control_.options;
        const auto make = [&]() -> any_state_backend {
            const auto& given = control_.environment.make_backend;
            return given ? given() : deferred<memory_backend, Use>(storage);
        };
        const any_state_backend first = make();
        const std::size_t count =
            std::clamp<std::size_t>(first.most_in_a_job(), 1, options.subtasks);
        for (std::size_t index = 0; index < count; ++index) {
            backends.emplace_back(
                index == 0 ? first : make(),
                groups_of_backend(index, count, options.subtasks, options.key_groups));
            const bool has_caches =
                backends.back().backend.try_limit_memory(options.memory_budget / 2 / count);
            // An eighth is left for the buffers that such a back end has beside its caches.
            tables_budget_ = has_caches ? options.memory_budget / 8 * 3 : options.memory_budget;
        }
    }

    /// Matches the flow's stages with those of the checkpoint, if there is one.
    void arrange(const job_record* saved) {
        const state_layout before = saved != nullptr ? saved->state : state_layout{};
        event_time watermark = start_of_time;
        for (std::size_t split = 0; saved != nullptr && split < saved->splits.size(); ++split) {
            watermark = std::max(watermark, saved->splits[split].highest_finite_watermark);
        }
        mark = before.mark;
        next_id_ = before.next_id;
        dropped = before.stages;
        stages.clear();
        std::uint64_t next_stage = 0;
        for (const stored_stage& each : dropped) next_stage = std::max(next_stage, each.id + 1);
        for (const stage_plan& plan : control_.plan.stages) {
            stage_storage& added = stages.emplace_back(
                stage_storage{.mark = mark, .upgrade = plan.upgrade_state, .watermark = watermark});
            added.next_id = &next_id_;
            const auto found = std::find_if(dropped.begin(), dropped.end(), [&](const auto& each) {
                return each.name == plan.name;
            });
            if (found == dropped.end()) {
                added.before = added.now = {plan.name, next_stage++, 0, plan.time_to_live};
                continue;
            }
            added.before = added.now = *found;
            dropped.erase(found);
            added.has_unlisted_timers = added.before.has_unlisted_timers && !backends[0].is_a_log();
            added.now.time_to_live = plan.time_to_live;
            if (backends[0].is_a_log())
                added.now.keys = added.now.timers = 0;  // until they are loaded
            if (added.upgrade || added.has_unlisted_timers ||
                added.now.time_to_live != added.before.time_to_live) {
                ++added.now.generation;
            }
        }
    }

    /// For a checkpoint, once every subtask has passed its barrier. It has no runs yet.
    [[nodiscard]] state_layout layout() const {
        state_layout now{mark, backends.size(), {}, next_id_};
        for (std::size_t index = 0; index < stages.size(); ++index) {
            const stage_plan& plan = control_.plan.stages[index];
            now.stages.push_back(stages[index].now);
            now.stages.back().has_unlisted_timers =
                backends[0].is_a_log() && (plan.takes_timers || plan.time_to_live != 0 ||
                                           stages[index].before.has_unlisted_timers);
        }
        return now;
    }

    [[nodiscard]] key_group_range groups_of(std::size_t subtask) const {
        return key_groups_of(subtask, control_.options.subtasks, control_.options.key_groups);
    }

    [[nodiscard]] shared_backend<>& backend_of(std::size_t subtask) {
        return backends[subtask * backends.size() / control_.options.subtasks];
    }

    /// Each table has an equal share.
    [[nodiscard]] std::size_t table_budget() const noexcept {
        return backends[0].is_a_log()
                   ? keyed_table<>::no_budget
                   : std::min(tables_budget_ / tables(), keyed_table<>::no_budget - 1);
    }

    /// Even a job with no budget at all reads its keys in batches.
    [[nodiscard]] std::size_t round_bytes() const noexcept {
        return std::max(tables_budget_ / 4, std::size_t{16} << 20U) / tables();
    }

    std::deque<shared_backend<>> backends;
    /// One lock for each subtask number, since all stages write to the same key groups of a log.
    std::vector<std::mutex> write_locks;
    std::string mark;
    std::vector<stage_storage> stages;
    std::vector<stored_stage> dropped;  // the checkpoint has them, and the flow does not

private:
    [[nodiscard]] std::size_t tables() const noexcept {
        return control_.options.subtasks * control_.plan.stages.size();
    }

    const job_control<>& control_;
    std::size_t tables_budget_ = 0;
    std::atomic<std::uint64_t> next_id_ = 1;
};

}  // namespace tidegate::detail
