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

#include <tidegate/adapters/redis/detail/address.hpp>
#include <tidegate/core/detail/freed_by.hpp>
#include <tidegate/files/detail/local/posix_file.hpp>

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

using reply = std::unique_ptr<redisReply, freed_by<&freeReplyObject>>;

inline bool is_nil(const redisReply& item) noexcept { return item.type == REDIS_REPLY_NIL; }

/// Empty for anything but a string.
inline std::string_view text_of(const redisReply& item) noexcept {
    return item.str == nullptr ? std::string_view() : std::string_view(item.str, item.len);
}

inline std::span<redisReply* const> items_of(const redisReply& list) noexcept {
    return {list.element, list.elements};
}

inline bool is_error(const redisReply& item) noexcept { return item.type == REDIS_REPLY_ERROR; }

/// It is never made again behind the caller's back: a server that restarted may have lost writes.
class connection {
public:
    /// `when_full` is the advice for a server that has run out of memory.
    connection(const address& server, std::chrono::milliseconds timeout,
               std::string when_full = "raise its maxmemory")
        : name_("Redis at " + server.shown), when_full_(std::move(when_full)) {
        context_.reset(
            redisConnectWithTimeout(server.host.c_str(), server.port, as_timeval(timeout)));
        if (!context_) throw std::bad_alloc();
        // The probes keep a firewall from forgetting the connection of a quiet job.
        if (context_->err != 0 || redisEnableKeepAlive(context_.get()) != REDIS_OK) unreachable();
        set_timeout(timeout);
        ::fcntl(context_->fd, F_SETFD, FD_CLOEXEC);

        if (server.password) log_in(server.user, *server.password);
        if (server.database != 0) call(commands().add({"SELECT", std::to_string(server.database)}));
    }

    /// For each wait to send or to receive.
    void set_timeout(std::chrono::milliseconds timeout) {
        timeout_ = timeout;
        if (redisSetTimeout(context_.get(), as_timeval(timeout)) != REDIS_OK) unreachable();
    }

    /// A reply for each command. An error in any of them is thrown.
    std::vector<reply> call(const commands& asked) {
        send(asked.bytes);
        std::vector<reply> replies(asked.count);
        for (reply& each : replies) {
            each = receive();
            check(*each);
            for (const redisReply* item : items_of(*each)) check(*item);
        }
        return replies;
    }

    /// The reply to one command, which may be an error.
    reply try_call(std::initializer_list<std::string_view> words, const arguments& more = {}) {
        send(commands().add(words, more).bytes);
        return receive();
    }

    /// Whether a call has failed for want of an answer, and not because of the answer.
    [[nodiscard]] bool is_broken() const noexcept { return broken_; }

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
    static timeval as_timeval(std::chrono::milliseconds time) noexcept {
        return {time.count() / 1000, time.count() % 1000 * 1000};
    }

    void log_in(const std::string& user, const std::string& password) {
        arguments credentials;
        if (!user.empty()) credentials.add(user);
        const reply answer = try_call({"AUTH"}, credentials.add(password));
        if (!is_error(*answer)) return;
        // A server that does not know AUTH quotes the arguments back, perhaps cut short.
        std::string_view text = text_of(*answer);
        text = text.substr(0, text.find_first_of("'`\""));
        if (text.find(password) != std::string_view::npos) text = text.substr(0, text.find(' '));
        fail(code_of(text), "refused the credentials in its address: " + std::string(text));
    }

    reply receive() {
        void* received = nullptr;
        if (redisGetReply(context_.get(), &received) != REDIS_OK) {
            lost(context_->err == REDIS_ERR_IO ? errno : 0, context_->errstr);
        }
        return reply(static_cast<redisReply*>(received));
    }

    // Not through hiredis, whose write() raises SIGPIPE if the server has gone.
    void send(std::string_view bytes) {
        while (!bytes.empty()) {
            const ssize_t sent = uninterrupted(
                [&] { return ::send(context_->fd, bytes.data(), bytes.size(), MSG_NOSIGNAL); });
            if (const int cause = errno; sent < 0) {
                lost(cause, std::generic_category().message(cause));
            }
            bytes.remove_prefix(static_cast<std::size_t>(sent));
        }
    }

    static errc code_of(std::string_view refusal) noexcept {
        const bool denied = refusal.starts_with("NOAUTH") || refusal.starts_with("WRONGPASS") ||
                            refusal.starts_with("NOPERM");
        return denied ? errc::permission_denied : errc::io_error;
    }

    void check(const redisReply& item) const {
        if (!is_error(item)) return;
        const std::string text(text_of(item));
        if (text.starts_with("OOM")) fail(errc::io_error, "is full (OOM); " + when_full_);
        fail(code_of(text), "refused a command: " + text);
    }

    [[noreturn]] void unreachable() const {
        fail(errc::io_error, std::string("cannot be reached: ") + context_->errstr);
    }

    [[noreturn]] void lost(int number, std::string_view cause) {
        broken_ = true;
        if (number == EAGAIN) {
            fail(errc::timed_out, "did not answer in " + std::to_string(timeout_.count()) + " ms");
        }
        fail(errc::io_error, "broke off: " + std::string(cause));
    }

    std::string name_;
    std::string when_full_;
    std::chrono::milliseconds timeout_{};
    bool broken_ = false;
    std::unique_ptr<redisContext, freed_by<&redisFree>> context_;
};

}  // namespace tidegate::detail::redis
