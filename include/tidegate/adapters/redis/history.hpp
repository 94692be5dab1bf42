// A job's checkpoints on the server: making one, going back to one, and forgetting old ones.
//
// A seal says that a key group can go back to a checkpoint, and holds the token of the writer that
// made it. A checkpoint's undo log is there for as long as any group has a seal of it.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/job_keys.hpp>
#include <tidegate/adapters/redis/stored_text.hpp>
#include <tidegate/checkpoint/batch_keys.hpp>
#include <tidegate/checkpoint/snapshot_part.hpp>
#include <tidegate/files/file_copier.hpp>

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
    keys.insist([&] {
        const auto replies =
            keys.look(commands().add({"HGET", keys.values, ""}).add({"WATCH", keys.owners}));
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
    keys.insist([&] {
        const auto replies = keys.look(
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

/// Takes a subtask's groups from their last writer and back to a checkpoint. It can be killed after
/// any step and begun again, for that checkpoint or an earlier one.
class restoration {
public:
    restoration(job_keys& keys, checkpoint_id id, const snapshot_location& where)
        : keys_(keys), id_(id), where_(where) {
        // An earlier job of this name may have had more groups.
        if (id == 0 && groups_.end == groups_.total) groups_.end = max_key_groups;
    }

    void run(std::span<const snapshot_part> parts) {
        refuse_eviction();
        keys_.insist([&] { return claim(parts); });
        for (const checkpoint_id each : logs_) drain(keys_.undo(each));
        if (id_ == 0) drain(keys_.values);
        keep_only(keys_, groups_, 0, id_);
    }

private:
    void refuse_eviction() {
        const auto replies = keys_.link.call(commands().add({"INFO", "memory"}));
        const auto has = [&](const char* line) {
            return text_of(*replies[0]).find(line) != std::string_view::npos;
        };
        if (has("maxmemory_policy:allkeys") && !has("\nmaxmemory:0\r")) {
            keys_.link.fail(errc::incompatible,
                            "may evict any key, so it cannot hold state; set its maxmemory-policy "
                            "to noeviction");
        }
    }

    /// Also revokes the later checkpoints, which the first step back would spoil.
    bool claim(std::span<const snapshot_part> parts) {
        const auto replies = keys_.link.call(commands()
                                                 .add({"WATCH", keys_.owners, keys_.seals})
                                                 .add({"HGETALL", keys_.seals})
                                                 .add({"STRLEN", keys_.owners}));
        // After the WATCH: a writer that takes over the store any later also claims after this.
        if (where_.confirm_writer) where_.confirm_writer();

        const seal_table seals = read_seals(keys_, *replies[1]);
        arguments revoked;
        logs_.clear();
        for (const auto& [name, token] : seals) {
            const auto [id, group] = name;
            if (id >= id_) logs_.insert(id);
            if (id > id_ && groups_.contains(group)) revoked.add(seal_name(id, group)).add("");
        }
        for (const snapshot_part& part : parts) check_seals(seals, part);
        if (id_ != 0) check_marks();

        std::string claim = keys_.claim;
        const std::size_t start = groups_.first * keys_.token.size();
        const auto length = static_cast<std::size_t>(replies[2]->integer);
        if (groups_ != keys_.groups && length > start + claim.size()) claim.resize(length - start);
        return keys_.commit(
            commands()
                .add({"MULTI"})
                .add({"SETRANGE", keys_.owners, keys_.offset_of(groups_.first), claim})
                .add_if_any({"HSET", keys_.seals}, revoked)
                .add_if_any({"HSET", keys_.values},
                            id_ == 0 ? arguments().add("").add(layout_mark) : arguments()));
    }

    void check_seals(const seal_table& seals, const snapshot_part& part) const {
        const std::string token = part.read_details<snapshot_details>().token;
        for (key_group group = part.groups.first; group < part.groups.end; ++group) {
            const auto found = seals.find({id_, group});
            if (!groups_.contains(group) || (found != seals.end() && found->second == token)) {
                continue;
            }
            keys_.lost("it does not have checkpoint " + std::to_string(id_) +
                       ". It is another server, or was flushed or restarted without its data, or "
                       "the job's name has been used for another run since");
        }
    }

    void check_marks() {
        std::vector<std::string> hashes{keys_.values};
        for (const checkpoint_id each : logs_) hashes.push_back(keys_.undo(each));
        commands looks;
        for (const std::string& hash : hashes) looks.add({"HGET", hash, ""});
        const auto marks = keys_.link.call(looks);
        for (std::size_t i = 0; i < hashes.size(); ++i) keys_.expect_mark(*marks[i], hashes[i]);
    }

    /// Takes this subtask's fields out of a hash. Those of a log are undone as they go.
    void drain(const std::string& hash) {
        std::string cursor = "0";
        do {
            throw_if_stopped(where_.stop);
            keys_.insist([&] {
                const auto replies = keys_.look(commands()
                                                    .add({"HSCAN", hash, cursor, "COUNT", "1000"})
                                                    .add({"WATCH", keys_.owners}));
                const auto page = keys_.link.expect_items(replies[0], 2);
                if (!keys_.commit(removal(hash, items_of(*page[1])))) return false;
                cursor = text_of(*page[0]);
                return true;
            });
        } while (cursor != "0");
    }

    [[nodiscard]] commands removal(const std::string& hash,
                                   std::span<redisReply* const> entries) const {
        arguments taken;
        arguments put_back;
        arguments erased;
        for (std::size_t i = 0; i + 1 < entries.size(); i += 2) {
            const std::string_view field = text_of(*entries[i]);
            if (field.size() < 2 || !groups_.contains(group_in(field))) continue;
            taken.add(field);
            if (id_ == 0) continue;
            if (const std::string_view old = text_of(*entries[i + 1]); old.empty()) {
                erased.add(field);
            } else {
                put_back.add(field).add(old);
            }
        }
        return commands()
            .add({"MULTI"})
            .add_if_any({"HSET", keys_.values}, put_back)
            .add_if_any({"HDEL", keys_.values}, erased)
            .add_if_any({"HDEL", hash}, taken);
    }

    job_keys& keys_;
    checkpoint_id id_;
    const snapshot_location& where_;
    key_group_range groups_ = keys_.groups;
    std::set<checkpoint_id, std::greater<>> logs_;  // to undo, the newest first
};

}  // namespace tidegate::detail::redis
