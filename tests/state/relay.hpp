// Sockets on loopback that stand between a back end and the tests' own Redis, or in its place.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <tidegate/files/posix_file.hpp>

namespace state_test {

struct loopback_socket {
    /// Takes a free port, which refuses connections until `listen`.
    loopback_socket() {
        socklen_t size = sizeof name;
        require(::bind(socket.get(), raw_name(), size) == 0 &&
                ::getsockname(socket.get(), raw_name(), &size) == 0);
    }

    void listen() const { require(::listen(socket.get(), 4) == 0); }

    void connect(std::uint16_t port) {
        name.sin_port = htons(port);
        require(::connect(socket.get(), raw_name(), sizeof name) == 0);
    }

    [[nodiscard]] std::string address() const {
        return "redis://127.0.0.1:" + std::to_string(ntohs(name.sin_port));
    }

    sockaddr* raw_name() { return reinterpret_cast<sockaddr*>(&name); }

    static void require(bool done) {
        if (!done) throw std::runtime_error("a call on a loopback socket failed");
    }

    tidegate::detail::descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
};

/// Carries one connection. `passes` sees each request on the relay's thread before the server does,
/// and cuts the connection by returning false.
class relay {
public:
    relay(std::uint16_t server_port, std::function<bool(std::string_view)> passes)
        : passes_(std::move(passes)) {
        door.listen();
        server_.connect(server_port);
        thread_ = std::jthread([this] { carry(); });
    }
    relay(const relay&) = delete;
    relay& operator=(const relay&) = delete;
    ~relay() {
        ::shutdown(door.socket.get(), SHUT_RDWR);
        ::shutdown(server_.socket.get(), SHUT_RDWR);
    }

    loopback_socket door;

private:
    void carry() {
        const tidegate::detail::descriptor client(::accept(door.socket.get(), nullptr, nullptr));
        std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server_.socket.get(), POLLIN, 0}}};
        std::string chunk(1U << 16U, '\0');
        while (client && ::poll(ends.data(), 2, -1) > 0) {
            const std::size_t from = ends[0].revents != 0 ? 0 : 1;
            const ssize_t count = ::recv(ends[from].fd, chunk.data(), chunk.size(), 0);
            const auto size = static_cast<std::size_t>(count);
            if (count <= 0 || (from == 0 && !passes_({chunk.data(), size}))) return;
            ::send(ends[1 - from].fd, chunk.data(), size, MSG_NOSIGNAL);
        }
    }

    std::function<bool(std::string_view)> passes_;
    loopback_socket server_;
    std::jthread thread_;
};

}  // namespace state_test
