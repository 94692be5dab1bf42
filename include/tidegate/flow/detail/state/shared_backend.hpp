// One back end of a job. It serves a range of subtasks, in every stage.
//
// A job's tables can hold all of its state as objects, so the job does not keep a second copy in a
// `memory_backend`. It takes that back end's log of changes instead.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/flow/detail/state/key_entries.hpp>

namespace tidegate::detail {

/// Any thread may call it. Use it as an `entry_sink` only if it `is_a_log`.
template <class Use = on_use>
class shared_backend final : public entry_sink {
public:
    using group_visitor = std::function<void(key_group, group_table<Use>&&)>;

    shared_backend(any_state_backend given, key_group_range range)
        : backend(std::move(given)), groups(range) {
        if (const auto* memory = backend.template target<memory_backend>()) {
            log_.emplace(memory->template make_log<Use>());
        }
    }

    [[nodiscard]] bool is_a_log() const noexcept { return log_.has_value(); }

    /// Only a log calls `on_group`.
    future<void> restore(checkpoint_id id, std::vector<saved_state> saved,
                         const snapshot_location& where, group_visitor on_group) {
        return log_ ? log_->restore(id, groups, std::move(saved), where, std::move(on_group))
                    : backend.restore(id, groups, std::move(saved), where);
    }

    future<state_batch> apply(state_batch accesses) {
        const std::lock_guard lock(mutex_);
        return backend.apply(std::move(accesses));
    }

    /// One thread at a time for each key group.
    void write(key_group group, std::string_view name, std::optional<std::string_view> value,
               std::size_t replaced) override {
        log_->write(group, name, value, replaced);
    }

    /// Comes before a barrier. If a log has lost one of its files, the tables are the only copy,
    /// and write everything at that barrier.
    void prepare(const snapshot_location& where) {
        wants_everything = log_ && log_->needs_everything(where);
        if (wants_everything) log_->start_over();
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) {
        const std::lock_guard lock(mutex_);
        return log_ ? log_->snapshot(id, where) : backend.snapshot(id, where);
    }

    void completed(checkpoint_id id, checkpoint_id oldest_kept) {
        const std::lock_guard lock(mutex_);
        log_ ? log_->completed(id, oldest_kept) : backend.completed(id, oldest_kept);
    }

    void aborted(checkpoint_id id) {
        const std::lock_guard lock(mutex_);
        log_ ? log_->aborted(id) : backend.aborted(id);
    }

    const deferred<any_state_backend, Use> backend;
    const key_group_range groups;
    bool wants_everything = false;

private:
    std::mutex mutex_;
    std::optional<state_log<Use>> log_;
};

}  // namespace tidegate::detail
