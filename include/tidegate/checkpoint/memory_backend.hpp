// State that fits in memory needs no database. This back end keeps it in the process, and saves it
// whole at each checkpoint, in the background.
//
//     tidegate::memory_backend backend{io.get_executor()};
//     backend.restore(0, {}, {}, where).get();  // start empty
//     backend.apply({{tidegate::key_group_of("apples"), true, "apples", "3"}}).get();
//     const tidegate::saved_state saved = backend.snapshot(1, where).get();
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/backend_position.hpp>
#include <tidegate/checkpoint/detail/state/group_table.hpp>
#include <tidegate/checkpoint/detail/state/memory_snapshot.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/files/state_handle.hpp>
#include <tidegate/future/promise.hpp>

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

    template <class Use = detail::on_use>
    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        const auto fresh = std::make_shared<contents<Use>>();
        contents_ = fresh;
        return async(io_, [=, saved = std::move(saved)]() mutable {
            const auto parts = detail::parts_to_restore<Use>(kind, id, groups, std::move(saved));
            fresh->tables.resize(groups.size());
            for (const auto& part : parts) {
                detail::read_memory_snapshot(part, where, groups, fresh->tables);
            }
            fresh->position.restored(id, groups);
            fresh->loaded.store(true, std::memory_order_release);
        });
    }

    static constexpr bool restore_only_reads() noexcept { return true; }

    template <class Use = detail::on_use>
    void apply_now(state_access& access) {
        auto& state = loaded<Use>();
        state.position.change([&] {
            state.position.check(access);
            auto& table = state.tables[access.group - state.position.groups().first];
            if (!access.writes) {
                access.value = table.find(access.key);
            } else if (access.value) {
                table.put(access.key, *access.value);
            } else {
                table.erase(access.key);
            }
        });
    }

    template <class = detail::on_use>
    future<state_batch> apply(state_batch accesses) try {
        for (state_access& access : accesses) apply_now(access);
        return make_ready_future(std::move(accesses));
    } catch (...) {
        return make_failed_future<state_batch>(std::current_exception());
    }

    template <class Use = detail::on_use>
    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& where) try {
        auto& state = loaded<Use>();
        state.position.begin_snapshot(id);
        detail::deferred<std::deque<detail::frozen_block>, Use> blocks;
        for (const auto& table : state.tables) blocks.push_back(table.freeze());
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

    template <class Use>
    struct contents {
        std::atomic<bool> loaded{false};  // hands the rest from the restoring thread to the owner
        detail::backend_position position;
        std::vector<detail::group_table<Use>> tables;
    };

    template <class Use>
    [[nodiscard]] contents<Use>& loaded() const {
        contents<Use>* const state = contents_.get();
        if (state == nullptr || !state->loaded.load(std::memory_order_acquire)) {
            detail::backend_position::refuse_unrestored();
        }
        return *state;
    }

    any_executor io_;
    memory_backend_options options_;
    std::shared_ptr<contents<detail::on_use>> contents_;
};

}  // namespace tidegate
