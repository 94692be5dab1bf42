// Removes all of a job's keys from the server, in one transaction.
#pragma once

#include <set>
#include <span>
#include <string>

#include <tidegate/adapters/redis/detail/checkpoint_view.hpp>

namespace tidegate::detail::redis {

/// Fails with `errc::not_found` unless the keys are those of the parts' checkpoint or of its store:
/// another job may have taken the name since.
inline void discard(const address& server, const redis_options& given, key_group_range groups,
                    std::span<const snapshot_part> parts, const std::string& store_id) {
    const redis_options options = options_for(parts.front(), given);
    job_keys keys(server, options, groups);
    keys.repeat_until_done([&] {
        const auto replies = keys.link.call(commands()
                                                .add({"WATCH", keys.owners, keys.seals})
                                                .add({"HGETALL", keys.seals})
                                                .add({"HGET", keys.store, "id"}));
        const seal_table seals = read_seals(keys, *replies[1]);
        if (!has_seals(seals, parts) && (store_id.empty() || text_of(*replies[2]) != store_id)) {
            keys.link.fail(errc::not_found,
                           "does not have the state of job '" + options.job +
                               "'. It is another server, or the state has been removed already");
        }
        std::set<checkpoint_id> ids;
        for (const auto& [name, token] : seals) ids.insert(name.first);
        arguments logs;
        for (const checkpoint_id each : ids) logs.add(keys.undo(each));
        return keys.commit(commands().add({"MULTI"}).add(
            {"UNLINK", keys.values, keys.owners, keys.seals, keys.store}, logs));
    });
}

}  // namespace tidegate::detail::redis
