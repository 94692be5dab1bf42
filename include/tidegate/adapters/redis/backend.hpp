// Keyed state that stays on a Redis-compatible server, so that a checkpoint copies nothing.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/accesses.hpp>
#include <tidegate/adapters/redis/history.hpp>
#include <tidegate/adapters/redis/options.hpp>
#include <tidegate/checkpoint/io_lane.hpp>
#include <tidegate/checkpoint/state_backend.hpp>

namespace tidegate {

/// A `state_backend` with one connection, which `restore` makes. Its calls block one thread of `io`
/// at a time. A restore fences out the earlier writer of its key groups, whose calls then fail with
/// `errc::fenced`. A server that has lost any of the state gives `errc::damaged`.
///
/// Thread safety: one call at a time.
/// Lifetime: the calls that were made go on after it is destroyed. Its keys stay on the server.
class redis_backend {
public:
    /// Throws `errc::invalid_argument` for a bad option, and does no I/O.
    redis_backend(any_executor io, redis_options options)
        : lane_(std::move(io)), session_(std::make_shared<session>(std::move(options))) {}

    redis_backend(redis_backend&&) noexcept = default;
    redis_backend& operator=(redis_backend&&) noexcept = default;

    future<void> restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                         const snapshot_location& where) {
        return async(
            lane_, [own = session_, id, groups, saved = std::move(saved), where]() mutable {
                own->position = {};
                own->recent = {};
                const auto parts = detail::parts_to_restore(kind, id, groups, std::move(saved));
                for (const detail::snapshot_part& part : parts) own->check_job(part);
                own->keys.emplace(own->server, own->options, groups);
                detail::redis::restoration(*own->keys, id, where).run(parts);
                own->position.restored(id, groups);
            });
    }

    future<state_batch> apply(state_batch accesses) {
        return async(lane_, [own = session_, accesses = std::move(accesses)]() mutable {
            own->position.change([&] { serve(*own->keys, own->recent, own->position, accesses); });
            return std::move(accesses);
        });
    }

    future<saved_state> snapshot(checkpoint_id id, const snapshot_location& /*where*/) {
        return async(lane_, [own = session_, id] {
            own->position.begin_snapshot(id);
            own->position.change([&] { seal(*own->keys, id); });
            const detail::redis::snapshot_details details{own->options.job, own->keys->token};
            return detail::snapshot_part{kind, id, own->keys->groups, encode(details)}.save();
        });
    }

    /// If dropping the old values fails, the next batch or snapshot reports it.
    void completed(checkpoint_id /*id*/, checkpoint_id oldest_kept) {
        lane_.execute([own = session_, oldest_kept] {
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

private:
    static constexpr const char* kind = "redis";

    /// It belongs to the lane.
    struct session {
        explicit session(redis_options given) : options(std::move(given)) {
            if (options.job.empty()) {
                detail::raise(
                    errc::invalid_argument,
                    "redis_backend: job must be a name that no other job on the server has");
            }
            if (options.timeout.count() < 1 || options.timeout > std::chrono::hours(24)) {
                detail::raise(errc::invalid_argument,
                              "redis_backend: timeout must be from 1 ms to 24 hours");
            }
        }

        void check_job(const detail::snapshot_part& part) const {
            const std::string saved = part.read_details<detail::redis::snapshot_details>().job;
            if (saved == options.job) return;
            detail::raise(errc::incompatible, "checkpoint " + std::to_string(part.id) +
                                                  " is in Redis under the job name '" + saved +
                                                  "', and this job is named '" + options.job + "'");
        }

        const redis_options options;
        const detail::redis::address server{options.address};
        detail::backend_position position;
        detail::redis::recent_reads recent;
        std::optional<detail::redis::job_keys> keys;
    };

    detail::io_lane lane_;
    std::shared_ptr<session> session_;
};

}  // namespace tidegate
