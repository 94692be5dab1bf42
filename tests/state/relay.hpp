// Sockets on loopback that stand between a back end and the tests' own Redis, or in its place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <tidegate/files/detail/local/posix_file.hpp>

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

/// Carries connections to the server. `passes` sees each request on the relay's thread before the
/// server does, and cuts that connection by returning false. If `stand_in` then gives a reply, the
/// server never sees the request.
class relay {
public:
    relay(std::uint16_t server_port, std::function<bool(std::string_view)> passes,
          std::function<std::string(std::string_view)> stand_in = {})
        : server_port_(server_port), passes_(std::move(passes)), stand_in_(std::move(stand_in)) {
        door.listen();
        thread_ = std::jthread([this] { serve(); });
    }
    relay(const relay&) = delete;
    relay& operator=(const relay&) = delete;
    ~relay() { ::shutdown(door.socket.get(), SHUT_RDWR); }

    loopback_socket door;

private:
    struct route {
        tidegate::detail::descriptor client;
        loopback_socket server{};
    };

    void serve() {
        std::list<route> routes;
        for (;;) {
            std::vector<pollfd> ends{{door.socket.get(), POLLIN, 0}};
            for (const route& each : routes) {
                ends.push_back({each.client.get(), POLLIN, 0});
                ends.push_back({each.server.socket.get(), POLLIN, 0});
            }
            if (::poll(ends.data(), ends.size(), -1) < 0) continue;
            std::size_t next = 1;
            routes.remove_if([&](const route& each) {
                const bool asks = ends[next++].revents != 0;
                const bool answers = ends[next++].revents != 0;
                return (asks || answers) && !carry(each, asks);
            });
            if (ends[0].revents == 0) continue;
            tidegate::detail::descriptor client(::accept(door.socket.get(), nullptr, nullptr));
            if (!client) return;
            routes.push_back({std::move(client)});
            routes.back().server.connect(server_port_);
        }
    }

    /// False if the connection is over.
    bool carry(const route& along, bool is_request) {
        const int client = along.client.get();
        const int server = along.server.socket.get();
        const ssize_t count = ::recv(is_request ? client : server, chunk_.data(), chunk_.size(), 0);
        if (count <= 0) return false;
        const std::string_view bytes(chunk_.data(), static_cast<std::size_t>(count));
        if (is_request && passes_ && !passes_(bytes)) return false;
        const std::string reply = is_request && stand_in_ ? stand_in_(bytes) : "";
        const std::string_view sent = reply.empty() ? bytes : reply;
        ::send(is_request && reply.empty() ? server : client, sent.data(), sent.size(),
               MSG_NOSIGNAL);
        return true;
    }

    std::uint16_t server_port_;
    std::function<bool(std::string_view)> passes_;
    std::function<std::string(std::string_view)> stand_in_;
    std::string chunk_ = std::string(1U << 16U, '\0');
    std::jthread thread_;
};

}  // namespace state_test
