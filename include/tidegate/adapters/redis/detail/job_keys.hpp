// A job's keys on the server, and the guard under which a subtask changes them.
// docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/detail/connection.hpp>
#include <tidegate/adapters/redis/detail/server_checks.hpp>
#include <tidegate/adapters/redis/options.hpp>
#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/files/detail/label.hpp>

namespace tidegate::detail::redis {

/// The value of the empty field of each hash. It shows that the hash has not been lost and begun
/// again. Its length also keeps Redis from holding a small hash as a list, which is slow to search.
inline constexpr std::string_view layout_mark =
    "tidegate keyed state, layout 1. Each other field is a key group in two bytes, and a key.";

/// Every change is one transaction that watches `owners`, after reading who is named there. So
/// what a killed or fenced writer sent, however late it arrives, takes effect whole before the next
/// writer's claim or not at all.
class job_keys {
public:
    /// Connects, and refuses a server that is unfit to hold state. `place` and `given` must
    /// outlive it.
    job_keys(const address& place, const redis_options& given, key_group_range own)
        : server(place), options(given), groups(own) {
        for (std::size_t i = 0; i < groups.size(); ++i) claim += token;
        const server_info info(link);
        refuse_eviction(link, info);
        must_await_sync = !options.allow_volatile && durability_of(link, info) == durability::later;
        run_id_ = info["run_id"];
    }

    /// For messages. A pattern would also match the keys of a job whose name begins the same.
    [[nodiscard]] std::string names() const {
        return "the keys '" + key("") + "' + values, seals, owners, store and undo-N";
    }

    [[nodiscard]] std::string undo(checkpoint_id id) const {
        return key("undo-" + std::to_string(id));
    }

    [[nodiscard]] std::string offset_of(key_group group) const {
        return std::to_string(group * token.size());
    }

    /// Adds a command that asks whose this subtask's groups are.
    commands& ask_for_owners(commands& reads) const {
        const std::string last = std::to_string(groups.end * token.size() - 1);
        return reads.add({"GETRANGE", owners, offset_of(groups.first), last});
    }

    /// The replies to `reads`, which were made while this subtask still had its groups.
    ///
    /// Every piece of work begins here, so this is where a connection that was closed for being
    /// idle is found. Reads change nothing, and can be sent again.
    std::vector<reply> read_as_owner(commands reads) {
        ask_for_owners(reads);
        std::vector<reply> replies;
        try {
            replies = link.call(reads);
        } catch (const error&) {
            if (!link.is_broken()) throw;
            link = connect_again();
            replies = link.call(reads);
        }
        const std::string_view named = text_of(*replies.back());
        if (named.empty()) lost("it was flushed, or its keys were removed");
        if (named != claim) fenced();
        return replies;
    }

    /// Another connection to the same run of the server, which therefore has every write.
    [[nodiscard]] connection connect_again() const {
        connection fresh = connect();
        if (run_id_.empty() || server_info(fresh)["run_id"] != run_id_) {
            fresh.fail(errc::io_error,
                       "has restarted or been replaced, and may have lost writes; start the job "
                       "again to resume from its last checkpoint");
        }
        return fresh;
    }

    /// Sends a transaction, which starts with MULTI. False if a watched key had changed.
    bool commit(commands changes) { return !is_nil(*link.call(changes.add({"EXEC"})).back()); }

    /// Calls `attempt` until it returns true. An attempt fails only when another subtask's
    /// transaction has succeeded, so there is no pause between attempts.
    void repeat_until_done(auto&& attempt) const {
        for (std::size_t left = 2 * max_key_groups; !attempt(); --left) {
            if (left == 0) {
                link.fail(errc::io_error, "has others who keep changing '" + owners + "'");
            }
        }
    }

    void expect_mark(const redisReply& found, const std::string& hash) const {
        if (is_nil(found)) lost("'" + hash + "' is gone");
        if (text_of(found) != layout_mark) {
            link.fail(errc::newer_format, "has '" + hash + "' in a layout of another release");
        }
    }

    [[noreturn]] void lost(const std::string& why) const {
        link.fail(errc::damaged, "has lost the state of job '" + options.job + "': " + why);
    }

    [[noreturn]] void fenced() const {
        link.fail(errc::fenced, "has a newer writer for job '" + options.job + "'");
    }

    const address& server;
    const redis_options& options;
    connection link = connect();
    const key_group_range groups;
    const std::string values = key("values");
    const std::string owners = key("owners");
    const std::string seals = key("seals");
    const std::string store = key("store");
    const std::string token = unique_label();  // of this writer
    std::string claim;                         // its token for each of its groups
    bool must_await_sync = false;              // or the server may lose a seal that it has taken

private:
    [[nodiscard]] connection connect() const {
        return {server, options.timeout,
                "raise its maxmemory or, to give the job up, UNLINK " + names()};
    }

    // The last part has no colon, so no two jobs have a key in common.
    [[nodiscard]] std::string key(const std::string& part) const {
        return "tidegate:" + options.job + ":" + part;
    }

    std::string run_id_;
};

}  // namespace tidegate::detail::redis
