// Whether a server keeps what it is given: it must not evict keys, nor lose them when it restarts.
#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include <tidegate/adapters/redis/detail/connection.hpp>

namespace tidegate::detail::redis {

/// The answer to INFO, which has a line `name:value` for each field.
class server_info {
public:
    /// A server that is loading answers INFO, but says that it has no append-only file.
    explicit server_info(connection& link)
        : text_(text_of(*link.call(commands().add({"INFO"}))[0])) {
        if ((*this)["loading"] != "1") return;
        link.fail(errc::io_error,
                  "is still loading its data; start the job again when it has finished");
    }

    /// Empty if there is no such field.
    [[nodiscard]] std::string operator[](const std::string& name) const {
        const std::size_t line = text_.find('\n' + name + ':');
        if (line == std::string::npos) return {};
        const std::size_t start = line + name.size() + 2;
        return text_.substr(start, text_.find('\r', start) - start);
    }

private:
    std::string text_;
};

inline void refuse_eviction(const connection& link, const server_info& info) {
    if (info["maxmemory_policy"].starts_with("allkeys") && info["maxmemory"] != "0") {
        link.fail(errc::incompatible,
                  "may evict any key, so it cannot hold state; set its maxmemory-policy to "
                  "noeviction");
    }
}

/// When a write is on the server's disk.
enum class durability {
    at_once,  ///< Before the server answers.
    later,    ///< When `await_sync` returns.
};

[[noreturn]] inline void refuse_volatile(const connection& link, const std::string& why,
                                         const std::string& remedy) {
    link.fail(errc::incompatible, "may lose checkpoints when it restarts, as " + why + ". " +
                                      remedy +
                                      ", or set allow_volatile to accept that the job may then "
                                      "have to start over");
}

/// Throws if there is no way to know that a write is on the disk.
inline durability durability_of(connection& link, const server_info& info) {
    const std::string configure = "Configure it with 'appendonly yes' and 'appendfsync always'";
    if (info["aof_enabled"] != "1") refuse_volatile(link, "it has no append-only file", configure);

    // Hosted servers often deny CONFIG, and an error has no items.
    const reply answer = link.try_call({"CONFIG", "GET", "*appendfsync*"});
    const auto items = items_of(*answer);
    std::map<std::string_view, std::string> settings;
    for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
        settings[text_of(*items[i])] = text_of(*items[i + 1]);
    }
    const std::string& policy = settings["appendfsync"];
    if (policy == "always" && settings["no-appendfsync-on-rewrite"] != "yes") {
        return durability::at_once;
    }
    if (policy == "no") refuse_volatile(link, "its appendfsync is 'no'", configure);
    if (!is_error(*link.try_call({"WAITAOF", "0", "0", "1"}))) return durability::later;

    const std::string why = "it does not offer WAITAOF (Redis 7.2) and ";
    if (policy.empty()) {
        refuse_volatile(link, why + "does not show its appendfsync", "Allow WAITAOF or CONFIG GET");
    }
    if (policy == "always") {
        refuse_volatile(link, why + "does not sync during a rewrite",
                        "Configure it with 'no-appendfsync-on-rewrite no'");
    }
    refuse_volatile(link, why + "its appendfsync is '" + policy + "'", configure);
}

/// Waits until the writes that were made on `link` are on the server's disk, and so all before
/// them.
inline void await_sync(connection& link, std::chrono::milliseconds timeout) {
    const std::string limit = std::to_string(timeout.count());
    link.set_timeout(2 * timeout);  // the server is silent until its own limit
    const auto replies = link.call(commands().add({"WAITAOF", "1", "0", limit}));
    if (link.expect_items(replies[0], 2)[0]->integer == 1) return;
    link.fail(errc::timed_out, "did not sync a checkpoint to its disk in " + limit +
                                   " ms; configure it with 'appendfsync always', or raise timeout");
}

}  // namespace tidegate::detail::redis
