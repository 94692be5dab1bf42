// Keyed state that stays on a Redis-compatible server, so that a checkpoint copies nothing.
//
//     tidegate::keyed_state<std::string, int> stock{
//         main, tidegate::redis_backend(io, {.address = "redis://localhost", .job = "stock"})};
//     const tidegate::snapshot_location where{files, "snapshots"};
//     main.run_until(stock.backend().restore(0, tidegate::key_groups_of(0, 1), {}, where));
//     main.run_until(stock.write("apples", 3));
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/accesses.hpp>
#include <tidegate/adapters/redis/detail/discard.hpp>
#include <tidegate/adapters/redis/detail/history.hpp>
#include <tidegate/adapters/redis/detail/restoration.hpp>
#include <tidegate/adapters/redis/detail/session.hpp>
#include <tidegate/adapters/redis/options.hpp>
#include <tidegate/checkpoint/state_backend.hpp>
#include <tidegate/executor/strand.hpp>

namespace tidegate {

/// A `checkable_state_backend` with one connection, which `restore` makes. Its calls block one
/// thread of `io` at a time. A restore fences out the earlier writer of its key groups, whose calls
/// then fail with `errc::fenced`. A server that has lost any of the state gives `errc::damaged`.
///
/// Thread safety: one call at a time.
/// Lifetime: the calls that were made go on after it is destroyed. Its keys stay on the server
/// until `discard`.
class redis_backend {
public:
    /// Throws `errc::invalid_argument` for a bad option, and does no I/O.
    redis_backend(any_executor io, redis_options options)
        : io_(std::move(io)),
          session_(std::make_shared<detail::redis::session>(std::move(options))) {}

    redis_backend(redis_backend&&) noexcept = default;
    redis_backend& operator=(redis_backend&&) noexcept = default;

    /// Fails where `restore` would, and disturbs neither this back end nor a job that is running.
    future<void> check(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                       const snapshot_location& where) {
        return async(strand_.get_executor(),
                     [own = session_, id, groups, saved = std::move(saved), where]() mutable {
                         const auto parts = own->parts_of(id, groups, std::move(saved));
                         detail::redis::job_keys keys(own->server, own->options, groups);
                         detail::redis::restoration(keys, id, parts, where).dry_run();
                     });
    }

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        return async(strand_.get_executor(),
                     [own = session_, id, groups, saved = std::move(saved), where]() mutable {
                         own->restore(id, groups, std::move(saved), where);
                     });
    }

    /// This and `discard` use the job name that the checkpoint has.
    future<void> view(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                      const snapshot_location& /*where*/) {
        return async(strand_.get_executor(), [own = session_, id, groups,
                                              saved = std::move(saved)] {
            own->view.emplace(own->server, own->options, groups, saved_parts(id, groups, saved));
        });
    }

    future<void> discard(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        return async(strand_.get_executor(),
                     [own = session_, id, groups, saved = std::move(saved), where] {
                         detail::redis::discard(own->server, own->options, groups,
                                                saved_parts(id, groups, saved), where.store_id);
                     });
    }

    future<state_batch> apply(state_batch accesses) {
        return async(strand_.get_executor(),
                     [own = session_, accesses = std::move(accesses)]() mutable {
                         own->position.change([&] {
                             serve(*own->keys, own->recent, own->erasures, own->position, accesses);
                         });
                         return std::move(accesses);
                     });
    }

    future<state_page> scan(std::string cursor) {
        return async(strand_.get_executor(), [own = session_, cursor = std::move(cursor)] {
            if (own->view) return own->view->next_page();
            return own->position.change([&] { return detail::redis::scan(*own->keys, cursor); });
        });
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& /*where*/) {
        return async(strand_.get_executor(), [own = session_, id, io = io_] {
            own->position.begin_snapshot(id);
            own->position.change([&] { seal(*own->keys, id); });
            const detail::redis::snapshot_details details{own->options.job, own->keys->token};
            saved_state saved = detail::snapshot_part{detail::redis::snapshot_kind, id,
                                                      own->keys->groups, encode(details)}
                                    .save();
            if (!own->keys->must_await_sync) return make_ready_future(std::move(saved));
            // The wait can take a second, so later batches go on over a new connection.
            return async(io, [link = std::exchange(own->keys->link, own->keys->connect_again()),
                              timeout = own->options.timeout, saved = std::move(saved)]() mutable {
                detail::redis::await_sync(link, timeout);
                return std::move(saved);
            });
        });
    }

    /// If dropping the old values fails, the next batch or snapshot reports it.
    void completed(checkpoint_id /*id*/, checkpoint_id oldest_kept) {
        strand_.get_executor().execute([own = session_, oldest_kept] {
            (void)result<void>::of([&] {
                own->position.change([&] {
                    // The latest checkpoint's log is the one in use.
                    const checkpoint_id oldest = std::min(oldest_kept, own->position.latest());
                    keep_only(*own->keys, own->keys->groups, oldest, UINT64_MAX);
                });
            });
        });
    }

    /// Its log is still a step on the way back to an earlier checkpoint.
    static void aborted(checkpoint_id /*id*/) noexcept {}

    [[nodiscard]] std::size_t most_in_a_job() const noexcept {
        return session_->options.most_in_a_job;
    }

private:
    static std::vector<detail::snapshot_part> saved_parts(checkpoint_id id, key_group_range groups,
                                                          std::vector<saved_state> saved) {
        detail::require_positive(id, "the checkpoint's id");
        return detail::parts_to_restore(detail::redis::snapshot_kind, id, groups, std::move(saved));
    }

    any_executor io_;
    // A turn is one call, so a busy back end keeps no thread from uploads or other back ends.
    strand<any_executor> strand_{io_, {.max_turn = 1}};
    std::shared_ptr<detail::redis::session> session_;
};

}  // namespace tidegate
