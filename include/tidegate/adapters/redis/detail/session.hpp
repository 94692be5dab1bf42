// What a `redis_backend` keeps between its calls: its connection, its claim and its position.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/checkpoint_view.hpp>
#include <tidegate/adapters/redis/detail/history.hpp>
#include <tidegate/adapters/redis/detail/recent_erasures.hpp>
#include <tidegate/adapters/redis/detail/recent_reads.hpp>
#include <tidegate/adapters/redis/detail/restoration.hpp>
#include <tidegate/adapters/redis/options.hpp>
#include <tidegate/checkpoint/state_backend.hpp>

namespace tidegate::detail::redis {

inline constexpr const char* snapshot_kind = "redis";

/// Used only on the back end's strand.
struct session {
    explicit session(redis_options given) : options(std::move(given)) {
        if (options.job.empty()) {
            raise(errc::invalid_argument,
                  "redis_backend: job must be a name that no other job on the server has");
        }
        if (options.timeout.count() < 1 || options.timeout > std::chrono::hours(24)) {
            raise(errc::invalid_argument, "redis_backend: timeout must be from 1 ms to 24 hours");
        }
        require_positive(options.most_in_a_job, "redis_backend: most_in_a_job");
    }

    [[nodiscard]] std::vector<snapshot_part> parts_of(checkpoint_id id, key_group_range groups,
                                                      std::vector<saved_state> saved) const {
        auto parts = parts_to_restore(snapshot_kind, id, groups, std::move(saved));
        for (const snapshot_part& part : parts) check_job(part);
        return parts;
    }

    void restore(checkpoint_id id, key_group_range groups, std::vector<saved_state> saved,
                 const snapshot_location& where) {
        view.reset();
        position = {};
        recent = {};
        erasures = {};
        const auto parts = parts_of(id, groups, std::move(saved));
        keys.emplace(server, options, groups);
        restoration restoring(*keys, id, parts, where);
        // With no store to say who the writer is, a back end that was fenced stays fenced.
        const bool must_hold = !where.confirm_writer && groups == claimed_groups;
        try {
            restoring.claim(must_hold ? last_claim : std::string());
        } catch (const error&) {
            if (keys->link.is_broken()) last_claim.clear();  // the new one may have arrived
            throw;
        }
        last_claim = keys->claim;
        claimed_groups = groups;
        restoring.go_back();
        position.restored(id, groups);
    }

    void check_job(const snapshot_part& part) const {
        const std::string saved = part.read_details<snapshot_details>().job;
        if (saved == options.job) return;
        raise(errc::incompatible, "checkpoint " + std::to_string(part.id) +
                                      " is in Redis under the job name '" + saved +
                                      "', and this job is named '" + options.job + "'");
    }

    const redis_options options;
    const address server{options.address};
    backend_position position;
    recent_reads recent;
    recent_erasures erasures;
    std::optional<job_keys> keys;
    std::optional<checkpoint_view> view;
    std::string last_claim;
    key_group_range claimed_groups;
};

}  // namespace tidegate::detail::redis
