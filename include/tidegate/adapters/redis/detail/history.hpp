// A job's checkpoints on the server: making one, and forgetting old ones.
//
// A seal says that a key group can go back to a checkpoint, and holds the token of the writer that
// made it. A checkpoint's undo log is there for as long as any group has a seal of it.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include <tidegate/adapters/redis/detail/job_keys.hpp>
#include <tidegate/adapters/redis/detail/stored_text.hpp>

namespace tidegate::detail::redis {

struct snapshot_details {
    std::string job;
    std::string token;

    static auto fields(auto& self) { return std::tie(self.job, self.token); }
};

/// Tokens by checkpoint and group. A revoked seal has an empty one.
using seal_table = std::map<std::pair<checkpoint_id, key_group>, std::string>;

inline seal_table read_seals(const job_keys& keys, const redisReply& all) {
    seal_table seals;
    const auto items = items_of(all);
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
        const auto seal = seal_named(text_of(*items[i]));
        if (!seal) keys.lost("'" + keys.seals + "' has a field that is no seal");
        seals[*seal] = text_of(*items[i + 1]);
    }
    return seals;
}

inline void seal(job_keys& keys, checkpoint_id id) {
    arguments seals;
    for (key_group group = keys.groups.first; group < keys.groups.end; ++group) {
        seals.add(seal_name(id, group)).add(keys.token);
    }
    keys.repeat_until_done([&] {
        const auto replies = keys.read_as_owner(
            commands().add({"HGET", keys.values, ""}).add({"WATCH", keys.owners}));
        keys.expect_mark(*replies[0], keys.values);
        return keys.commit(commands()
                               .add({"MULTI"})
                               .add({"HSET", keys.seals}, seals)
                               .add({"HSET", keys.undo(id), "", layout_mark}));
    });
}

/// Removes the seals of `groups` for checkpoints outside `[oldest, newest]`, and the logs that this
/// leaves without one.
inline void keep_only(job_keys& keys, const key_group_range& groups, checkpoint_id oldest,
                      checkpoint_id newest) {
    keys.repeat_until_done([&] {
        const auto replies = keys.read_as_owner(
            commands().add({"WATCH", keys.owners, keys.seals}).add({"HGETALL", keys.seals}));
        arguments seals;
        std::map<checkpoint_id, bool> needed;
        for (const auto& [name, token] : read_seals(keys, *replies[1])) {
            const auto [id, group] = name;
            const bool stays = !groups.contains(group) || (oldest <= id && id <= newest);
            if (!stays) seals.add(seal_name(id, group));
            needed[id] |= stays;
        }
        arguments logs;
        for (const auto& [id, is_needed] : needed) {
            if (!is_needed) logs.add(keys.undo(id));
        }
        return keys.commit(commands()
                               .add({"MULTI"})
                               .add_if_any({"HDEL", keys.seals}, seals)
                               .add_if_any({"UNLINK"}, logs));
    });
}

}  // namespace tidegate::detail::redis
