// Serves a batch in at most two round trips, whatever its size.
//
// The server has one current value for each key, stamped with the checkpoint that it was written
// after. The first change to a key after a checkpoint puts what it had into that one's undo log.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/hash_walk.hpp>
#include <tidegate/adapters/redis/detail/job_keys.hpp>
#include <tidegate/adapters/redis/detail/recent_erasures.hpp>
#include <tidegate/adapters/redis/detail/recent_reads.hpp>
#include <tidegate/adapters/redis/detail/stored_text.hpp>
#include <tidegate/checkpoint/detail/state/batch_keys.hpp>
#include <tidegate/core/codec.hpp>

namespace tidegate::detail::redis {

inline std::string_view value_in(const job_keys& keys, std::string_view stored) {
    const auto value = without_stamp(stored);
    if (!value) keys.lost("a value in '" + keys.values + "' has no stamp");
    return *value;
}

/// `stored` is what the server has for each of `uses`, or empty where it has nothing.
inline commands changes_for(const job_keys& keys, recent_erasures& erasures, checkpoint_id after,
                            std::span<const batch_keys::use> uses,
                            std::span<const std::string_view> stored) {
    const std::string stamp = encode(after);
    const std::string undo = keys.undo(after);
    const bool logs = after != 0;  // going back to 0 needs no log
    erasures.move_to(after);
    commands changes;
    changes.add({"MULTI"});
    arguments written;
    arguments erased;
    arguments logged;
    for (std::size_t i = 0; i < uses.size(); ++i) {
        const state_access* write = uses[i].last_write;
        if (write == nullptr || (!write->value && stored[i].empty())) continue;
        const std::string prefix = group_prefix(write->group);
        if (write->value) {
            written.add(prefix, write->key).add(stamp, *write->value);
        } else {
            erased.add(prefix, write->key);
            erasures.add(uses[i].hash);
        }
        if (logs && stored[i].empty() && erasures.may_have(uses[i].hash)) {
            changes.add({"HSETNX", undo, prefix + write->key, ""});
        } else if (logs && !stored[i].starts_with(stamp)) {
            logged.add(prefix, write->key).add(stored[i]);
        }
    }
    changes.add_if_any({"HSET", undo}, logged)
        .add_if_any({"HSET", keys.values}, written)
        .add_if_any({"HDEL", keys.values}, erased);
    return changes;
}

inline void serve(job_keys& keys, recent_reads& recent, recent_erasures& erasures,
                  const backend_position& position, state_batch& batch) {
    batch_keys touched(batch, position);
    const std::span<batch_keys::use> uses = touched.uses();
    std::vector<std::string_view> stored(uses.size());
    std::vector<std::size_t> asked;
    arguments fields;
    for (std::size_t i = 0; i < uses.size(); ++i) {
        const state_access& first = *uses[i].first;
        const auto known = uses[i].last_write != nullptr ? recent.take(uses[i]) : std::nullopt;
        if (known && first.writes) {
            stored[i] = *known;
        } else {
            asked.push_back(i);
            fields.add(group_prefix(first.group), first.key);
        }
    }

    std::vector<reply> replies;
    keys.repeat_until_done([&] {
        commands reads;
        reads.add({"HMGET", keys.values, ""}, fields);
        if (touched.has_writes()) reads.add({"WATCH", keys.owners});
        replies = keys.read_as_owner(std::move(reads));
        const auto found = keys.link.expect_items(replies[0], 1 + asked.size());
        keys.expect_mark(*found[0], keys.values);
        for (std::size_t i = 0; i < asked.size(); ++i) stored[asked[i]] = text_of(*found[1 + i]);
        return !touched.has_writes() ||
               keys.commit(changes_for(keys, erasures, position.latest(), uses, stored));
    });

    for (const std::size_t i : asked) {
        if (!stored[i].empty()) uses[i].stored = value_in(keys, stored[i]);
        if (uses[i].last_write == nullptr) recent.remember(uses[i], stored[i]);
    }
    touched.answer_reads();
}

inline state_page scan(job_keys& keys, std::string_view cursor) {
    const hash_page found =
        read_page(keys, keys.values, keys.groups, hash_cursor::from_text(cursor),
                  commands().add({"HGET", keys.values, ""}));
    keys.expect_mark(*found.replies[1], keys.values);
    state_page page;
    page.entries.reserve(found.fields.size());
    for (const auto& [field, stored] : found.fields) {
        page.entries.push_back({group_in(field), false, std::string(field.substr(2)),
                                std::string(value_in(keys, stored))});
    }
    if (found.next.position != 0) page.next = found.next.text();
    return page;
}

}  // namespace tidegate::detail::redis
