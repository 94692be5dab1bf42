// How a failure is named, held in a result, and reported when nobody reads it.
#include <exception>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/core.hpp>

#include "support/catch.hpp"
#include "support/child_process.hpp"
#include "support/failures.hpp"
#include "support/take.hpp"

using tidegate::errc;
using tidegate::result;

namespace {

std::exception_ptr disk_full() { return std::make_exception_ptr(std::runtime_error("disk full")); }

void fail_unread() {
    tidegate::task([] { std::rethrow_exception(disk_full()); })();
}

}  // namespace

TEST_CASE("an error is a system_error with tidegate's code and its own text", "[error]") {
    const tidegate::error failure(errc::queue_full, "6000 records are in flight");
    const std::system_error& base = failure;

    CHECK(base.code() == errc::queue_full);
    CHECK(base.code() != errc::closed);
    CHECK_THAT(base.code().category().name(), Equals("tidegate"));
    CHECK_THAT(base.what(), Equals("tidegate: 6000 records are in flight"));
}

TEST_CASE("every code has a message of its own", "[error]") {
    std::set<std::string> seen{tidegate::error_category().message(-1)};
    for (int code = 1; code <= static_cast<int>(errc::invalid_argument); ++code) {
        const std::string message = tidegate::error_category().message(code);
        CHECK(seen.insert(message).second);
        CHECK(tidegate::error(static_cast<errc>(code)).what() == "tidegate: " + message);
    }
}

TEST_CASE("describe has words for any exception, and for none", "[error]") {
    CHECK(tidegate::describe(disk_full()) == "disk full");
    CHECK_THAT(tidegate::describe(std::make_exception_ptr(7)), Contains("not a std::exception"));
    CHECK(tidegate::describe(nullptr) == "no failure");
}

TEST_CASE("a result holds what a call returned", "[result]") {
    auto number = result<std::unique_ptr<int>>::of([] { return std::make_unique<int>(7); });

    REQUIRE(number);
    CHECK_FALSE(number.failure());
    CHECK(*number.value() == 7);
    CHECK(*test::take(number).value() == 7);
    CHECK(result<void>::of([] {}).has_value());
}

TEST_CASE("a result holds what a call threw, and throws it when asked for a value", "[result]") {
    auto failed = result<void>::of([] { std::rethrow_exception(disk_full()); });

    CHECK_FALSE(failed);
    CHECK(tidegate::describe(failed.failure()) == "disk full");
    CHECK_THROWS_WITH(failed.value(), "disk full");
    CHECK_THROWS_WITH(std::as_const(failed).value(), "disk full");
    CHECK_THROWS_WITH(std::move(failed).value(), "disk full");
}

TEST_CASE("a null failure is refused, as it would pass for success", "[result]") {
    CHECK(test::code_thrown_by([] { return result<int>(std::exception_ptr()); }) ==
          errc::invalid_argument);
}

TEST_CASE("a failure that was moved away does not leave a success behind", "[result]") {
    std::vector<result<int>> results{result<int>(disk_full())};
    const result<int> taken = std::move(results.front());

    CHECK_THROWS_WITH(taken.value(), "disk full");
    CHECK(test::code_thrown_by([&] { return results.front().value(); }) == errc::no_state);
}

TEST_CASE("assigning to a result replaces a value with a failure, and back", "[result]") {
    const auto shared = std::make_shared<int>(7);
    const result<std::shared_ptr<int>> original(std::in_place, shared);
    auto copy = original;
    CHECK(shared.use_count() == 3);

    copy = result<std::shared_ptr<int>>(disk_full());
    CHECK_FALSE(copy);
    CHECK(shared.use_count() == 2);

    copy = original;
    CHECK(copy.value() == shared);
}

TEST_CASE("the default hook prints what() and lets the program go on", "[hook]") {
    const auto child = test::in_child_process(fail_unread);

    CHECK_FALSE(child.aborted);
    CHECK(child.printed == "tidegate: nobody read this failure: disk full\n");
}

TEST_CASE("the default hook prints a notice as it is", "[hook]") {
    const auto child = test::in_child_process(
        [] { tidegate::detail::report_notice(errc::timed_out, "checkpoint 7 is overdue"); });

    CHECK(child.printed == "tidegate: checkpoint 7 is overdue\n");
}

TEST_CASE("a failure that many tasks share is reported once", "[hook]") {
    const test::unread_failures unread;
    const std::exception_ptr shared = disk_full();
    const auto other = std::make_exception_ptr(tidegate::error(errc::io_error, "no route"));
    for (int i = 0; i < 100; ++i) {
        tidegate::task([&] { std::rethrow_exception(i % 2 == 0 ? shared : other); })();
    }
    CHECK(unread.texts() == std::vector<std::string>{"disk full", "tidegate: no route"});
}

TEST_CASE("separate events are each reported, even with one stock failure", "[hook]") {
    const test::unread_failures unread;
    for (int i = 0; i < 2; ++i) {
        fail_unread();
        tidegate::detail::report_unread(tidegate::detail::stock_failure<errc::broken_promise>());
    }
    CHECK(unread.texts().size() == 4);
}

TEST_CASE("only a few reported failures are kept in memory", "[hook]") {
    const test::unread_failures unread;
    const auto token = std::make_shared<int>();
    for (int i = 0; i < 100; ++i) tidegate::detail::report_unread(std::make_exception_ptr(token));
    CHECK(unread.texts().size() == 100);
    CHECK(token.use_count() <= 17);
}

TEST_CASE("the default hook counts a line that repeats", "[hook]") {
    const auto child = test::in_child_process([] {
        for (int i = 0; i < 1500; ++i) fail_unread();
        tidegate::task([] { throw std::runtime_error("no route"); })();
    });

    CHECK(child.printed ==
          "tidegate: nobody read this failure: disk full\n"
          "tidegate: nobody read this failure (1000 times so far): disk full\n"
          "tidegate: nobody read this failure: no route\n");
}

TEST_CASE("a hook that throws loses neither failure", "[hook]") {
    const auto child = test::in_child_process([] {
        tidegate::set_unread_failure_hook(
            [](const std::exception_ptr&) { throw std::runtime_error("log closed"); });
        fail_unread();
    });

    CHECK_FALSE(child.aborted);
    CHECK_THAT(child.printed, Contains("disk full") && Contains("log closed"));
}

TEST_CASE("setting a hook returns the one before, which can be put back", "[hook]") {
    const test::unread_failures outer;
    {
        const test::unread_failures inner;
        fail_unread();
        CHECK(inner.texts().size() == 1);
        CHECK(outer.texts().empty());
    }
    fail_unread();
    CHECK(outer.texts().size() == 1);
}

TEST_CASE("a hook may replace itself while it runs", "[hook]") {
    const test::unread_failures restores_the_default;
    int calls = 0;
    tidegate::set_unread_failure_hook([&calls](const std::exception_ptr&) {
        tidegate::set_unread_failure_hook([](const std::exception_ptr&) {});
        ++calls;
    });

    fail_unread();
    fail_unread();
    CHECK(calls == 1);
}
