// Reads a checkpoint's state while its job goes on, and changes nothing.
//
// The state of checkpoint N is every stored value whose stamp is below N. Such a value is in
// `values` until the job replaces it, and then in one undo log from N on. So the view walks
// `values` and then those logs. The job drops its old logs meanwhile, so the view reads each log as
// soon as a later checkpoint has closed it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <utility>

#include <tidegate/adapters/redis/detail/accesses.hpp>
#include <tidegate/adapters/redis/detail/history.hpp>
#include <tidegate/checkpoint/detail/state/snapshot_part.hpp>

namespace tidegate::detail::redis {

/// Whether the server has the seals that the parts' writers made.
inline bool has_seals(const seal_table& seals, std::span<const snapshot_part> parts) {
    return std::ranges::all_of(parts, [&](const snapshot_part& part) {
        const std::string token = part.read_details<snapshot_details>().token;
        for (key_group group = part.groups.first; group < part.groups.end; ++group) {
            const auto found = seals.find({part.id, group});
            if (found == seals.end() || found->second != token) return false;
        }
        return true;
    });
}

/// The options for reading or removing the keys of the job that saved `part`.
inline redis_options options_for(const snapshot_part& part, redis_options given) {
    given.job = part.read_details<snapshot_details>().job;
    given.allow_volatile = true;
    return given;
}

class checkpoint_view {
public:
    /// Fails with `errc::fenced` if the job is started again before the scan has ended.
    checkpoint_view(const address& server, const redis_options& options, key_group_range groups,
                    std::span<const snapshot_part> parts)
        : options_(options_for(parts.front(), options)),
          keys_(server, options_, groups),
          id_(parts.front().id),
          open_log_(id_) {
        commands reads;
        keys_.claim = text_of(*keys_.link.call(keys_.ask_for_owners(reads))[0]);
        const seal_table seals = read_all_seals();
        if (!has_seals(seals, parts)) lost();
        // A restore that is under way moves values the other way, from the open logs.
        plan_closed_logs(seals);
        plan_open_logs(seals);
    }

    state_page next_page() {
        state_page page{{}, "more"};
        if (!logs_.empty()) {
            read_log(page);
        } else if (phase_ == phase::values) {
            if (read(keys_.values, at_values_, page) != outcome::more) phase_ = phase::last_logs;
            plan_closed_logs(read_all_seals());
        } else if (phase_ == phase::last_logs) {
            plan_open_logs(read_all_seals());
            phase_ = phase::ended;
        } else {
            page.next.clear();
        }
        return page;
    }

private:
    enum class phase { values, last_logs, ended };
    enum class outcome { more, ended, gone };

    struct planned_log {
        checkpoint_id id;
        bool may_go;  // a restore removes it once its values are back
        hash_cursor at{};
    };

    [[noreturn]] void lost() const {
        keys_.lost("it does not have checkpoint " + std::to_string(id_));
    }

    seal_table read_all_seals() {
        return read_seals(keys_, *keys_.read_as_owner(commands().add({"HGETALL", keys_.seals}))[0]);
    }

    /// For each log from the open one on, how many of the groups have a seal that is not revoked.
    [[nodiscard]] std::map<checkpoint_id, std::size_t> count_seals(const seal_table& seals) const {
        std::map<checkpoint_id, std::size_t> counts;
        for (const auto& [name, token] : seals) {
            if (name.first < open_log_ || !keys_.groups.contains(name.second)) continue;
            counts[name.first] += token.empty() ? 0U : 1U;
        }
        if (!counts.contains(open_log_)) lost();
        return counts;
    }

    void plan_closed_logs(const seal_table& seals) {
        const auto counts = count_seals(seals);
        checkpoint_id newest = open_log_;
        for (const auto& [id, count] : counts) {
            if (count == keys_.groups.size()) newest = id;
        }
        for (const auto& [id, count] : counts) {
            if (id < newest) logs_.push_back({id, false});
        }
        open_log_ = newest;
    }

    void plan_open_logs(const seal_table& seals) {
        for (const auto& [id, count] : count_seals(seals)) logs_.push_back({id, count == 0});
    }

    void read_log(state_page& page) {
        planned_log& log = logs_.front();
        const outcome how = read(keys_.undo(log.id), log.at, page);
        if (how == outcome::gone && !log.may_go) lost();
        if (how != outcome::more) logs_.pop_front();
    }

    outcome read(const std::string& hash, hash_cursor& at, state_page& into) {
        const hash_page found =
            read_page(keys_, hash, keys_.groups, at, commands().add({"HGET", hash, ""}));
        if (hash != keys_.values && is_nil(*found.replies[1])) return outcome::gone;
        keys_.expect_mark(*found.replies[1], hash);
        for (const auto& [field, stored] : found.fields) {
            if (stored.empty()) continue;  // a log says that the key was absent
            const std::string_view value = value_in(keys_, stored);
            if (decode<checkpoint_id>(stored.substr(0, stored.size() - value.size())) < id_) {
                into.entries.push_back(
                    {group_in(field), false, std::string(field.substr(2)), std::string(value)});
            }
        }
        at = found.next;
        return at.position == 0 ? outcome::ended : outcome::more;
    }

    const redis_options options_;
    job_keys keys_;
    const checkpoint_id id_;
    checkpoint_id open_log_;  // the earlier logs have been read, or are in `logs_`
    std::deque<planned_log> logs_;
    hash_cursor at_values_;
    phase phase_ = phase::values;
};

}  // namespace tidegate::detail::redis
