// Saves keyed state by what changed, for an owner that keeps the state itself. The owner writes
// each change to the log, and a snapshot adds those changes to the files of the last checkpoint.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <tidegate/checkpoint/detail/state/backend_position.hpp>
#include <tidegate/checkpoint/detail/state/log_keeper.hpp>
#include <tidegate/checkpoint/memory_backend_options.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/strand.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate::detail {

/// `restore`, `snapshot`, `completed` and `aborted` are those of a `state_backend`. The log holds a
/// change in memory until a snapshot that has it is completed, and no other copy of the state.
///
/// Thread safety: one call at a time, but writes to different key groups may overlap with each
/// other and with `completed`, `aborted` and `needs_everything`.
/// Lifetime: a snapshot or a restore that is under way outlives it, and finishes.
template <class Use = on_use>
class state_log {
public:
    explicit state_log(any_executor io, memory_backend_options options = {})
        : io_(std::move(io)), options_(options) {}

    state_log(state_log&&) noexcept = default;
    state_log& operator=(state_log&&) noexcept = default;

    /// Calls `on_group` on `io` for each key group that has entries, one at a time and in rising
    /// order. It only reads, and may fail after some of the calls.
    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where,
                         std::function<void(key_group, group_table<Use>&&)> on_group) try {
        keeper_.reset();
        auto parts = parts_to_restore<Use>(memory_kind, id, groups, std::move(saved));
        position_.restored(id, groups);
        starts_over_ = false;
        base_directory_ = directory_of_files(parts);
        latest_directory_.reset();
        writes_ = typename keeper::writes(groups.size());
        strand_.emplace(io_, strand_options{.max_turn = 1});
        keeper_ = std::make_shared<keeper>(groups, where.files, options_.inline_below);
        return async(strand_->get_executor(),
                     [held = keeper_, parts = std::move(parts), where,
                      on_group = std::move(on_group)] { held->restore(parts, where, on_group); });
    } catch (...) {
        return make_failed_future(std::current_exception());
    }

    /// No value erases the key. `replaced` is the size of the key and value that were there, or 0
    /// if there were none. It only decides when a group is rewritten, so an estimate will do.
    void write(key_group group, std::string_view key, std::optional<std::string_view> value,
               std::size_t replaced) {
        if (!keeper_) backend_position::refuse_unrestored();
        const std::size_t size = key.size() + (value ? value->size() : 0);
        position_.check(group, size);
        group_writes& to = writes_[group - position_.groups().first];
        const bool was_torn = std::exchange(to.is_torn, true);
        put_change(to.changes, {key, value});
        to.is_torn = was_torn;
        if (value) to.growth.add(size);
        if (replaced > 0) to.growth.add(replaced, -1);
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) try {
        if (!keeper_) backend_position::refuse_unrestored();
        position_.begin_snapshot(id);
        if (std::ranges::any_of(writes_, &group_writes::is_torn)) throw std::bad_alloc();
        latest_directory_ = where.directory;
        keeper_->hand_over(id, writes_, starts_over_);
        starts_over_ = false;
        return async(strand_->get_executor(),
                     [held = keeper_, id, where] { return held->snapshot(id, where); });
    } catch (...) {
        return make_failed_future<saved_state>(std::current_exception());
    }

    void completed(checkpoint_id id, checkpoint_id /*oldest_kept*/) {
        if (!keeper_ || id != position_.latest()) return;
        if (latest_directory_) base_directory_ = latest_directory_;
        strand_->get_executor().execute([held = keeper_, id] { held->completed(id); });
    }

    /// Nothing builds on a snapshot until it is completed, so there is nothing to undo.
    static void aborted(checkpoint_id /*id*/) noexcept {}

    /// Whether a snapshot to `where` cannot build on the earlier files, so that the owner should
    /// `start_over`. Otherwise the snapshot copies those files if they are in another store, and
    /// fails for as long as one of them is damaged or missing.
    [[nodiscard]] bool needs_everything(const snapshot_location& where) const {
        return keeper_ && (keeper_->has_lost_files() ||
                           (base_directory_ && !is_same_store(*base_directory_, where.directory)));
    }

    /// Empties the log. The owner then writes every entry again, as one that replaces nothing.
    void start_over() {
        writes_ = typename keeper::writes(writes_.size());
        starts_over_ = true;
        base_directory_.reset();
        latest_directory_.reset();
    }

private:
    using keeper = log_keeper<Use>;

    static std::optional<std::string> directory_of_files(
        const deferred<std::vector<snapshot_part>, Use>& parts) {
        for (const auto& part : parts) {
            for (const auto& handle : part.handles) {
                if (const auto* file = std::get_if<whole_file>(&handle)) {
                    return std::string(folder_of(file->path));
                }
            }
        }
        return std::nullopt;
    }

    any_executor io_;
    memory_backend_options options_;
    backend_position position_;
    typename keeper::writes writes_;
    bool starts_over_ = false;
    std::optional<std::string> base_directory_;
    std::optional<std::string> latest_directory_;  // of a snapshot
    std::optional<strand<deferred<any_executor, Use>>> strand_;
    std::shared_ptr<keeper> keeper_;
};

}  // namespace tidegate::detail
