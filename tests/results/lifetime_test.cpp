// Threads, order, limits and shutdown.
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "results/fixtures.hpp"
#include "support/catch.hpp"
#include "support/take.hpp"

namespace {

using namespace tidegate;
using namespace test;

/// A store whose I/O waits until the test runs it.
struct stepped {
    explicit stepped(const result_store_options& options = {})
        : store(std::in_place, main, io.get_executor(), files, "store", options) {}

    void settle() {
        while (io.poll() + main.poll() > 0) {
        }
    }

    /// Starts a call, a call behind it, and a listing.
    void start_calls() {
        created = store->create_dirty("a", {});
        cleaned = store->mark_clean("a");
        listed = store->list_dirty();
    }

    std::vector<std::error_code> codes() {
        REQUIRE((created.is_ready() && cleaned.is_ready() && listed.is_ready()));
        return {code_of(take(created)), code_of(take(cleaned)), code_of(take(listed))};
    }

    memory_file_system files;
    manual_executor main;
    manual_executor io;
    std::optional<outcome_store> store;
    future<void> created;
    future<void> cleaned;
    future<dirty_listing<outcome>> listed;
};

std::vector<std::error_code> three_times(std::error_code code) { return {code, code, code}; }

TEST_CASE("calls for one id run in call order, past a failure, and other ids overlap",
          "[results]") {
    stepped at;
    auto too_early = at.store->mark_clean("a");
    at.start_calls();
    auto other = at.store->has_any("b");
    CHECK(at.store->status().deepest_backlog == 3);
    CHECK(at.main.poll() == 0);
    CHECK(at.io.poll() == 2);
    at.settle();
    CHECK(code_of(take(too_early)) == errc::not_found);
    CHECK(at.codes() == three_times(success));
}

TEST_CASE("a listing sees every earlier call, and one that fails stops nothing", "[results]") {
    stepped at;
    at.start_calls();
    auto created = at.store->create_dirty("b", {});
    auto listed = at.store->list_dirty();
    at.files.set_fault([fail = true](file_step step, const std::string&) mutable {
        if (step == file_step::list && std::exchange(fail, false)) throw error(errc::io_error);
    });
    auto drained = at.store->drain();
    at.settle();
    CHECK(at.codes().back() == errc::io_error);
    const auto entries = take(listed).get().entries;
    CHECK((entries.size() == 1 && entries[0].id == "b"));
    CHECK(code_of(take(drained)) == success);
}

TEST_CASE("overload fails the returned future, and does nothing else", "[results]") {
    stepped at({.max_in_flight = 3, .max_per_id = 2, .max_scans = 1});
    at.start_calls();
    CHECK(code_of(at.store->has_any("a")) == errc::queue_full);
    CHECK(code_of(at.store->sweep()) == errc::queue_full);
    auto last = at.store->has_any("b");
    CHECK(code_of(at.store->create_dirty("c", {})) == errc::queue_full);
    auto room = at.store->ready("a");
    CHECK_FALSE(room.is_ready());
    at.settle();
    CHECK((room.is_ready() && !take(last).get()));
    CHECK(at.codes() == three_times(success));
    CHECK(at.files.list("store").size() == 2);
}

TEST_CASE("every way of shutting down settles every future", "[results]") {
    const unread_failures unread;
    stepped at;
    at.start_calls();
    std::error_code expected = errc::cancelled;
    SECTION("close") {
        at.store->close();
        at.store->close();
        CHECK(code_of(at.store->has_any("a")) == errc::closed);
        CHECK(code_of(at.store->sweep()) == errc::closed);
        expected = success;
    }
    SECTION("cancel") {
        at.store->cancel();
        at.store->cancel();
        CHECK(code_of(at.store->has_any("a")) == errc::closed);
    }
    SECTION("destruction") { at.store.reset(); }
    SECTION("destruction on another thread") {
        std::thread([&] { at.store.reset(); }).join();
    }
    SECTION("the I/O executor goes") {
        at.io.cancel();
        expected = errc::executor_closed;
    }
    SECTION("both executors go") {
        at.main.cancel();
        at.io.cancel();
        expected = errc::executor_closed;
    }
    at.settle();
    CHECK(at.codes() == three_times(expected));
    CHECK(at.files.list("store").size() == (expected ? 0 : 2));
    CHECK(unread.texts().empty());
}

TEST_CASE("a sweep that is cancelled half way fails, and does not hold up the next", "[results]") {
    stepped at;
    auto swept = at.store->sweep();
    at.io.run_one();
    CHECK(at.files.list("store").size() == 1);
    at.store->cancel();
    at.settle();
    CHECK(code_of(take(swept)) == errc::cancelled);
    CHECK(at.files.list("store").empty());
}

TEST_CASE("wrong settings and wrong threads are refused", "[results]") {
    using options = result_store_options;
    for (const options& wrong : {options{.max_in_flight = 0}, options{.max_per_id = 0},
                                 options{.max_scans = 0}, options{.scan_concurrency = 0}}) {
        CHECK_THROWS_WITH(stepped(wrong), Contains("result_store: "));
    }
    CHECK_THROWS_WITH(process({memory_file_system{}, ""}), Contains("has no name"));
    CHECK_THROWS_WITH(expire_results({}), Contains("delete_results"));

    stepped at;
    std::error_code code;
    std::thread([&] { code = code_of(at.store->has_any("a")); }).join();
    CHECK(code == errc::wrong_thread);
}

TEST_CASE("on real threads, no file is touched from the owner", "[results]") {
    const memory_file_system files;
    files.set_fault([owner = std::this_thread::get_id()](file_step, const std::string&) {
        if (std::this_thread::get_id() == owner) throw error(errc::wrong_thread);
    });
    manual_clock clock;
    mailbox main;
    const thread_pool io(4);
    outcome_store store(main, io.get_executor(), files, "store",
                        {.retention = expire_results{life}, .clock = clock});
    std::vector<future<void>> calls;
    for (int i = 0; i < 200; ++i) {
        calls.push_back(store.create_dirty(std::to_string(i), {}));
        if (i % 4 != 0) calls.push_back(store.mark_clean(std::to_string(i)));
    }
    CHECK(main.run_until(store.list_dirty()).entries.size() == 50);
    main.run_until(when_all(std::move(calls)));
    CHECK(main.run_until(store.sweep()).removed == 0);
    clock.advance(life);
    CHECK(main.run_until(store.sweep()).removed == 150);
}

}  // namespace
