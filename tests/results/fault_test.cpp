// Crashes, failures and other processes at every file-system step, damage, and what scans cost.
#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "results/fixtures.hpp"
#include "support/catch.hpp"

namespace {

using namespace std::chrono_literals;
using namespace tidegate;
using namespace test;

/// A store in memory, where something happens just before one step.
struct ambush {
    explicit ambush(any_result_retention retention) : at{memory, "store", std::move(retention)} {}

    void before_step(std::size_t step, std::function<void()> event) {
        memory.set_fault([this, step, event = std::move(event)](file_step, const std::string&) {
            if (steps++ != step) return;
            sprung = true;
            event();
        });
    }

    /// With `for_good`, no later step happens either.
    void fail_step(std::size_t step, bool for_good) {
        before_step(step, [this, for_good] {
            const auto fail = [](auto&&...) { throw error(errc::io_error, "the disk is gone"); };
            if (for_good) memory.set_fault(fail);
            fail();
        });
    }

    /// False if there were too few steps for the event to happen.
    bool end() const {
        memory.set_fault({});
        return sprung;
    }

    memory_file_system memory;
    site at;
    std::size_t steps = 0;
    bool sprung = false;
};

/// Runs `trial` for steps 0, 1, ... until it returns false.
void at_every_step(const any_result_retention& retention,
                   const std::function<bool(ambush&, std::size_t)>& trial) {
    for (std::size_t step = 0;; ++step) {
        CAPTURE(step);
        ambush scene(retention);
        if (trial(scene, step)) continue;
        CHECK(step > 2);
        return;
    }
}

/// Takes "a" from absent to swept. Returns how many of those three calls succeeded.
int live_through(site& at) {
    process one(at);
    if (one.create("a")) return 0;
    if (one.clean("a")) return 1;
    at.clock.advance(life);
    try {
        return one.sweep().failed.empty() ? 3 : 2;
    } catch (const error&) {
        return 2;
    }
}

TEST_CASE("a crash or a failure at any step is reported, and loses nothing", "[results]") {
    const bool crashes = GENERATE(true, false);
    for (const named_retention& retention : every_retention()) {
        CAPTURE(crashes, retention.name);
        at_every_step(retention.policy, [&](ambush& scene, std::size_t step) {
            scene.fail_step(step, crashes);
            const int calls = live_through(scene.at);
            const bool failed = scene.end();
            CHECK((calls < 3) == failed);

            process next(scene.at);
            const std::string state = next.state("a");
            CHECK((state == "dirty") == (calls == 1));
            CHECK(next.dirty() == (calls == 1 ? names{"a"} : names{}));
            CHECK((calls > 0 || state == "absent"));
            CHECK((calls != 1 || next.status("a") == "finished"));
            CHECK(!next.create("a") == (state == "absent"));
            CHECK(next.state("a") == (state == "absent" ? "dirty" : state));

            CHECK(next.clean("a") == success);
            scene.at.clock.advance(life);
            CHECK(next.sweep().finished);
            CHECK(scene.at.file_names().size() == (retention.name == "keep" ? 2 : 0));
            return failed;
        });
    }
}

TEST_CASE("a create loses to a create and a mark_clean at any of its steps", "[results]") {
    at_every_step(keep_results{}, [](ambush& scene, std::size_t step) {
        process rival(scene.at);
        scene.before_step(step, [&] { CHECK((!rival.create("a", "rival") && !rival.clean("a"))); });
        const std::error_code mine = process(scene.at).create("a", "mine");
        if (!scene.end()) return false;
        CHECK(mine == errc::already_exists);
        CHECK(rival.status("a") == "rival");
        return true;
    });
}

TEST_CASE("an id stays taken at every step of a mark_clean, and two of those both succeed",
          "[results]") {
    at_every_step(keep_results{}, [](ambush& scene, std::size_t step) {
        process rival(scene.at);
        rival.create("a");
        scene.before_step(step, [&] {
            CHECK(rival.create("a") == errc::already_exists);
            CHECK(rival.clean("a") == success);
        });
        CHECK(process(scene.at).clean("a") == success);
        return scene.end();
    });
}

TEST_CASE("a slow sweep never removes the next result of an id", "[results]") {
    at_every_step(expire_results{life}, [](ambush& scene, std::size_t step) {
        process rival(scene.at);
        rival.create("a", "old");
        rival.clean("a");
        scene.at.clock.advance(life);
        bool reused = false;
        scene.before_step(step, [&] {
            scene.at.clock.advance(1ms);
            rival.sweep();
            reused = !rival.create("a", "new");
        });
        process(scene.at).sweep();
        const bool raced = scene.end();
        CHECK(rival.state("a") == (reused ? "dirty" : "absent"));
        CHECK(rival.status("a") == (reused ? "new" : "none"));
        return raced;
    });
}

TEST_CASE("an entry that goes during a listing is left out", "[results]") {
    ambush scene(delete_results{});
    process rival(scene.at);
    rival.create("a");
    rival.create("b");
    scene.before_step(1, [&] { rival.clean("a"); });
    CHECK(process(scene.at).dirty() == names{"b"});
}

TEST_CASE("a sweep gives way to another, until that one has lapsed", "[results]") {
    site at{memory_file_system{}};
    process one(at);
    at.put("0.tg-sweep", "");
    CHECK_FALSE(one.sweep().finished);
    at.clock.advance(10min - 1ms);
    CHECK_FALSE(one.sweep().finished);
    at.clock.advance(1ms);
    at.put("99999999999.tg-sweep", "");
    CHECK(one.sweep().finished);
    CHECK(at.file_names().empty());
}

TEST_CASE("a sweep stops before others may take it for dead", "[results]") {
    ambush scene(expire_results{life});
    process one(scene.at);
    for (const char* id : {"a", "b"}) CHECK((!one.create(id) && !one.clean(id)));
    scene.at.clock.advance(life);
    scene.memory.set_fault([&](file_step step, const std::string&) {
        if (step == file_step::remove) scene.at.clock.advance(3min);
    });
    const sweep_report first = one.sweep();
    CHECK((first.removed == 1 && !first.finished));
    CHECK(one.sweep().removed == 1);
}

TEST_CASE("every cut and every changed byte is reported, and a sweep leaves the entry",
          "[results]") {
    site at{memory_file_system{}, "store", expire_results{life}};
    process one(at);
    CHECK((!one.create("a") && !one.clean("a")));
    at.clock.advance(life);
    for (const char* name : {"a.tg-result", "a.tg-clean"}) {
        const std::string whole = at.get(name);
        for (std::size_t i = 0; i < whole.size(); ++i) {
            CAPTURE(name, i);
            std::string changed = whole;
            changed[i] ^= 0x10;
            at.put(name, whole.substr(0, i));
            CHECK(code_of(one.store.read("a")) == errc::damaged);
            at.put(name, changed);
            const bool in_version = i == 8 || i == 9;
            CHECK(code_of(one.store.read("a")) ==
                  (in_version ? errc::newer_format : errc::damaged));
        }
        CHECK_THAT(describe(one.sweep().failed.at(0).failure), Contains(name));
        CHECK(one.create("a") == errc::already_exists);
        at.put(name, whole);
    }
    CHECK(one.sweep().removed == 1);
}

TEST_CASE("a listing opens only dirty entries, and a sweep only those new to it or due",
          "[results]") {
    ambush scene(expire_results{life});
    process one(scene.at);
    for (int i = 0; i < 100; ++i) one.create(std::to_string(i));
    for (int i = 3; i < 100; ++i) one.clean(std::to_string(i));
    std::map<file_step, int> steps;
    scene.memory.set_fault([&](file_step step, const std::string&) { ++steps[step]; });
    const auto lists_and_opens = [&] {
        auto seen = std::exchange(steps, {});
        return std::vector{seen[file_step::list], seen[file_step::open]};
    };

    one.dirty();
    CHECK(lists_and_opens() == std::vector{1, 3});
    one.sweep();
    CHECK(lists_and_opens() == std::vector{1, 97});
    one.sweep();
    CHECK(lists_and_opens() == std::vector{1, 0});
    scene.at.retention = keep_results{};
    process(scene.at).sweep();
    CHECK(lists_and_opens() == std::vector{1, 0});
}

TEST_CASE("what a sweep remembers does not shorten the life of a later result", "[results]") {
    site at{memory_file_system{}, "store", expire_results{life}};
    process one(at);
    process other(at);
    CHECK((!one.create("a") && !one.clean("a") && one.sweep().removed == 0));
    at.clock.advance(life);
    CHECK((other.sweep().removed == 1 && !other.create("a") && !other.clean("a")));
    CHECK(one.sweep().removed == 0);
}

}  // namespace
