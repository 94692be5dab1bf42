// Brings a checkpoint's state into the form that the job needs, before the job starts: it fills the
// tables or their timer indexes, converts the stages that have changed, and erases those that are
// gone. The checkpoint itself stays as it is.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/flow/detail/engine/running_job.hpp>
#include <tidegate/flow/detail/saved/saved_job.hpp>

namespace tidegate::detail {

template <class Use = on_use>
class state_loader {
public:
    explicit state_loader(std::shared_ptr<running_job<>> job) : job_(std::move(job)) {}

    /// Refuses what needs a scan, if the back end has none.
    void check() const {
        if (state().backends[0].backend.can_scan()) return;
        const auto refuse = [](const std::string& need, const std::string& stage) {
            raise(errc::incompatible, need + " stage \"" + stage +
                                          "\" needs a state back end that has scan(), and this "
                                          "one has none");
        };
        for (const stored_stage& each : state().dropped) refuse("dropping", each.name);
        for (const stage_storage& each : state().stages) {
            if (each.upgrade) refuse("upgrading the state of", each.now.name);
            if (each.has_unlisted_timers) refuse("finding the timers of", each.now.name);
            if (each.is_converting()) refuse("changing the time to live of", each.now.name);
        }
    }

    /// Takes all the entries of one key group of a log. Other back ends may call it meanwhile.
    void take_group(key_group group, const group_table<Use>& entries) {
        const key_entries<>::item_finder find_item = [&](const std::string& name) {
            return entries.find(name);
        };
        entries.for_each([&](std::string_view name, std::string_view value) {
            const entry_name_parts parts = parts_of_entry_name(state().mark, name);
            subtask<>* const owner = subtask_for(parts.stage, group);
            if (owner == nullptr || parts.kind == entry_kind::timer_page) {
                const std::lock_guard lock(mutex_);
                unwanted_.push_back({group, std::string(name), name.size() + value.size()});
            } else if (parts.kind == entry_kind::key) {
                key_slot& slot = owner->table.find_or_add(parts.rest);
                owner->table.load(slot, value, find_item);
                owner->table.file(slot);
            }
        });
    }

    /// Runs on the job's home, once the back ends are restored.
    lazy<void> finish(saved_job& saved) {
        for (const auto& [group, name, size] : std::exchange(unwanted_, {})) {
            state().backend_of(subtask_with(group)).write(group, name, std::nullopt, size);
        }
        const bool is_paged = !state().backends[0].is_a_log();
        for (const stored_run& run : saved.record.state.runs) {
            subtask<>* const owner = subtask_for(run.stage, run.group);
            if (!is_paged || owner == nullptr) continue;
            if (saved.record.subtasks == job_->control.options.subtasks) {
                owner->pager->index.adopt(run);
            } else {
                co_await deal(run, *owner);
            }
        }
        co_await add_timers(std::exchange(saved.timers, {}));
        const bool has_changed = !state().dropped.empty() ||
                                 std::any_of(state().stages.begin(), state().stages.end(),
                                             [](const auto& each) { return each.is_converting(); });
        for (shared_backend<>& each : state().backends) {
            if (is_paged && has_changed) co_await convert(each);
        }
    }

private:
    struct unwanted_entry {
        key_group group;
        std::string name;
        std::size_t size;
    };

    [[nodiscard]] job_state<>& state() const noexcept { return job_->state; }

    [[nodiscard]] std::size_t subtask_with(key_group group) const {
        const job_options& options = job_->control.options;
        if (group >= options.key_groups) raise_damaged("a run of timers", 0, "it has no key group");
        return subtask_of(group, options.subtasks, options.key_groups);
    }

    /// Null if the flow does not have the stage with that id.
    [[nodiscard]] subtask<>* subtask_for(std::uint64_t stage, key_group group) const {
        for (std::size_t index = 0; index < state().stages.size(); ++index) {
            if (state().stages[index].now.id != stage) continue;
            return job_->network->stages[index].subtasks[subtask_with(group)].get();
        }
        return nullptr;
    }

    /// Ends the round of every pager. What was wanted is then loaded.
    lazy<void> end_rounds() const {
        for (const auto& stage : job_->network->stages) {
            for (const auto& each : stage.subtasks) {
                if (each->pager) co_await end_round(*each->pager);
            }
        }
    }

    lazy<void> end_round(table_pager<>& pager) const {
        pager.make_room();
        do {
            if (pager.index.can_merge()) pager.index.merge();
            while (pager.has_batch(true)) co_await send_batch(pager);
        } while (pager.index.can_merge());
    }

    /// Gives each of the stage's subtasks a run with the notes of its own keys.
    lazy<void> deal(stored_run run, subtask<>& reader) const {
        const std::string prefix = entry_prefix(state().mark, run.stage, entry_kind::timer_page);
        const auto& subtasks = job_->network->stages[reader.id().index].subtasks;
        for (; run.page < run.end_page; ++run.page, run.offset = 0) {
            const std::string name = numbered_entry(prefix, run.id, run.page);
            state_batch accesses(2, state_access{run.group, false, name});
            accesses[1].writes = true;
            future<state_batch> read =
                state().backend_of(reader.id().subtask).apply(std::move(accesses));
            accesses = co_await std::move(read);
            for (byte_reader in = notes_of(accesses.at(0).value, run.offset); !in.at_end();) {
                const timer_note note = timer_note::get(in);
                subtasks[subtask_with(reader.table.group_of(note.key))]->pager->index.add(note);
            }
            for (const auto& each : subtasks) co_await send_batch(*each->pager);
        }
        for (const auto& each : subtasks) each->pager->index.end_run();
    }

    lazy<void> send_batch(table_pager<>& pager) const {
        job_->check_is_running();
        if (!pager.has_batch(true)) co_return;
        future<state_batch> sent = pager.send(true);
        pager.receive(co_await std::move(sent));
    }

    /// Version 1 has the timers of its one stage in the manifest.
    lazy<void> add_timers(std::vector<saved_timer> timers) const {
        for (auto next = timers.begin(); next != timers.end();) {
            std::vector<std::pair<subtask<>*, key_slot*>> wanted;
            const auto first = next;
            for (; next != timers.end() && wanted.size() < table_pager<>::max_batch; ++next) {
                const key_group group = key_group_of(next->key, job_->control.options.key_groups);
                subtask<>& owner = *job_->network->stages[0].subtasks[subtask_with(group)];
                wanted.emplace_back(&owner, &want(owner, next->key));
            }
            co_await end_rounds();
            auto timer = first;
            for (const auto& [owner, slot] : wanted) {
                owner->table.add_timer(*slot, {timer++->time});
            }
        }
    }

    static key_slot& want(subtask<>& owner, std::string_view key) {
        key_slot& slot = owner.table.find_or_add(key);
        if (!owner.pager) {
            slot.is_loaded = true;
        } else {
            owner.pager->count_calls(1);
            owner.pager->want(slot);
        }
        return slot;
    }

    /// A key is converted as it is loaded, and is written when it leaves the table.
    lazy<void> convert(shared_backend<>& from) const {
        std::string cursor;
        do {
            future<state_page> scanned = from.backend.scan(cursor);
            state_page page = co_await std::move(scanned);
            cursor = std::move(page.next);
            state_batch erasures;
            std::size_t wanted = 0;
            for (state_access& each : page.entries) {
                const entry_name_parts parts = parts_of_entry_name(state().mark, each.key);
                subtask<>* const owner = subtask_for(parts.stage, each.group);
                if (owner == nullptr) {
                    erasures.push_back({each.group, true, std::move(each.key)});
                } else if (parts.kind == entry_kind::key &&
                           owner->table.entries.is_old(each.value.value())) {
                    want(*owner, parts.rest);
                    if (++wanted % owner->pager->keys_in_a_round() == 0) co_await end_rounds();
                }
            }
            co_await end_rounds();
            future<state_batch> erased = from.apply(std::move(erasures));
            (void)co_await std::move(erased);
            job_->check_is_running();
        } while (!cursor.empty());
    }

    const std::shared_ptr<running_job<>> job_;
    std::mutex mutex_;
    std::vector<unwanted_entry> unwanted_;
};

}  // namespace tidegate::detail
