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

#include <tidegate/adapters/redis/job_keys.hpp>
#include <tidegate/checkpoint/batch_keys.hpp>

namespace tidegate::detail::redis {

/// A stamp is a number as `byte_writer` writes it, which ends at its first byte below 128.
inline std::string_view without_stamp(std::string_view stored, const job_keys& keys) {
    for (std::size_t i = 0; i < stored.size(); ++i) {
        if (static_cast<unsigned char>(stored[i]) < 0x80) return stored.substr(i + 1);
    }
    keys.lost("a value in '" + keys.values + "' has no stamp");
}

/// `stored` is what the server has for each of `uses`.
inline commands changes_for(const job_keys& keys, checkpoint_id after,
                            std::span<const batch_keys::use> uses,
                            std::span<redisReply* const> stored) {
    const std::string stamp = encode(after);
    const std::string undo = keys.undo(after);
    const bool logs = after != 0;  // going back to 0 needs no log
    commands changes;
    changes.add({"MULTI"});
    arguments written;
    arguments erased;
    arguments logged;
    for (std::size_t i = 0; i < uses.size(); ++i) {
        const state_access* write = uses[i].last_write;
        if (write == nullptr || (!write->value && is_nil(*stored[i]))) continue;
        const std::string prefix = group_prefix(write->group);
        if (write->value) {
            written.add(prefix, write->key).add(stamp, *write->value);
        } else {
            erased.add(prefix, write->key);
        }
        if (logs && is_nil(*stored[i])) {  // unless it was erased since, and so is in the log
            changes.add({"HSETNX", undo, prefix + write->key, ""});
        } else if (logs && !text_of(*stored[i]).starts_with(stamp)) {
            logged.add(prefix, write->key).add(text_of(*stored[i]));
        }
    }
    changes.add_if_any({"HSET", undo}, logged)
        .add_if_any({"HSET", keys.values}, written)
        .add_if_any({"HDEL", keys.values}, erased);
    return changes;
}

inline void serve(job_keys& keys, const backend_position& position, state_batch& batch) {
    batch_keys touched(batch, position);
    const std::span<batch_keys::use> uses = touched.uses();
    arguments fields;
    for (const auto& each : uses) fields.add(group_prefix(each.first->group), each.first->key);

    keys.insist([&] {
        commands looks;
        looks.add({"HMGET", keys.values, ""}, fields);
        if (touched.has_writes()) looks.add({"WATCH", keys.owners});
        const auto replies = keys.look(std::move(looks));
        const auto marked = keys.link.expect_items(replies[0], 1 + uses.size());
        keys.expect_mark(*marked[0], keys.values);
        const auto stored = marked.subspan(1);
        if (touched.has_writes() &&
            !keys.commit(changes_for(keys, position.latest(), uses, stored))) {
            return false;
        }
        for (std::size_t i = 0; i < uses.size(); ++i) {
            if (!is_nil(*stored[i])) uses[i].stored = without_stamp(text_of(*stored[i]), keys);
        }
        touched.answer_reads();
        return true;
    });
}

}  // namespace tidegate::detail::redis
