// Keyed state in the memory of the process, saved whole at each checkpoint.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/backend_position.hpp>
#include <tidegate/checkpoint/group_table.hpp>
#include <tidegate/checkpoint/memory_snapshot.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/files/state_transfer.hpp>

namespace tidegate {

struct memory_backend_options {
    /// A smaller snapshot goes into the manifest, and makes no file.
    std::uint64_t inline_below = default_inline_below;
};

/// An `immediate_state_backend`. Accesses are served on the caller's thread. A snapshot copies
/// nothing at the barrier: a key group is copied only if it changes before `io` has written it out.
///
/// Thread safety: one call at a time.
/// Lifetime: a snapshot or a restore that is under way outlives it, and finishes.
class memory_backend {
public:
    explicit memory_backend(any_executor io, memory_backend_options options = {})
        : io_(std::move(io)), options_(options) {}

    memory_backend(memory_backend&&) noexcept = default;
    memory_backend& operator=(memory_backend&&) noexcept = default;

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        contents_ = std::make_shared<contents>();
        return async(io_, [=, fresh = contents_, saved = std::move(saved)]() mutable {
            const auto parts = detail::parts_to_restore(kind, id, groups, std::move(saved));
            fresh->tables.resize(groups.size());
            for (const detail::snapshot_part& part : parts) {
                detail::read_memory_snapshot(part, where, groups, fresh->tables);
            }
            fresh->position.restored(id, groups);
            fresh->loaded.store(true, std::memory_order_release);
        });
    }

    void apply_now(state_access& access) {
        contents& state = loaded();
        state.position.change([&] {
            state.position.check(access);
            detail::group_table& table = state.tables[access.group - state.position.groups().first];
            if (!access.writes) {
                access.value = table.find(access.key);
            } else if (access.value) {
                table.put(access.key, *access.value);
            } else {
                table.erase(access.key);
            }
        });
    }

    future<state_batch> apply(state_batch accesses) try {
        for (state_access& access : accesses) apply_now(access);
        return make_ready_future(std::move(accesses));
    } catch (...) {
        return make_failed_future<state_batch>(std::current_exception());
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) try {
        contents& state = loaded();
        state.position.begin_snapshot(id);
        std::deque<detail::frozen_block> blocks;
        for (const detail::group_table& table : state.tables) blocks.push_back(table.freeze());
        return async(io_, [part = detail::snapshot_part{kind, id, state.position.groups(), {}},
                           blocks = std::move(blocks), where, options = options_]() mutable {
            return detail::write_memory_snapshot(std::move(part), std::move(blocks), where,
                                                 options.inline_below);
        });
    } catch (...) {
        return make_failed_future<saved_state>(std::current_exception());
    }

    static void completed(checkpoint_id /*id*/, checkpoint_id /*oldest_kept*/) noexcept {}
    static void aborted(checkpoint_id /*id*/) noexcept {}

private:
    static constexpr const char* kind = "memory";

    struct contents {
        std::atomic<bool> loaded{false};  // hands the rest from the restoring thread to the owner
        detail::backend_position position;
        std::vector<detail::group_table> tables;
    };

    [[nodiscard]] contents& loaded() const {
        if (!contents_ || !contents_->loaded.load(std::memory_order_acquire)) {
            detail::backend_position::refuse_unrestored();
        }
        return *contents_;
    }

    any_executor io_;
    memory_backend_options options_;
    std::shared_ptr<contents> contents_;
};

}  // namespace tidegate
