// A TCP server that keeps the balances of accounts in a store which is slow and drops requests.
//
// A client sends the line "ACCOUNT AMOUNT", and gets the new balance or "error: WHY". A request
// reads a balance and then writes it, so the requests of one account take turns while those of
// others overlap. Each call to the store has a timeout and retries. On SIGINT or SIGTERM the server
// answers the requests that it has begun, and ends. All of it runs on one Asio strand.
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <limits>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/write.hpp>

#include <tidegate/adapters/asio.hpp>
#include <tidegate/order/keyed_runner.hpp>

#include "ledger_server/lossy_store.hpp"
#include "ledger_server/request.hpp"
#include "support/command_line.hpp"
#include "support/run_main.hpp"

namespace {

namespace asio = boost::asio;
using namespace tidegate;
using namespace std::chrono_literals;
using asio::ip::tcp;
using ledger::account_id;
using ledger::money;
using ledger::strand;

class server {
public:
    server(const strand& home, std::uint16_t port)
        : home_(home), acceptor_(home.inner(), {asio::ip::address_v4::loopback(), port}) {}

    [[nodiscard]] tcp::endpoint address() const { return acceptor_.local_endpoint(); }
    [[nodiscard]] const ledger::lossy_store& store() const { return store_; }

    /// Ends once a stop has been requested and every connection has closed.
    lazy<void> run(std::stop_token stop) {
        for (std::uint64_t number = 0; !stop.stop_requested(); ++number) {
            auto accepted = settled(acceptor_.async_accept(use_future(acceptor_, stop)));
            result<tcp::socket> client = co_await std::move(accepted);
            if (client) {
                auto task = [this, stop, socket = std::move(client).value()]() mutable {
                    return serve(std::move(socket), stop);
                };
                co_await connections_.async_submit(number, std::move(task));
            } else if (!stop.stop_requested()) {
                std::cerr << "cannot accept a connection: " << describe(client.failure()) << '\n';
                co_await sleep_for(home_, 100ms);
            }
        }
        acceptor_.close();
        co_await connections_.drain();
    }

private:
    // One request that fails must not stop the others.
    using runner = keyed_runner<std::uint64_t, service_policy<asio_strand_policy<>>>;

    static constexpr std::size_t max_line = 256;
    static constexpr std::size_t max_connections = 500;
    static constexpr retry_options patience{
        .max_attempts = 5, .initial_delay = 2ms, .attempt_timeout = 50ms};

    /// Ends when the client leaves, stalls or sends too long a line, or the server stops. The stop
    /// reaches only the read, so a request that has begun is still answered.
    lazy<void> serve(tcp::socket socket, std::stop_token stop) {
        std::string input;
        std::string reply;
        const auto read = [&](std::stop_token limit) {
            return asio::async_read_until(socket, asio::dynamic_buffer(input, max_line), '\n',
                                          use_future(socket, std::move(limit)));
        };
        const auto write = [&](std::stop_token limit) {
            return asio::async_write(socket, asio::buffer(reply),
                                     use_future(socket, std::move(limit)));
        };
        while (true) {
            const result<std::size_t> length = co_await settled(timeout(home_, 1min, read, stop));
            if (!length) co_return;
            reply = co_await answer(input.substr(0, length.value()));
            input.erase(0, length.value());
            const result<std::size_t> sent = co_await settled(timeout(home_, 5s, write));
            if (!sent) co_return;
        }
    }

    lazy<std::string> answer(std::string line) {
        const std::optional<ledger::request> asked = ledger::parse_request(line);
        if (!asked) {
            co_return "error: send an account's number and a whole amount, such as \"7 -20\"\n";
        }
        const account_id account = asked->account;
        const auto task = [this, account, amount = asked->amount] { return add(account, amount); };
        const result<money> balance = co_await settled(accounts_.submit_with_result(account, task));
        if (!balance) co_return "error: " + describe(balance.failure()) + '\n';
        co_return std::to_string(balance.value()) + '\n';
    }

    /// Both calls may safely be repeated, because nothing else uses the account meanwhile.
    lazy<money> add(account_id account, money amount) {
        const auto get = [&](std::stop_token stop) { return store_.get(account, std::move(stop)); };
        money balance = co_await retry(home_, patience, get);
        if (amount < -balance) throw std::runtime_error("the balance would be negative");
        if (amount > std::numeric_limits<money>::max() - balance) {
            throw std::runtime_error("the balance would be too large");
        }
        balance += amount;
        const auto put = [&](std::stop_token stop) {
            return store_.put(account, balance, std::move(stop));
        };
        co_await retry(home_, patience, put);
        co_return balance;
    }

    strand home_;
    tcp::acceptor acceptor_;
    ledger::lossy_store store_{home_};
    // A connection has one request at a time, so `accounts_` always has room.
    runner accounts_{home_, {.max_in_flight = max_connections}};
    runner connections_{home_, {.max_in_flight = max_connections}};
};

std::uint16_t read_port(int argc, const char* const* argv) {
    std::uint64_t port = 0;
    support::command_line flags("Keeps balances. Send it lines such as \"7 100\", on loopback.");
    flags.add_number({"--port", "PORT", "where to listen (default: any that is free)"}, port);
    flags.parse(argc, argv);
    if (!std::in_range<std::uint16_t>(port)) throw std::invalid_argument("--port: at most 65535");
    return static_cast<std::uint16_t>(port);
}

void serve_until_signal(std::uint16_t port) {
    asio::io_context io;
    const strand home = asio::make_strand(io);
    server service(home, port);
    std::stop_source stop;
    asio::signal_set signals(home.inner(), SIGINT, SIGTERM);
    signals.async_wait([&stop](const auto& /*code*/, int /*signal*/) { stop.request_stop(); });

    std::cout << "listening on " << service.address() << '\n' << std::flush;
    future<void> done =
        spawn(home, service.run(stop.get_token())).handle(home, [&](const result<void>& ended) {
            signals.cancel();
            ended.value();
        });
    io.run();
    std::move(done).get();
    std::cout << "stopped with a total of " << service.store().total() << ", after "
              << service.store().dropped() << " dropped calls\n";
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("ledger_server", [&] { serve_until_signal(read_port(argc, argv)); });
}
