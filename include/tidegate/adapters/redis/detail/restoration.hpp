// Going back to a checkpoint on the server, and finding out beforehand whether that is possible.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/hash_walk.hpp>
#include <tidegate/adapters/redis/detail/history.hpp>
#include <tidegate/checkpoint/detail/state/batch_keys.hpp>
#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>
#include <tidegate/files/file_copier.hpp>

namespace tidegate::detail::redis {

/// Takes a subtask's groups from their last writer and back to a checkpoint. It can be killed after
/// any step and begun again, for that checkpoint or an earlier one.
///
/// The other subtasks restore at the same time, and the last writer may still be at work. Both
/// change `seals` and remove logs, so what was read at two moments is believed only if the watched
/// keys did not change in between.
class restoration {
public:
    restoration(job_keys& keys, checkpoint_id id, std::span<const snapshot_part> parts,
                const snapshot_location& where)
        : keys_(keys), id_(id), parts_(parts), where_(where) {
        // An earlier job of this name may have had more groups.
        if (id == 0 && groups_.end == groups_.total) groups_.end = max_key_groups;
    }

    /// Fails where `claim` would, and changes nothing. A server that is full or read-only, or that
    /// denies a command, says so as soon as the command is queued.
    void dry_run() {
        keys_.repeat_until_done([&] { return inspect_server({}); });
        keys_.link.call(claim_commands().add({"DISCARD"}));
    }

    /// Fences out the last writer. If `held` is given, that writer must be the one who claimed so.
    void claim(std::string_view held) {
        keys_.repeat_until_done(
            [&] { return inspect_server(held) && keys_.commit(claim_commands()); });
    }

    /// After `claim`.
    void go_back() {
        for (const checkpoint_id each : logs_) remove_own_fields(keys_.undo(each));
        if (id_ == 0) remove_own_fields(keys_.values);
        keep_only(keys_, groups_, 0, id_);
    }

private:
    /// Reads what the server has, and throws if it may not or cannot be restored. False if that has
    /// to be read again.
    bool inspect_server(std::string_view held) {
        // The store's id comes after the data: a sibling records the id before it writes any.
        commands reads;
        reads.add({"WATCH", keys_.owners, keys_.seals})
            .add({"HGETALL", keys_.seals})
            .add({"HLEN", keys_.values})
            .add({"HGET", keys_.store, "id"})
            .add({"STRLEN", keys_.owners});
        const auto replies = keys_.link.call(keys_.ask_for_owners(reads));
        // After the WATCH: a writer that takes over the store any later also claims after this.
        if (where_.confirm_writer) where_.confirm_writer();
        const std::string_view owners = text_of(*replies[5]);
        const bool has_owner = owners.find_first_not_of('\0') != std::string_view::npos;
        if (!held.empty() && has_owner && owners != held) keys_.fenced();

        seals_ = read_seals(keys_, *replies[1]);
        owners_length_ = static_cast<std::size_t>(replies[4]->integer);
        logs_.clear();
        for (const auto& [name, token] : seals_) {
            if (name.first >= id_) logs_.insert(name.first);
        }
        if (id_ == 0) {
            refuse_used_name(text_of(*replies[3]), replies[2]->integer > 1);
            return true;
        }
        for (const snapshot_part& part : parts_) check_seals(part);
        return check_marks();
    }

    /// Values without a checkpoint or a store are of a run that can never be resumed. And with no
    /// store to know them by, the checkpoints of other groups may be those of a quicker sibling.
    void refuse_used_name(std::string_view store_id, bool has_values) const {
        if (keys_.options.overwrite || (!store_id.empty() && store_id == where_.store_id)) return;
        const bool has_checkpoint = std::ranges::any_of(seals_, [&](const auto& seal) {
            return !where_.store_id.empty() || groups_.contains(seal.first.second);
        });
        if (!has_checkpoint && (store_id.empty() || !has_values)) return;
        keys_.link.fail(errc::already_exists,
                        "already has the state of a job named '" + keys_.options.job + "', in " +
                            keys_.names() +
                            ". To resume that job, give its checkpoint directory. To start a new "
                            "one, choose another job name, or set overwrite to discard that state");
    }

    void check_seals(const snapshot_part& part) const {
        const std::string token = part.read_details<snapshot_details>().token;
        for (key_group group = part.groups.first; group < part.groups.end; ++group) {
            const auto found = seals_.find({id_, group});
            if (!groups_.contains(group) || (found != seals_.end() && found->second == token)) {
                continue;
            }
            keys_.lost("it does not have checkpoint " + std::to_string(id_) +
                       ". It is another server, or was flushed or restarted without its data, or "
                       "the job's name has been used for another run since");
        }
    }

    /// False if a hash may be missing only because its last seal has been removed meanwhile.
    bool check_marks() {
        std::vector<std::string> hashes{keys_.values};
        for (const checkpoint_id each : logs_) hashes.push_back(keys_.undo(each));
        commands reads;
        for (const std::string& hash : hashes) reads.add({"HGET", hash, ""});
        const auto marks = keys_.link.call(reads);
        for (std::size_t i = 0; i < hashes.size(); ++i) {
            // An empty transaction tells whether the watched keys have changed.
            if (is_nil(*marks[i]) && !keys_.commit(commands().add({"MULTI"}))) return false;
            keys_.expect_mark(*marks[i], hashes[i]);
        }
        return true;
    }

    /// Also revokes the later checkpoints, which the first step back would spoil.
    [[nodiscard]] commands claim_commands() const {
        std::string claim = keys_.claim;
        const std::size_t start = groups_.first * keys_.token.size();
        if (groups_ != keys_.groups && owners_length_ > start + claim.size()) {
            claim.resize(owners_length_ - start);
        }
        arguments revoked;
        for (const auto& [name, token] : seals_) {
            const auto [id, group] = name;
            if (id > id_ && groups_.contains(group)) revoked.add(seal_name(id, group)).add("");
        }
        commands changes;
        changes.add({"MULTI"})
            .add({"SETRANGE", keys_.owners, keys_.offset_of(groups_.first), claim})
            .add_if_any({"HSET", keys_.seals}, revoked);
        if (id_ == 0)
            changes.add({"HSET", keys_.values, "", layout_mark}).add({"DEL", keys_.store});
        if (!where_.store_id.empty()) changes.add({"HSET", keys_.store, "id", where_.store_id});
        return changes;
    }

    /// Takes this subtask's fields out of a hash. Those of a log are undone as they go.
    void remove_own_fields(const std::string& hash) {
        hash_cursor cursor;
        do {
            throw_if_stopped(where_.stop);
            keys_.repeat_until_done([&] {
                const hash_page page = read_page(keys_, hash, groups_, cursor,
                                                 commands().add({"WATCH", keys_.owners}));
                if (!keys_.commit(removal(hash, page))) return false;
                cursor = page.next;
                return true;
            });
        } while (cursor.position != 0);
    }

    [[nodiscard]] commands removal(const std::string& hash, const hash_page& page) const {
        arguments taken;
        arguments put_back;
        arguments erased;
        for (const auto& [field, old] : page.fields) {
            taken.add(field);
            if (id_ == 0) continue;
            if (old.empty()) {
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
    std::span<const snapshot_part> parts_;
    const snapshot_location& where_;
    key_group_range groups_ = keys_.groups;

    // What the last `inspect_server` found.
    seal_table seals_;
    std::size_t owners_length_ = 0;
    std::set<checkpoint_id, std::greater<>> logs_;  // to undo, the newest first
};

}  // namespace tidegate::detail::redis
