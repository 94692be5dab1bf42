// What async, then, timeout and execute do with what a callable returns.
#include <chrono>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

TEST_CASE("async, then and timeout wait for a shared_future", "[future]") {
    tidegate::manual_executor main;
    const auto here = main.get_executor();
    tidegate::promise<int> load;
    const tidegate::shared_future loaded{load.get_future()};
    std::vector<tidegate::future<int>> readers;
    readers.push_back(tidegate::async(here, [&] { return loaded; }));
    readers.push_back(tidegate::make_ready_future().then(here, [&] { return loaded; }));
    readers.push_back(tidegate::timeout(here, std::chrono::hours(1),
                                        [&](const std::stop_token&) { return loaded; }));
    main.poll();
    for (const auto& each : readers) CHECK(!each.is_ready());
    load.set_value(7);
    main.poll();
    for (auto& each : readers) CHECK(test::take(each).get() == 7);
}

TEST_CASE("a failure that a plain task returns goes to the hook", "[future]") {
    const test::unread_failures unread;
    const auto failed = [](const char* text) {
        return tidegate::result<void>::of([&] { throw std::runtime_error(text); });
    };
    tidegate::inline_executor::execute([&] { return failed("result"); });
    tidegate::inline_executor::execute(
        [] { return tidegate::make_failed_future(std::runtime_error("future")); });
    CHECK(unread.texts() == std::vector<std::string>{"result", "future"});
    CHECK(!tidegate::result<void>::of([&] { return failed("nested"); }));
}
