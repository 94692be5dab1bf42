// A callable on an Asio executor may return an asio::awaitable; Asio's own executors need a
// wrapper.
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <tidegate/adapters/asio.hpp>
#include <tidegate/order/async_map.hpp>
#include <tidegate/order/keyed_runner.hpp>

#include "support/catch.hpp"
#include "support/take.hpp"

namespace asio = boost::asio;

static_assert(!tidegate::executor<asio::io_context::executor_type> &&
              !tidegate::executor<asio::thread_pool::executor_type> &&
              !tidegate::executor<asio::any_io_executor> &&
              !tidegate::executor<tidegate::io_context_strand>);

#ifdef BOOST_ASIO_HAS_CO_AWAIT

namespace {

struct on_strand {
    asio::awaitable<void> step(std::string name) {
        log.push_back("begin " + name);
        co_await asio::post(strand, asio::use_awaitable);
        CHECK(strand.running_in_this_thread());
        if (name == "bad") throw std::runtime_error("bad request");
        log.push_back("end " + name);
    }

    asio::io_context io;
    tidegate::io_context_strand strand = asio::make_strand(io);
    std::vector<std::string> log;
};

struct receipt {
    explicit receipt(int value) : number(std::make_unique<int>(value)) {}
    std::unique_ptr<int> number;
};

}  // namespace

TEST_CASE_METHOD(on_strand, "an awaitable holds its key, and its failure stops the commit",
                 "[asio]") {
    tidegate::keyed_runner<int, tidegate::asio_strand_policy<>> runner{strand};
    tidegate::future<void> drained;
    asio::post(strand, [&] {
        for (const char* name : {"a", "b", "bad"}) {
            runner.submit(1, [this, name] { return step(name); });
            runner.on_non_record(tidegate::epoch_mode::parallel,
                                 [this] { log.emplace_back("commit"); });
        }
        drained = runner.drain();
    });
    io.run();
    CHECK_THROWS_WITH(test::take(drained).get(), "bad request");
    CHECK(log == std::vector<std::string>{"begin a", "end a", "commit", "begin b", "end b",
                                          "commit", "begin bad"});
}

TEST_CASE_METHOD(on_strand, "async, then and retry wait for an awaitable and keep its captures",
                 "[asio]") {
    const tidegate::asio_executor home{strand};
    const auto first = [this, name = std::string(40, 'a')]() -> asio::awaitable<receipt> {
        co_await step("first");
        co_return receipt(static_cast<int>(name.find_last_of('a')));
    };
    auto number = tidegate::async(home, first).then(home, [](receipt got) -> asio::awaitable<int> {
        co_return *got.number + 1;
    });
    int attempts = 0;
    auto retried = tidegate::retry(home, {.initial_delay = {}}, [&](const std::stop_token&) {
        return step(++attempts == 1 ? "bad" : "good");
    });
    io.run();
    CHECK(test::take(number).get() == 40);
    CHECK_NOTHROW(test::take(retried).get());
    CHECK(attempts == 2);
}

TEST_CASE_METHOD(on_strand, "a map's call and its emit may be awaitables", "[asio]") {
    tidegate::async_map<int, int, tidegate::asio_strand_policy<>> map{
        strand, [](const int& n, std::stop_token) -> asio::awaitable<int> { co_return n* n; },
        [this](int square) { return step(std::to_string(square)); }};
    asio::post(strand, [&] {
        map.submit(2);
        map.submit(3);
    });
    io.run();
    CHECK(log == std::vector<std::string>{"begin 4", "end 4", "begin 9", "end 9"});
}

#endif
