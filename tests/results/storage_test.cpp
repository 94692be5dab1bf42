// What a result store demands of its file system: exclusive creates, and durable names.
#include <chrono>
#include <string>
#include <utility>

#include "files/spied_files.hpp"
#include "results/fixtures.hpp"
#include "support/catch.hpp"

namespace {

using namespace tidegate;
using namespace test;

/// A store that syncs, where `log` has each sync and each removal in order.
struct syncing_store {
    explicit syncing_store(const any_result_retention& retention = keep_results{})
        : at{files, "store", retention},
          store(main, inline_executor{}, files, "store",
                {.retention = retention, .clock = at.clock}) {}

    void log_removals() const {
        files.memory.set_fault([log = files.synced](file_step step, const std::string& path) {
            if (step == file_step::remove && path.starts_with("store/a."))
                log->push_back('-' + path);
        });
    }
    [[nodiscard]] names log() const { return std::exchange(*files.synced, {}); }

    spied_files files;
    site at;
    manual_executor main;
    outcome_store store;
};

TEST_CASE("a file system that ignores create-if-absent is refused before it loses a result",
          "[results]") {
    const spied_files careless{.always_overwrites = true};
    CHECK(process(site{careless.memory}).create("a", "first") == success);
    const site at{careless};
    process one(at);
    CHECK(one.create("a", "second") == errc::incompatible);
    CHECK_THROWS_WITH(one.store.create_dirty("b", {"finished"}).get(), Contains("If-None-Match"));
    CHECK(code_of(one.store.sweep()) == errc::incompatible);
    CHECK(one.status("a") == "first");
    CHECK(at.file_names() == names{"a.tg-result"});
}

TEST_CASE("a store probes until it has an answer, and then no more", "[results]") {
    const spied_files files;
    const site at{files};
    process one(at);
    int commits = 0;
    files.memory.set_fault([&](file_step step, const std::string& path) {
        if (step != file_step::commit || !path.ends_with(".tg-probe")) return;
        if (++commits == 2) throw error(errc::io_error, "no answer");
    });
    CHECK(one.create("a") == errc::io_error);
    CHECK(one.create("a") == success);
    CHECK(one.create("b") == success);
    CHECK(commits == 4);
    CHECK(at.file_names() == names{"a.tg-result", "b.tg-result"});
}

TEST_CASE("a store that may not remove files still takes results", "[results]") {
    const spied_files files;
    files.memory.set_fault([](file_step step, const std::string&) {
        if (step == file_step::remove) throw error(errc::permission_denied, "denied");
    });
    CHECK(process(site{files}).create("a") == success);
}

TEST_CASE("a sweep removes the file of a probe that was killed long ago", "[results]") {
    site at{memory_file_system{}};
    for (const char* name : {"0-0123456789abcdef.tg-probe", "0-mine.tg-probe"}) at.put(name, "1");
    process one(at);
    one.sweep();
    CHECK(at.file_names().size() == 2);
    at.clock.advance(std::chrono::minutes(10));
    one.sweep();
    CHECK(at.file_names() == names{"0-mine.tg-probe"});
}

TEST_CASE("a result that another process left is synced before anybody hears of it", "[results]") {
    syncing_store next;
    CHECK(process(next.at).create("a") == success);
    REQUIRE(next.log().empty());
    SECTION("by the first question") {
        CHECK(next.store.has_dirty("a").get());
        CHECK(next.store.has_any("a").get());
    }
    SECTION("by a listing") { CHECK(next.store.list_dirty().get().entries.size() == 1); }
    CHECK(next.log() == names{"store/"});
}

TEST_CASE("a removed result cannot come back as dirty after a loss of power", "[results]") {
    SECTION("when mark_clean removes it") {
        syncing_store one(delete_results{});
        one.store.create_dirty("a", {"finished"}).get();
        one.log_removals();
        one.store.mark_clean("a").get();
        const names log = one.log();
        CHECK(names(log.end() - 2, log.end()) == names{"-store/a.tg-result", "store/"});
    }
    SECTION("when a sweep does") {
        syncing_store one(expire_results{life});
        one.store.create_dirty("a", {"finished"}).get();
        one.store.mark_clean("a").get();
        one.at.clock.advance(life);
        one.log_removals();
        CHECK(one.store.sweep().get().removed == 1);
        const names log = one.log();
        CHECK(names(log.end() - 3, log.end()) ==
              names{"-store/a.tg-result", "store/", "-store/a.tg-clean"});
    }
}

}  // namespace
