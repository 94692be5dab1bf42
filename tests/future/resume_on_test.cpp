// Another library's coroutine waits for a future, and resumes on the executor that it names.
#include <coroutine>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <tidegate/executor.hpp>
#include <tidegate/future.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace {

/// Starts at once, and is destroyed with this object.
struct foreign_task {
    struct promise_type {
        foreign_task get_return_object() {
            return foreign_task(std::coroutine_handle<promise_type>::from_promise(*this));
        }
        std::suspend_never initial_suspend() noexcept { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() noexcept {}
        void unhandled_exception() noexcept { std::terminate(); }
    };

    explicit foreign_task(std::coroutine_handle<> started) noexcept : handle(started) {}
    foreign_task(foreign_task&& other) noexcept : handle(std::exchange(other.handle, nullptr)) {}
    ~foreign_task() {
        if (handle) handle.destroy();
    }

    std::coroutine_handle<> handle;
};

foreign_task read_into(std::string& seen, tidegate::mailbox_executor place,
                       tidegate::future<std::string> text) {
    try {
        seen = co_await tidegate::resume_on(place, std::move(text));
    } catch (const std::exception& failure) {
        seen = failure.what();
    }
}

}  // namespace

TEST_CASE("another library's coroutine resumes only on the executor that it names", "[coroutine]") {
    tidegate::manual_executor loop;
    tidegate::promise<std::string> text;
    auto pending = text.get_future();
    const bool is_ready = GENERATE(true, false);
    const bool fails = GENERATE(true, false);
    const auto settle = [&] {
        fails ? text.set_exception(std::runtime_error("failure")) : text.set_value("value");
    };
    if (is_ready) settle();
    std::string seen;
    const foreign_task reader = read_into(seen, loop.get_executor(), std::move(pending));
    if (!is_ready) test::on_other_thread(settle);
    CHECK(seen.empty());
    loop.poll();
    CHECK(seen == (fails ? "failure" : "value"));
}

TEST_CASE("another library's coroutine hears of a closed executor, or may be destroyed",
          "[coroutine]") {
    const test::unread_failures unread;
    tidegate::manual_executor loop;
    tidegate::promise<std::string> text;
    std::string seen;
    foreign_task reader = read_into(seen, loop.get_executor(), text.get_future());
    SECTION("closed") {
        loop.close();
        text.set_value("value");
        CHECK_THAT(seen, Contains("closed"));
        CHECK(unread.texts().empty());
    }
    SECTION("destroyed") {
        (void)foreign_task(std::move(reader));
        text.set_exception(std::runtime_error("late"));
        loop.poll();
        CHECK(seen.empty());
        CHECK(unread.texts() == std::vector<std::string>{"late"});
    }
}
