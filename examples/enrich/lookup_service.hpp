// A TCP look-up service on loopback, which is slow and leaves some requests unanswered.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <random>
#include <stop_token>
#include <thread>
#include <unordered_set>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <tidegate/adapters/asio.hpp>

namespace lookup {

/// A request is an order's number and an answer is its price. Both ends are on this machine, so the
/// bytes need no agreed order.
using message = std::array<std::uint64_t, 1>;

constexpr std::uint64_t price_of(std::uint64_t order) { return order * 7919 % 100'003; }

/// Serves on a free port and a thread of its own, until it is destroyed. An answer takes 2 to 8 ms,
/// and one order in 40 has to be asked for twice. Which, and how long, is the same in every run.
class service {
public:
    [[nodiscard]] boost::asio::ip::tcp::endpoint address() const { return address_; }

private:
    using tcp = boost::asio::ip::tcp;

    void run(const std::stop_token& stop) {
        (void)tidegate::spawn(place_, accept_all(stop));  // a failure is printed by the hook
        io_.run();
    }

    tidegate::lazy<void> accept_all(std::stop_token stop) {
        while (true) {
            auto client = co_await tidegate::settled(
                acceptor_.async_accept(tidegate::use_future(acceptor_, stop)));
            if (stop.stop_requested()) co_return;
            // A session ends with a failed read or write, when its client hangs up.
            (void)tidegate::spawn(place_, serve(std::move(client).value(), stop))
                .recover(place_, [](const std::exception_ptr&) {});
        }
    }

    tidegate::lazy<void> serve(tcp::socket client, std::stop_token stop) {
        message word{};
        while (true) {
            co_await async_read(client, boost::asio::buffer(word),
                                tidegate::use_future(client, stop));
            const std::uint64_t order = word[0];
            std::mt19937_64 fate(order);
            if (fate() % 40 == 0 && drops_this_time(order)) continue;
            co_await tidegate::sleep_for(place_, std::chrono::milliseconds(2 + fate() % 7), stop);
            word[0] = price_of(order);
            co_await async_write(client, boost::asio::buffer(word),
                                 tidegate::use_future(client, stop));
        }
    }

    bool drops_this_time(std::uint64_t order) {
        return dropped_.erase(order) == 0 && dropped_.insert(order).second;
    }

    boost::asio::io_context io_;
    tidegate::asio_executor<> place_{io_.get_executor()};
    tcp::acceptor acceptor_{io_, {boost::asio::ip::address_v4::loopback(), 0}};
    tcp::endpoint address_ = acceptor_.local_endpoint();
    std::unordered_set<std::uint64_t> dropped_;
    std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace lookup
