// One blocking connection, over which many commands travel at a time.
#pragma once

#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <tidegate/adapters/redis/address.hpp>
#include <tidegate/files/posix_file.hpp>

namespace tidegate::detail::redis {

/// Arguments as they go over the wire, where any bytes are safe.
struct arguments {
    /// One argument, which is the two pieces joined.
    arguments& add(std::string_view start, std::string_view rest = {}) {
        add_header(bytes, '$', start.size() + rest.size());
        bytes.append(start).append(rest).append("\r\n");
        ++count;
        return *this;
    }

    static void add_header(std::string& to, char type, std::size_t size) {
        std::array<char, 24> header{type};
        char* end = std::to_chars(&header[1], &header[22], size).ptr;
        *end++ = '\r';
        *end++ = '\n';
        to.append(header.data(), static_cast<std::size_t>(end - header.data()));
    }

    std::string bytes;
    std::size_t count = 0;
};

struct commands {
    commands& add(std::initializer_list<std::string_view> words, const arguments& more = {}) {
        arguments head;
        for (const std::string_view word : words) head.add(word);
        arguments::add_header(bytes, '*', head.count + more.count);
        bytes.append(head.bytes).append(more.bytes);
        ++count;
        return *this;
    }

    /// Leaves out a command that would have nothing to work on.
    commands& add_if_any(std::initializer_list<std::string_view> words, const arguments& more) {
        return more.count == 0 ? *this : add(words, more);
    }

    std::string bytes;
    std::size_t count = 0;
};

template <auto Free>
struct freed_by {
    void operator()(auto* held) const noexcept { Free(held); }
};

using reply = std::unique_ptr<redisReply, freed_by<&freeReplyObject>>;

inline bool is_nil(const redisReply& item) noexcept { return item.type == REDIS_REPLY_NIL; }

/// Empty for anything but a string.
inline std::string_view text_of(const redisReply& item) noexcept {
    return item.str == nullptr ? std::string_view() : std::string_view(item.str, item.len);
}

inline std::span<redisReply* const> items_of(const redisReply& list) noexcept {
    return {list.element, list.elements};
}

/// It is never made again behind the caller's back: a server that restarted may have lost writes.
class connection {
public:
    connection(const address& server, std::chrono::milliseconds timeout)
        : name_("Redis at " + server.shown), timeout_(timeout) {
        const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};
        context_.reset(redisConnectWithTimeout(server.host.c_str(), server.port, limit));
        if (!context_) throw std::bad_alloc();
        if (context_->err != 0 || redisSetTimeout(context_.get(), limit) != REDIS_OK) {
            fail(errc::io_error, std::string("cannot be reached: ") + context_->errstr);
        }
        ::fcntl(context_->fd, F_SETFD, FD_CLOEXEC);

        commands greeting;
        if (server.password) {
            arguments credentials;
            if (!server.user.empty()) credentials.add(server.user);
            greeting.add({"AUTH"}, credentials.add(*server.password));
        }
        if (server.database != 0) greeting.add({"SELECT", std::to_string(server.database)});
        call(greeting);
    }

    /// A reply for each command. An error in any of them is thrown.
    std::vector<reply> call(const commands& asked) {
        send(asked.bytes);
        std::vector<reply> replies(asked.count);
        for (reply& each : replies) {
            void* received = nullptr;
            if (redisGetReply(context_.get(), &received) != REDIS_OK) {
                lost(context_->err == REDIS_ERR_IO ? errno : 0, context_->errstr);
            }
            each.reset(static_cast<redisReply*>(received));
            check(*each);
            for (const redisReply* item : items_of(*each)) check(*item);
        }
        return replies;
    }

    /// The items of a reply that must have `count` of them.
    [[nodiscard]] std::span<redisReply* const> expect_items(const reply& list,
                                                            std::size_t count) const {
        if (list->elements != count) fail(errc::io_error, "gave a reply of the wrong shape");
        return items_of(*list);
    }

    [[noreturn]] void fail(errc code, const std::string& what) const {
        raise(code, name_ + " " + what);
    }

private:
    // Not through hiredis, whose write() raises SIGPIPE if the server has gone.
    void send(std::string_view bytes) const {
        while (!bytes.empty()) {
            const ssize_t sent = uninterrupted(
                [&] { return ::send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL); });
            if (const int cause = errno; sent < 0) {
                lost(cause, std::generic_category().message(cause));
            }
            bytes.remove_prefix(static_cast<std::size_t>(sent));
        }
    }

    void check(const redisReply& item) const {
        if (item.type != REDIS_REPLY_ERROR) return;
        const std::string text(text_of(item));
        const bool denied = text.starts_with("NOAUTH") || text.starts_with("WRONGPASS") ||
                            text.starts_with("NOPERM");
        fail(denied ? errc::permission_denied : errc::io_error, "refused a command: " + text);
    }

    [[noreturn]] void lost(int number, std::string_view cause) const {
        if (number == EAGAIN) {
            fail(errc::timed_out, "did not answer in " + std::to_string(timeout_.count()) + " ms");
        }
        fail(errc::io_error, "broke off: " + std::string(cause));
    }

    std::string name_;
    std::chrono::milliseconds timeout_;
    std::unique_ptr<redisContext, freed_by<&redisFree>> context_;
};

}  // namespace tidegate::detail::redis
