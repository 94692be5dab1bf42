// Copies a checkpoint's keyed state out of any back end into the portable form, and back.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/checkpoint/memory_backend.hpp>
#include <tidegate/flow/detail/savepoint/portable_state.hpp>
#include <tidegate/future/lazy.hpp>

namespace tidegate::detail {

/// Its coroutines run on the site's `io`, and block there. It keeps references to its arguments.
template <class Use = on_use>
class state_copy {
    using states = deferred<std::vector<saved_state>, Use>;

public:
    state_copy(const stored_job<Use>& from, const storage_site& site) noexcept
        : from_(from), site_(site) {}

    /// None for the memory back end, whose files are read and written with no back end.
    static std::optional<any_state_backend> backend_of(const storage_site& site) {
        if (!site.make_backend) return std::nullopt;
        deferred<any_state_backend, Use> made = site.make_backend();
        if (made.template target<memory_backend>() != nullptr) return std::nullopt;
        made.try_limit_memory(backend_memory);
        return made;
    }

    static void check_has_scan(const any_state_backend& backend) {
        if (backend.can_scan()) return;
        raise(errc::incompatible,
              "a savepoint, or a look inside a checkpoint, needs a state back end that has scan(), "
              "and this one has none");
    }

    /// Whether the state is in the portable form already.
    [[nodiscard]] bool is_portable() const { return from_.is_savepoint || !backend_of(site_); }

    lazy<states> to_files(const snapshot_location& where) const {
        portable_writer<Use> out(from_, where);
        if (!is_portable()) {
            co_await scan_backends(out);
            co_return out.finish();
        }
        if (const std::string kind = from_.backend(); kind != memory_kind) {
            raise(errc::incompatible,
                  "the state of checkpoint " + std::to_string(from_.manifest.id) + " is in " +
                      (kind.empty() ? "a back end of the job's own" : "the " + kind + " back end") +
                      "; give a make_backend that makes one");
        }
        portable_reader<Use> in(from_, site_);
        for (key_group group = 0; group < from_.key_groups; ++group) {
            out.add(group, in.read(group));
            co_await let_others_run();
        }
        co_return out.finish();
    }

    /// The state must be portable. `to` makes the back ends, one at a time.
    lazy<states> to_backends(const storage_site& to, const snapshot_location& where) const {
        portable_reader<Use> in(from_, site_);
        states saved;
        while (saved.size() < from_.job.states.size()) {
            const key_group_range groups = from_.groups_of(saved.size());
            const any_state_backend backend = backend_of(to).value();
            future<void> emptied = backend.restore(0, groups, {}, where);
            co_await std::move(emptied);
            for (key_group group = groups.first; group < groups.end; ++group) {
                co_await fill(backend, group, in.read(group));
            }
            future<saved_state> taken = backend.snapshot(from_.manifest.id, where);
            saved_state one = co_await std::move(taken);
            saved.push_back(std::move(one));
        }
        co_return saved;
    }

private:
    static constexpr std::size_t backend_memory = std::size_t{32} << 20U;
    static constexpr std::size_t batch_bytes = std::size_t{1} << 20U;

    /// The job's checkpoints may be waiting for this thread.
    lazy<void> let_others_run() const {
        throw_if_stopped(site_.stop);
        future<void> turn = async(site_.io, [] {});
        co_await std::move(turn);
    }

    lazy<void> scan_backends(portable_writer<Use>& out) const {
        const snapshot_location where = from_.location(site_);
        for (std::size_t index = 0; index < from_.job.states.size(); ++index) {
            const any_state_backend backend = backend_of(site_).value();
            check_has_scan(backend);
            // A view of all the groups at once does not outlive the checkpoint while it waits.
            if (backend.can_view()) {
                const key_group_range all{0, from_.key_groups, from_.key_groups};
                future<void> opened = backend.view(from_.manifest.id, all, from_.job.states, where);
                co_await std::move(opened);
                co_await scan(backend, out);
                co_return;
            }
            check_may_restore(backend);
            future<void> restored =
                backend.restore(from_.manifest.id, from_.groups_of(index), from_.job.states, where);
            co_await std::move(restored);
            co_await scan(backend, out);
        }
    }

    void check_may_restore(const any_state_backend& backend) const {
        if (backend.restore_only_reads() || site_.confirm_writer) return;
        raise(errc::incompatible,
              "reading a checkpoint beside its job needs a state back end that has view(), or "
              "whose restore_only_reads() is true. With this one, use the job's option `save_to`");
    }

    lazy<void> scan(const any_state_backend& backend, portable_writer<Use>& out) const {
        std::string cursor;
        do {
            throw_if_stopped(site_.stop);
            future<state_page> scanned = backend.scan(cursor);
            state_page page = co_await std::move(scanned);
            for (const state_access& each : page.entries) out.add(each);
            cursor = std::move(page.next);
        } while (!cursor.empty());
    }

    lazy<void> fill(const any_state_backend& backend, key_group group, const_bytes changes) const {
        for (byte_reader in(changes); !in.at_end();) {
            throw_if_stopped(site_.stop);
            state_batch batch;
            for (std::size_t bytes = 0; bytes < batch_bytes && !in.at_end();) {
                const log_change entry = get_change(in);
                batch.push_back({group, true, std::string(entry.key), std::string(*entry.value)});
                bytes += sizeof(state_access) + entry.key.size() + entry.value->size();
            }
            future<state_batch> written = backend.apply(std::move(batch));
            (void)co_await std::move(written);
        }
    }

    const stored_job<Use>& from_;
    const storage_site& site_;
};

}  // namespace tidegate::detail
