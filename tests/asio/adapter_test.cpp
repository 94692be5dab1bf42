// The Asio adapter: executors, timers, strands and the completion token.
#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <stop_token>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>

#include <tidegate/adapters/asio.hpp>
#include <tidegate/order/batcher.hpp>
#include <tidegate/order/keyed_runner.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace asio = boost::asio;
using namespace tidegate;
using namespace std::chrono_literals;
using asio::ip::tcp;
using test::code_of;
using test::take;

namespace {

using wrapped_strand = asio_executor<io_context_strand>;

static_assert(timer_executor<asio_executor<>> && !serial_executor<asio_executor<>>);
static_assert(timer_executor<wrapped_strand> && serial_executor<wrapped_strand>);
static_assert(!serial_executor<asio_executor<asio::any_io_executor>>);

/// A context that three threads run for as long as this lives.
class busy_context {
public:
    busy_context() {
        for (auto& thread : threads_) thread = std::jthread([this] { io.run(); });
    }
    ~busy_context() { work_.reset(); }

    asio::io_context io;

private:
    asio::executor_work_guard<asio::io_context::executor_type> work_{io.get_executor()};
    std::array<std::jthread, 3> threads_;
};

/// Two ends of a loopback connection.
struct connection {
    explicit connection(asio::io_context& io) : near(io), far(io) {
        tcp::acceptor acceptor(io, {asio::ip::address_v4::loopback(), 0});
        near.connect(acceptor.local_endpoint());
        acceptor.accept(far);
    }

    tcp::socket near;
    tcp::socket far;
};

/// An operation that completes at once with these arguments.
template <class... Args>
auto complete_with(Args... args) {
    const auto start = [](auto handler, Args... given) { handler(std::move(given)...); };
    return asio::async_initiate<const use_future_t&, void(Args...)>(start, use_future,
                                                                    std::move(args)...);
}

lazy<bool> is_home_after_waiting(wrapped_strand home, future<void> elsewhere) {
    co_await std::move(elsewhere);
    const bool after_future = home.running_in_this_thread();
    co_await sleep_for(home, 0s);
    co_return after_future&& home.running_in_this_thread();
}

using strand_runner = keyed_runner<std::size_t, asio_strand_policy<>>;

}  // namespace

TEST_CASE("a task is posted to Asio, even from inside the context", "[asio]") {
    asio::io_context io;
    const asio_executor place{io.get_executor()};
    std::vector<int> order;
    place.execute([&] {
        place.execute([&] { order.push_back(2); });
        order.push_back(1);
    });
    io.run();
    CHECK(order == std::vector{1, 2});
}

TEST_CASE("Asio's thread pool and its older strand run tasks and timers too", "[asio]") {
    busy_context context;
    asio::thread_pool pool(1);
    const asio_executor on_pool{pool.get_executor()};
    const asio_executor on_strand{asio::io_context::strand(context.io)};
    CHECK(sleep_for(on_pool, 0s)
              .then(on_pool, [&] { return on_pool.inner().running_in_this_thread(); })
              .get());
    CHECK(sleep_for(on_strand, 0s)
              .then(on_strand, [&] { return on_strand.running_in_this_thread(); })
              .get());
}

TEST_CASE("what a destroyed context never ran fails with executor_closed", "[asio]") {
    std::vector<future<void>> pending;
    asio_timer<asio::io_context::executor_type> handle;
    {
        asio::io_context io;
        const asio_executor place{io.get_executor()};
        asio::steady_timer alarm(io, time_point::max());
        pending.push_back(async(place, [] {}));
        pending.push_back(async(place, [] {}).then(place, [] {}));
        pending.push_back(sleep_for(place, 24h));
        pending.push_back(sleep_for(wrapped_strand(asio::make_strand(io)), 24h));
        pending.push_back(alarm.async_wait(use_future));
        handle = place.execute_at(time_point::max(), [] {});
    }
    for (auto& each : pending) CHECK(code_of(take(each)) == errc::executor_closed);
    CHECK_FALSE(handle.cancel());
}

TEST_CASE("a timer that another thread cancels either runs or says that it will not", "[asio]") {
    busy_context context;
    const asio_executor place{context.io.get_executor()};
    for (int round = 0; round < 300; ++round) {
        promise<void> ran;
        future<void> outcome = ran.get_future();
        const auto set =
            place.execute_at(place.now(), [ran = std::move(ran)]() mutable { ran.set_value(); });
        if (round % 2 == 0) std::this_thread::yield();
        const std::error_code expected = set.cancel() ? errc::broken_promise : std::error_code{};
        REQUIRE(code_of(take(outcome)) == expected);
    }
}

TEST_CASE("retry times out a silent read, reads again and leaves no timer behind", "[asio]") {
    asio::io_context io;
    connection link(io);
    const asio_executor place{link.near.get_executor()};
    std::array<char, 1> byte{};
    const auto read = [&](const std::stop_token& stop) {
        return asio::async_read(link.near, asio::buffer(byte), use_future(link.near, stop));
    };
    std::vector<duration> limits{24h, 0s};
    const auto attempt = [&](const std::stop_token& /*stop*/) {
        const duration limit = limits.back();
        limits.pop_back();
        if (limits.empty()) asio::write(link.far, asio::buffer("x", 1));
        return timeout(place, limit, read);
    };
    const auto timed_out = [](const result<std::size_t>& outcome) {
        return error_code_of(outcome.failure()) == errc::timed_out;
    };
    auto bytes = retry(place, {.initial_delay = 0s}, attempt, timed_out);
    io.run();  // returns only when no timer is left
    CHECK(take(bytes).get() == 1);
    CHECK(byte[0] == 'x');
    CHECK(limits.empty());
}

TEST_CASE("a coroutine resumes on its strand", "[asio]") {
    busy_context context;
    const wrapped_strand home = asio::make_strand(context.io);
    promise<void> elsewhere;
    auto at_home = spawn(home, is_home_after_waiting(home, elsewhere.get_future()));
    async(home, [] {}).get();  // by now the coroutine waits
    elsewhere.set_value();
    CHECK(take(at_home).get());
    CHECK_FALSE(home.running_in_this_thread());
}

TEST_CASE("strand_in finds a socket's strand and refuses any other executor", "[asio]") {
    asio::io_context io;
    const auto strand = asio::make_strand(io);
    CHECK(strand_in(tcp::socket(strand).get_executor()).inner() == strand);
    CHECK(test::code_thrown_by([&] { return strand_in(io.get_executor()); }) ==
          errc::invalid_argument);
    CHECK(test::code_thrown_by([] { return strand_in({}); }) == errc::invalid_argument);
}

TEST_CASE("a keyed_runner and a batcher keep each key's order on a strand", "[asio]") {
    constexpr std::size_t keys = 7;
    constexpr std::size_t rounds = 100;
    busy_context context;
    const auto strand = asio::make_strand(context.io);
    const wrapped_strand home = strand;
    const asio_executor anywhere{context.io.get_executor()};

    using echo = batcher<std::size_t, std::size_t, asio_strand_policy<>>;
    echo back_end(strand, [&](echo::batch_type calls) {
        return async(anywhere, [calls]() mutable {
            for (auto&& call : calls) call.reply(call.request);
        });
    });
    strand_runner runner{strand};
    std::array<std::vector<std::size_t>, keys> seen;
    async(home, [&] {
        for (std::size_t i = 0; i < keys * rounds; ++i) {
            runner.submit(i % keys, [&, i] {
                return back_end.submit(i / keys).then(
                    anywhere, [&, i](std::size_t round) { seen[i % keys].push_back(round); });
            });
        }
        return runner.drain();
    }).get();

    std::vector<std::size_t> in_order(rounds);
    std::iota(in_order.begin(), in_order.end(), 0U);
    for (const auto& of_key : seen) CHECK(of_key == in_order);
    CHECK(test::code_thrown_by([&] { return runner.status(); }) == errc::wrong_thread);
}

TEST_CASE("use_future gives no value, one value or a tuple", "[asio]") {
    const boost::system::error_code fine;
    static_assert(std::same_as<decltype(complete_with(fine)), future<void>>);
    CHECK_NOTHROW(complete_with().get());
    CHECK_NOTHROW(complete_with(fine).get());
    CHECK(*complete_with(std::exception_ptr(), std::make_unique<int>(7)).get() == 7);
    CHECK(complete_with(fine, 1, 'a').get() == std::tuple{1, 'a'});
    CHECK(complete_with(1, 'a').get() == std::tuple{1, 'a'});
}

TEST_CASE("use_future makes a leading code or exception the failure", "[asio]") {
    const boost::system::error_code refused = asio::error::connection_refused;
    CHECK(code_of(complete_with(refused, 1, 'a')) == std::errc::connection_refused);
    const auto thrown = std::make_exception_ptr(std::runtime_error("no such row"));
    CHECK_THROWS_WITH(complete_with(thrown, std::make_unique<int>()).get(), "no such row");
}

TEST_CASE("a read that fails part of the way says how far it came", "[asio]") {
    asio::io_context io;
    connection link(io);
    asio::write(link.far, asio::buffer("abc", 3));
    std::array<char, 8> bytes{};
    std::stop_source source;
    auto read = settled(asio::async_read(link.near, asio::buffer(bytes),
                                         use_future(link.near, source.get_token())));
    io.run_one();
    const bool is_stopped = GENERATE(false, true);
    if (is_stopped) {
        source.request_stop();
    } else {
        link.far.close();
    }
    io.run();
    const std::exception_ptr failure = take(read).get().failure();
    CHECK(bytes_transferred(failure) == 3);
    CHECK(error_code_of(failure) == (is_stopped
                                         ? make_error_code(errc::cancelled)
                                         : std::error_code(make_error_code(asio::error::eof))));
}

TEST_CASE("an operation that cannot start throws, and reports nothing else", "[asio]") {
    const test::unread_failures unread;
    const auto start = [](auto /*handler*/) { throw std::runtime_error("cannot start"); };
    CHECK_THROWS_WITH((asio::async_initiate<const use_future_t&, void()>(start, use_future)),
                      "cannot start");
    CHECK(unread.texts().empty());
}

TEST_CASE("a stop request cancels its own operation and no other", "[asio]") {
    asio::io_context io;
    std::optional<asio::steady_timer> alarm(std::in_place, io, time_point::max());
    std::stop_source source;
    const auto wait = [&] { return alarm->async_wait(use_future(*alarm, source.get_token())); };

    SECTION("before the start, nothing is started") {
        source.request_stop();
        CHECK(code_of(wait()) == errc::cancelled);
        CHECK(alarm->cancel() == 0);
    }
    SECTION("while it is pending, on the object's executor") {
        auto waited = wait();
        source.request_stop();
        CHECK_FALSE(waited.is_ready());
        io.run();
        CHECK(code_of(take(waited)) == errc::cancelled);
    }
    SECTION("an abort that nobody asked for is Asio's own failure") {
        auto waited = wait();
        alarm->cancel();
        io.run();
        CHECK(code_of(take(waited)) == std::errc::operation_canceled);
    }
    SECTION("after completion, when the object is gone") {
        alarm->expires_after(0s);
        auto waited = wait();
        io.run();
        alarm.reset();
        source.request_stop();
        io.restart();
        CHECK(io.run() == 0);
        CHECK_NOTHROW(take(waited).get());
    }
    SECTION("overtaken by the completion, it spares the next operation") {
        auto first = wait();
        alarm->cancel();  // queues the completion ahead of the request
        source.request_stop();
        io.run_one();
        REQUIRE(code_of(take(first)) == errc::cancelled);
        auto next = alarm->async_wait(use_future);
        io.poll();
        CHECK_FALSE(next.is_ready());
        alarm->cancel();
        io.run();
        CHECK(code_of(take(next)) == std::errc::operation_canceled);
    }
}

TEST_CASE("a stop request between two steps of a composed read still cancels it", "[asio]") {
    asio::io_context io;
    connection link(io);
    asio::write(link.far, asio::buffer("x", 1));
    link.near.wait(tcp::socket::wait_read);

    std::stop_source source;
    std::array<char, 2> bytes{};
    // The request is served after the first step has its byte, and before the second starts.
    const auto start = [&](auto handler) {
        source.request_stop();
        link.near.async_read_some(
            asio::buffer(bytes),
            [&, handler = std::move(handler)](boost::system::error_code, std::size_t) mutable {
                asio::post(io, [&, handler = std::move(handler)]() mutable {
                    link.near.async_read_some(asio::buffer(bytes), std::move(handler));
                });
            });
    };
    auto token = use_future(link.near, source.get_token());
    auto read = asio::async_initiate<decltype(token), void(boost::system::error_code, std::size_t)>(
        start, token);
    io.run();
    CHECK(code_of(take(read)) == errc::cancelled);
}

TEST_CASE("a stop request that races the completion never reaches the next operation", "[asio]") {
    busy_context context;
    for (int round = 0; round < 300; ++round) {
        asio::steady_timer alarm(context.io, 0s);
        std::stop_source source;
        auto next = alarm.async_wait(use_future(alarm, source.get_token()))
                        .handle(inline_executor{}, [&](const result<void>& /*either*/) {
                            alarm.expires_after(20us);
                            return alarm.async_wait(use_future);
                        });
        if (round % 2 == 0) std::this_thread::yield();
        source.request_stop();
        REQUIRE(code_of(take(next)) == std::error_code{});
    }
}
