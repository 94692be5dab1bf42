// A job's keys on the server, and the guard under which a subtask changes them.
// docs/formats.md gives the layout.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis/connection.hpp>
#include <tidegate/adapters/redis/options.hpp>
#include <tidegate/checkpoint/key_group.hpp>
#include <tidegate/core/checkpoint_id.hpp>
#include <tidegate/files/label.hpp>

namespace tidegate::detail::redis {

/// The value of the empty field of each hash. It shows that the hash has not been lost and begun
/// again. Its length also keeps Redis from holding a small hash as a list, which is slow to search.
inline constexpr std::string_view layout_mark =
    "tidegate keyed state, layout 1. Each other field is a key group in two bytes, and a key.";

/// Every change is one transaction that watches `owners`, after a look at who is named there. So
/// what a killed or fenced writer sent, however late it arrives, takes effect whole before the next
/// writer's claim or not at all.
class job_keys {
public:
    job_keys(const address& server, const redis_options& options, key_group_range own)
        : link(server, options.timeout), job(options.job), groups(own) {
        for (std::size_t i = 0; i < groups.size(); ++i) claim += token;
    }

    [[nodiscard]] std::string undo(checkpoint_id id) const {
        return key("undo-" + std::to_string(id));
    }

    [[nodiscard]] std::string offset_of(key_group group) const {
        return std::to_string(group * token.size());
    }

    /// The replies to `looks`, which were made while this subtask still had its groups.
    std::vector<reply> look(commands looks) {
        const std::string last = std::to_string(groups.end * token.size() - 1);
        auto replies = link.call(looks.add({"GETRANGE", owners, offset_of(groups.first), last}));
        const std::string_view named = text_of(*replies.back());
        if (named.empty()) lost("it was flushed, or its keys were removed");
        if (named != claim) {
            link.fail(errc::fenced,
                      "has a newer writer for " + to_text(groups) + " of job '" + job + "'");
        }
        return replies;
    }

    /// Sends a transaction, which starts with MULTI. False if a watched key had changed.
    bool commit(commands changes) { return !is_nil(*link.call(changes.add({"EXEC"})).back()); }

    /// Calls `attempt` until it returns true. It fails only when another subtask has succeeded.
    void insist(auto&& attempt) const {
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
        link.fail(errc::damaged, "has lost the state of job '" + job + "': " + why);
    }

    connection link;
    const std::string job;
    const key_group_range groups;
    const std::string values = key("values");
    const std::string owners = key("owners");
    const std::string seals = key("seals");
    const std::string token = unique_label();  // of this writer
    std::string claim;                         // its token for each of its groups

private:
    // The last part has no colon, so no two jobs have a key in common.
    [[nodiscard]] std::string key(const std::string& part) const {
        return "tidegate:" + job + ":" + part;
    }
};

}  // namespace tidegate::detail::redis
