// Asio's handlers and coroutines wait for a future, and a `lazy` waits for an awaitable.
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/version.hpp>
#if BOOST_VERSION >= 107700
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#endif

#include <tidegate/adapters/asio.hpp>
#include <tidegate/executor.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

namespace asio = boost::asio;

namespace {

struct waiting_on_strand {
    /// A handler that logs the number, or the failure's text.
    auto logger() {
        return asio::bind_executor(strand, [this](const std::exception_ptr& failure, int number) {
            CHECK(strand.running_in_this_thread());
            log.push_back(failure ? tidegate::describe(failure) : std::to_string(number));
        });
    }

    test::unread_failures unread;
    asio::io_context io;
    tidegate::io_context_strand strand = asio::make_strand(io);
    std::vector<std::string> log;
};

}  // namespace

TEST_CASE_METHOD(waiting_on_strand, "a handler gets a future's outcome on its own executor",
                 "[asio]") {
    tidegate::promise<int> later;
    tidegate::async_wait(tidegate::make_ready_future(1), logger());
    tidegate::async_wait(tidegate::make_failed_future<int>(std::runtime_error("two")), logger());
    tidegate::async_wait(later.get_future(), logger());
    CHECK(log.empty());
    io.poll();
    CHECK_FALSE(io.stopped());  // the wait counts as work
    const std::jthread other([&] { later.set_value(3); });
    io.run();
    CHECK(log == std::vector<std::string>{"1", "two", "3"});
    CHECK_THROWS_WITH(tidegate::async_wait(tidegate::future<int>(), logger()), Contains("empty"));
    CHECK(unread.texts().empty());
}

TEST_CASE("a failure whose handler is dropped with its context goes to the hook", "[asio]") {
    const test::unread_failures unread;
    {
        asio::io_context io;
        tidegate::async_wait(tidegate::make_failed_future<int>(std::runtime_error("lost")),
                             asio::bind_executor(io, [](const std::exception_ptr&, int) {}));
    }
    CHECK(unread.texts() == std::vector<std::string>{"lost"});
}

TEST_CASE_METHOD(waiting_on_strand, "a value with no default comes as an optional", "[asio]") {
    const int number = 7;
    const int* seen = nullptr;
    const auto receive = [&](const std::exception_ptr& /*none*/,
                             std::optional<std::reference_wrapper<const int>> value) {
        if (value) seen = &value->get();
    };
    tidegate::async_wait(tidegate::make_ready_future(std::cref(number)),
                         asio::bind_executor(io, receive));
    io.run();
    CHECK(seen == &number);
}

TEST_CASE("a handler is destroyed with a context that drops its future's work", "[asio]") {
    const test::unread_failures unread;
    const auto capture = std::make_shared<int>();
    {
        asio::io_context io;
        const tidegate::asio_executor place{io.get_executor()};
        tidegate::async_wait(
            tidegate::sleep_for(place, std::chrono::hours(1)),
            asio::bind_executor(io, [capture](const std::exception_ptr&) { ++*capture; }));
        io.poll();
    }
    CHECK(*capture == 0);
    CHECK(capture.use_count() == 1);
}

#if BOOST_VERSION >= 107700

TEST_CASE_METHOD(waiting_on_strand, "Asio's cancellation ends a wait, or stops its work",
                 "[asio]") {
    const std::string aborted = boost::system::system_error(asio::error::operation_aborted).what();
    asio::cancellation_signal signal;
    tidegate::promise<int> work;
    const auto token = asio::bind_cancellation_slot(signal.slot(), logger());
    SECTION("with no stop source, the wait ends and a late failure is reported") {
        tidegate::async_wait(work.get_future(), token);
        signal.emit(asio::cancellation_type::total);
        CHECK(io.poll() == 0);
        signal.emit(asio::cancellation_type::terminal);
        io.run();
        work.set_exception(std::runtime_error("late"));
        CHECK(log == std::vector{aborted});
        CHECK(unread.texts() == std::vector<std::string>{"late"});
    }
    SECTION("with one, the wait lasts until the work has ended") {
        const std::stop_source stop;
        tidegate::async_wait(work.get_future(), stop, token);
        signal.emit(asio::cancellation_type::terminal);
        CHECK(stop.stop_requested());
        CHECK(io.poll() == 0);
        const bool heeds = GENERATE(true, false);
        heeds ? work.set_exception(tidegate::error(tidegate::errc::cancelled)) : work.set_value(5);
        io.run();
        CHECK(log == std::vector{heeds ? aborted : "5"});
    }
    CHECK_FALSE(signal.slot().has_handler());
}

#endif
#ifdef BOOST_ASIO_HAS_CO_AWAIT

namespace {

asio::awaitable<int> twice_in_asio(tidegate::future<int> number) {
    co_return 2 * co_await tidegate::async_wait(std::move(number), asio::use_awaitable);
}

tidegate::lazy<int> one_more_than_twice(tidegate::future<int> number) {
    co_return 1 + co_await twice_in_asio(std::move(number));
}

}  // namespace

TEST_CASE_METHOD(waiting_on_strand, "a lazy and an awaitable wait for each other", "[asio]") {
    const tidegate::thread_pool pool{1};
    const tidegate::asio_executor home{strand};
    const auto from_pool = [&](int n) {
        return tidegate::async(pool.get_executor(),
                               [n] { return n != 0 ? n : throw std::runtime_error("zero"); });
    };
    auto good = tidegate::spawn(home, one_more_than_twice(from_pool(20)));
    auto bad = tidegate::spawn(home, one_more_than_twice(from_pool(0)));
    io.run();
    CHECK(test::take(good).get() == 41);
    CHECK_THROWS_WITH(test::take(bad).get(), "zero");

    auto stray = tidegate::spawn(tidegate::inline_executor{}, one_more_than_twice(from_pool(1)));
    CHECK_THROWS_WITH(test::take(stray).get(), Contains("does not run on an asio_executor"));
}

#endif
