// State that fits in memory needs no database. This back end keeps it in the process, and saves
// what has changed at each checkpoint, in the background.
//
//     tidegate::memory_backend backend{io.get_executor()};
//     backend.restore(0, {}, {}, where).get();  // start empty
//     backend.apply({{tidegate::key_group_of("apples"), true, "apples", "3"}}).get();
//     const tidegate::saved_state saved = backend.snapshot(1, where).get();
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/detail/state/backend_position.hpp>
#include <tidegate/checkpoint/detail/state/group_table.hpp>
#include <tidegate/checkpoint/detail/state/state_log.hpp>
#include <tidegate/checkpoint/memory_backend_options.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/core/codec.hpp>
#include <tidegate/core/detail/deferred.hpp>
#include <tidegate/core/detail/on_use.hpp>
#include <tidegate/executor/any_executor.hpp>
#include <tidegate/executor/inline_executor.hpp>
#include <tidegate/future/promise.hpp>

namespace tidegate {

/// An `immediate_state_backend` and a `scannable_state_backend`. Accesses are served on the
/// caller's thread. A snapshot copies the entries that changed since the last one, and `io` adds
/// them to the files of the last checkpoint that was completed.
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
        const auto fresh = std::make_shared<contents<Use>>(make_log<Use>());
        contents_ = fresh;
        const auto keep = [fresh, groups](key_group group, detail::group_table<Use>&& table) {
            fresh->tables.resize(groups.size());
            fresh->tables[group - groups.first] = std::move(table);
        };
        return fresh->log.restore(id, groups, std::move(saved), where, keep)
            .then(inline_executor{}, [fresh, id, groups] {
                fresh->tables.resize(groups.size());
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
            } else if (const auto saved_size = table.erase(access.key)) {
                state.log.write(access.group, access.key, std::nullopt, *saved_size);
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
        state.position.change([&] { state.log_changes(where); });
        return state.log.snapshot(id, where);
    } catch (...) {
        return make_failed_future<saved_state>(std::current_exception());
    }

    template <class Use = detail::on_use>
    void completed(checkpoint_id id, checkpoint_id oldest_kept) {
        contents<Use>* const state = contents_.get();
        if (state != nullptr) state->log.completed(id, oldest_kept);
    }

    static void aborted(checkpoint_id /*id*/) noexcept {}

    template <class Use = detail::on_use>
    future<state_page> scan(const std::string& cursor) try {
        auto& state = loaded<Use>();
        state.position.change([] {});
        return make_ready_future(state.page_at(cursor));
    } catch (...) {
        return make_failed_future<state_page>(std::current_exception());
    }

    /// \cond
    /// For a job that keeps the state in its own tables, and needs only the snapshots.
    template <class Use = detail::on_use>
    [[nodiscard]] detail::state_log<Use> make_log() const {
        return detail::state_log<Use>(io_, options_);
    }
    /// \endcond

private:
    template <class Use>
    struct contents {
        explicit contents(detail::state_log<Use> empty) : log(std::move(empty)) {}

        void log_changes(const snapshot_location& where) {
            if (log.needs_everything(where)) {
                log.start_over();
                for (auto& table : tables) table.forget_saved();
            }
            key_group group = position.groups().first;
            for (auto& table : tables) {
                table.save_changes([&](std::string_view key, std::string_view value,
                                       std::size_t size) { log.write(group, key, value, size); });
                ++group;
            }
        }

        /// A cursor is the number of a table, and a hash in that table.
        [[nodiscard]] state_page page_at(const std::string& cursor) const {
            using place = detail::deferred<std::pair<std::uint64_t, std::uint64_t>, Use>;
            constexpr std::size_t page_bytes = std::size_t{1} << 20U;
            detail::deferred<state_page, Use> page;
            std::size_t bytes = 0;
            const auto fits = [&](std::size_t size) {
                return page.entries.empty() || bytes + size <= page_bytes;
            };
            place at =
                cursor.empty()
                    ? place()
                    : decode<place>(byte_reader(detail::text_as_bytes(cursor), "a scan's cursor"));
            for (; at.first < tables.size(); at = {at.first + 1, 0}) {
                const auto group = static_cast<key_group>(position.groups().first + at.first);
                const auto add = [&](std::string_view key, std::string_view value) {
                    page.entries.push_back({group, false, std::string(key), std::string(value)});
                    bytes += sizeof(state_access) + key.size() + value.size();
                };
                if (const auto rest = tables[at.first].scan(at.second, fits, add)) {
                    page.next = encode(place(at.first, *rest));
                    break;
                }
            }
            return page;
        }

        detail::state_log<Use> log;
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
