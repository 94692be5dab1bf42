// Adds a price to each order of a stream, from a TCP service that is slow and drops requests.
//
// Many calls overlap, each with a timeout and retries, and the results still come out in the order
// asked for. Everything here runs on one Asio strand, so nothing needs a lock.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <tidegate/adapters/asio.hpp>
#include <tidegate/order/async_map.hpp>

#include "enrich/lookup_service.hpp"
#include "enrich/output_check.hpp"
#include "support/command_line.hpp"
#include "support/run_main.hpp"

namespace {

namespace asio = boost::asio;
using namespace tidegate;
using namespace std::chrono_literals;
using asio::ip::tcp;
using lookup::order;
using lookup::priced_order;

using strand = asio_executor<io_context_strand>;

/// Asks the service for prices, on as many connections as there are calls under way.
class price_client {
public:
    price_client(strand home, tcp::endpoint service)
        : home_(std::move(home)), service_(std::move(service)) {}

    /// One attempt. A timeout arrives through `stop` and aborts the operation that is pending. The
    /// connection then closes, so a late answer cannot be taken for another order's.
    lazy<priced_order> look_up(order input, std::stop_token stop) {
        ++attempts_;
        tcp::socket socket = co_await connection(stop);
        lookup::message word{input.number};
        co_await asio::async_write(socket, asio::buffer(word), use_future(socket, stop));
        co_await asio::async_read(socket, asio::buffer(word), use_future(socket, stop));
        idle_.push_back(std::move(socket));
        co_return priced_order{input, word[0]};
    }

    [[nodiscard]] std::size_t attempts() const { return attempts_; }

private:
    lazy<tcp::socket> connection(std::stop_token stop) {
        tcp::socket socket(home_.inner());
        if (idle_.empty()) {
            co_await socket.async_connect(service_, use_future(socket, stop));
        } else {
            socket = std::move(idle_.back());
            idle_.pop_back();
        }
        co_return socket;
    }

    strand home_;
    tcp::endpoint service_;
    std::vector<tcp::socket> idle_;
    std::size_t attempts_ = 0;
};

struct job {
    std::size_t records = 2000;
    map_order output_order = map_order::ordered;
    std::size_t capacity = 128;
};

lazy<void> enrich(strand home, price_client& prices, job asked) {
    lookup::output_check output(asked.records, asked.output_order);
    async_map<order, priced_order, asio_strand_policy<>> map{
        home,
        [&](const order& input, std::stop_token stop) {
            return prices.look_up(input, std::move(stop));
        },
        [&](const priced_order& priced) { output.add(priced); },
        {.order = asked.output_order,
         .capacity = asked.capacity,
         // Enough for the pauses to grow to seconds, so that an overloaded service can catch up.
         .retry = {.max_attempts = 30, .initial_delay = 5ms, .attempt_timeout = 100ms},
         .key_of = &order::customer}};

    for (std::uint64_t number = 0; number < asked.records; ++number) {
        co_await map.async_submit(order{number});
    }
    co_await map.drain();
    output.finish();
}

/// Runs the job, prints a line about it, and returns its records per second.
double measure(const tcp::endpoint& service, const job& asked) {
    asio::io_context io;
    const strand home = asio::make_strand(io);
    price_client prices(home, service);

    const auto start = home.now();
    future<void> done = spawn(home, enrich(home, prices, asked));
    io.run();
    std::move(done).get();
    const std::chrono::duration<double> elapsed = home.now() - start;

    const double rate = static_cast<double>(asked.records) / elapsed.count();
    std::cout << std::setw(3) << asked.capacity << " at a time: " << std::setw(6)
              << static_cast<long>(rate) << " records/s (" << asked.records << " records, "
              << prices.attempts() - asked.records << " retries)\n";
    return rate;
}

map_order order_named(const std::string& name) {
    if (name == "ordered") return map_order::ordered;
    if (name == "unordered") return map_order::unordered;
    if (name == "by-key") return map_order::by_key;
    throw std::invalid_argument("is not one of ordered, unordered and by-key");
}

job read_flags(int argc, const char* const* argv) {
    constexpr std::size_t max_records = 100'000'000;  // the check keeps a bit for each
    job asked;
    support::command_line flags("Enriches a stream against a slow, lossy service on loopback.");
    flags.add({"--order", "ORDER", "ordered (the default), unordered or by-key"},
              [&](const std::string& name) { asked.output_order = order_named(name); });
    flags.add_count({"--records", "COUNT", "the length of the stream (default 2000)"},
                    asked.records);
    flags.parse(argc, argv);
    if (asked.records > max_records) {
        throw std::invalid_argument("--records: at most " + std::to_string(max_records));
    }
    return asked;
}

void compare(const job& asked) {
    lookup::service service;
    const double overlapped = measure(service.address(), asked);
    // Only the start of the stream, as all of it would take too long.
    const job serial{std::min<std::size_t>(asked.records, 200), asked.output_order, 1};
    const double one_at_a_time = measure(service.address(), serial);
    std::cout << std::fixed << std::setprecision(1) << overlapped / one_at_a_time
              << " times the throughput. Every record came out once, with the right price, in the "
                 "order asked for.\n";
}

}  // namespace

int main(int argc, char** argv) {
    return support::run_main("enrich", [&] { compare(read_flags(argc, argv)); });
}
