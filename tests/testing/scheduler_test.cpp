#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <tidegate/files/file_contents.hpp>
#include <tidegate/future.hpp>
#include <tidegate/testing.hpp>

#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/scoped_variable.hpp"

namespace {

using namespace std::chrono_literals;
using tidegate::errc;
using tidegate::seeded_scheduler;
using seeded_test = std::function<void(seeded_scheduler&)>;

static_assert(tidegate::timer_executor<tidegate::seeded_pool_executor>);
static_assert(!tidegate::serial_executor<tidegate::seeded_pool_executor>);

/// What `for_each_seed` throws with `seeds` in the environment; empty if it passes.
std::string report_of(const seeded_test& test, const char* seeds = nullptr) {
    const test::scoped_variable chosen("TIDEGATE_SEEDS", seeds);
    try {
        tidegate::for_each_seed(200, test, {.max_steps = 500});
    } catch (const std::exception& failure) {
        return failure.what();
    }
    return "";
}

/// Saves six versions of a value.
void save_versions(seeded_scheduler& scheduler, int at_once) {
    const auto home = scheduler.make_mailbox("home");
    const auto io = scheduler.make_pool("io");
    int version = 0;
    std::function<void()> save_next = [&] {
        if (version == 6) return;
        io.execute([&, text = std::to_string(++version)] {
            tidegate::write_file(scheduler.files(), "value", text, {.overwrite = true});
            home.execute(save_next);
        });
    };
    for (int each = 0; each < at_once; ++each) home.execute(save_next);
    scheduler.run_until_idle();
}

/// The planted bug is to save two at once. It shows only if the first is left behind all the rest.
void check_saving(seeded_scheduler& scheduler, int at_once) {
    save_versions(scheduler, at_once);
    if (tidegate::read_file(scheduler.disk(), "value") == "1") {
        throw std::logic_error("the first version has replaced the last");
    }
}

/// Uses every kind of choice, and gives the digest.
std::uint64_t digest_of(std::uint64_t seed, std::vector<std::string>& trace) {
    const test::unread_failures ignored;
    seeded_scheduler scheduler(seed, {.trace = [&](auto line) { trace.emplace_back(line); }});
    for (int life = 0; life < 5; ++life) {
        scheduler.run_process({.crash = 0.02, .storage = 0.05}, [&] {
            scheduler.make_pool().execute_at(scheduler.clock().now() + 1h, [] {});
            save_versions(scheduler, 1 + life % 2);
        });
    }
    scheduler.note("the end");
    return scheduler.digest();
}

}  // namespace

TEST_CASE("a seed gives the same numbers everywhere", "[testing]") {
    tidegate::seeded_random random(0);
    CHECK(random.next() == 0xe220a8397b1dcdafU);  // as SplitMix64 is published
    CHECK(random.below(1000) == 0x6e789e6aa1b965f4U % 1000);
    CHECK((random.chance(1) && !random.chance(0)));
    CHECK(test::code_thrown_by([&] { return random.below(0); }) == errc::invalid_argument);
}

TEST_CASE("a seed gives the same run everywhere, and another seed does not", "[testing]") {
    std::vector<std::string> first;
    std::vector<std::string> again;
    std::vector<std::string> other;
    const std::uint64_t digest = digest_of(3, first);
    CHECK(digest == 0x5198674731a5723aU);
    CHECK((digest_of(3, again) == digest && again == first));
    CHECK((digest_of(4, other) != digest && other != first));
    CHECK(first.at(0) == "seed 3, step 0, 0 us: start");
}

TEST_CASE("a planted ordering bug is found, and its seed replays it", "[testing]") {
    CHECK(report_of([](seeded_scheduler& scheduler) { check_saving(scheduler, 1); }).empty());

    std::vector<std::uint64_t> tried;
    const seeded_test faulty = [&](seeded_scheduler& scheduler) {
        tried.push_back(scheduler.seed());
        check_saving(scheduler, 2);
    };
    const std::string report = report_of(faulty);
    const std::string seed = std::to_string(tried.back());
    CHECK(tried.size() > 1);
    CHECK_THAT(report, StartsWith("tidegate: seed " + seed + " failed at step ") &&
                           EndsWith("replaced the last; replay it with TIDEGATE_SEEDS=" + seed));
    tried.clear();
    CHECK(report_of(faulty, seed.c_str()) == report);
    CHECK(tried.size() == 1);
}

TEST_CASE("a mailbox keeps its order, and a pool takes every order", "[testing]") {
    std::set<std::string> of_mailbox;
    std::set<std::string> of_pool;
    report_of([&](seeded_scheduler& scheduler) {
        std::string mail;
        std::string pooled;
        const auto home = scheduler.make_mailbox();
        const auto pool = scheduler.make_pool();
        for (const char name : {'a', 'b', 'c'}) {
            home.execute([&, name] { mail += name; });
            pool.execute([&, name] { pooled += name; });
        }
        scheduler.run_until_idle();
        of_mailbox.insert(mail);
        of_pool.insert(pooled);
    });
    CHECK(of_mailbox == std::set<std::string>{"abc"});
    CHECK(of_pool.size() == 6);
}

TEST_CASE("an idle scheduler skips to the next timer, and a busy one may jump", "[testing]") {
    seeded_scheduler exact(1, {.longest_task = {}, .jump_chance = 0});
    auto later = tidegate::sleep_for(exact.make_mailbox(), 24h + 1ns);
    exact.run_until(tidegate::sleep_for(exact.make_pool(), 24h));
    CHECK((exact.clock().now() == tidegate::time_point(24h) && !later.is_ready()));
    exact.run_until(std::move(later));
    CHECK(exact.clock().now() == tidegate::time_point(24h + 1ns));

    seeded_scheduler jumpy(1, {.jump_chance = 1, .longest_jump = tidegate::duration::max()});
    for (int jump = 0; jump < 20; ++jump) save_versions(jumpy, 1);
    CHECK(jumpy.clock().now() > tidegate::time_point(24h));
    CHECK(jumpy.clock().now() < tidegate::time_point::max());
}

TEST_CASE("a run that cannot end is reported, even if the program catches that", "[testing]") {
    const test::unread_failures ignored;
    const seeded_test waits = [](seeded_scheduler& scheduler) {
        scheduler.run_until(tidegate::sleep_for(scheduler.make_pool(), tidegate::duration::max()));
    };
    CHECK_THAT(report_of(waits), Contains("seed 0 failed at step 0") && Contains("deadlock"));
    CHECK(report_of([&](seeded_scheduler& scheduler) { CHECK_THROWS(waits(scheduler)); }) ==
          report_of(waits));

    const seeded_test spins = [](seeded_scheduler& scheduler) {
        const auto home = scheduler.make_mailbox("spinner");
        std::function<void()> again = [&] { home.execute(again); };
        again();
        scheduler.run_until_idle();
    };
    CHECK_THAT(report_of(spins), Contains("step 500") && Contains("'spinner' still has work"));

    const seeded_test blocks = [](seeded_scheduler& scheduler) {
        tidegate::sleep_for(scheduler.make_pool(), 1s).get();
    };
    CHECK_THAT(report_of(blocks), Contains("seed 0 failed") && Contains("get()"));
}

TEST_CASE("a crash ends a process's tasks and lets nothing tidy up", "[testing]") {
    const test::unread_failures unread;
    std::set<std::string> endings;
    const std::string report = report_of([&](seeded_scheduler& scheduler) {
        const auto files = scheduler.files();
        bool outsider_ran = false;
        scheduler.make_pool().execute_at(tidegate::time_point(1h), [&] { outsider_ran = true; });
        const auto held = std::make_shared<int>();
        const bool survived = scheduler.run_process({.crash = 0.1}, [&] {
            const auto io = scheduler.make_pool();
            io.execute_at(tidegate::time_point(2h), [held] {});
            io.execute([&] { tidegate::write_file(files, "a", "whole"); });
            try {
                scheduler.step();
            } catch (...) {
                files.remove("a");
            }
        });
        scheduler.run_until([&] { return outsider_ran; });
        const bool written = !files.list("").empty();
        endings.insert((survived ? "survived " : "crashed ") +
                       (written ? tidegate::read_file(files, "a") : "none"));
        if (held.use_count() != 1) throw std::logic_error("a task has outlived its process");
    });
    CHECK((report.empty() && unread.texts().empty()));
    CHECK(endings == std::set<std::string>{"crashed none", "crashed whole", "survived whole"});
    tidegate::inline_executor::execute([] { throw std::logic_error("heard again"); });
    CHECK(unread.texts().size() == 1);
}

TEST_CASE("a storage fault may come after the change, and never leaves a gap", "[testing]") {
    std::set<std::string> endings;
    report_of([&](seeded_scheduler& scheduler) {
        auto writer = scheduler.files().create("a");
        std::error_code code;
        scheduler.run_process({.storage = 0.3}, [&] {
            const tidegate::const_bytes piece = tidegate::detail::text_as_bytes("whole");
            (void)test::code_thrown_by([&] { writer.write({&piece, 1}); });
            code = test::code_thrown_by([&] { writer.commit(); });
        });
        const bool written = !scheduler.disk().list("").empty();
        endings.insert((code ? "failed " : "done ") +
                       (written ? tidegate::read_file(scheduler.disk(), "a") : "none"));
    });
    CHECK(endings == std::set<std::string>{"done whole", "failed none", "failed whole"});
}

TEST_CASE("a loss of power takes only what was not synced, and faults are counted", "[testing]") {
    std::set<std::size_t> files_left;
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
        seeded_scheduler scheduler(seed);
        const auto write = [&](const std::string& path, bool sync) {
            return [&, path, sync] { write_file(scheduler.files(), path, "1", {.sync = sync}); };
        };
        CHECK(scheduler.run_process({}, write("a/synced", true)));
        CHECK(scheduler.run_process({}, write("b/unsynced", false)));
        CHECK_THROWS(scheduler.run_process({.storage = 1}, write("c/failed", true)));
        CHECK(scheduler.disk().list("").size() == 2);
        CHECK_FALSE(scheduler.run_process({.crash = 1, .power_loss = 1},
                                          [&] { scheduler.files().sync_directory("b"); }));
        CHECK(read_file(scheduler.disk(), "a/synced") == "1");
        files_left.insert(scheduler.disk().list("").size());
        const tidegate::fault_counts met = scheduler.faults();
        CHECK((met.crashes == 1 && met.storage_faults == 1 && met.power_losses == 1));
    }
    CHECK(files_left == std::set<std::size_t>{1, 2});
}

TEST_CASE("what a scheduler handed out may outlive it", "[testing]") {
    std::optional<seeded_scheduler> scheduler(0);
    const auto pool = scheduler->make_pool();
    const auto files = scheduler->files();
    const auto nothing = [] {};
    auto queued = tidegate::async(pool, nothing);
    scheduler.reset();
    const std::error_code dropped = test::code_of(std::move(queued));
    CHECK(dropped == errc::executor_closed);
    CHECK(test::code_of(tidegate::async(pool, nothing)) == errc::executor_closed);
    CHECK(files.list("").empty());
}

TEST_CASE("the environment chooses the seeds, and misuse is refused", "[testing]") {
    std::vector<std::uint64_t> tried;
    const seeded_test note = [&](seeded_scheduler& each) { tried.push_back(each.seed()); };
    report_of(note, "7-9");
    report_of(note, "18446744073709551615");
    for (const char* bad : {"x", "-1", "3-", "9-7", "1-2-3", "1 ", "18446744073709551616"}) {
        CHECK_THAT(report_of(note, bad), Contains("TIDEGATE_SEEDS is '" + std::string(bad)));
    }
    CHECK(tried == std::vector<std::uint64_t>{7, 8, 9, UINT64_MAX});

    seeded_scheduler scheduler(0);
    std::function<void()> misuse = [&] { scheduler.run_process({.crash = 2}, [] {}); };
    CHECK(test::code_thrown_by(misuse) == errc::invalid_argument);
    misuse = [&] { scheduler.run_process({}, [&] { scheduler.run_process({}, [] {}); }); };
    CHECK(test::code_thrown_by(misuse) == errc::protocol_error);
    misuse = [&] {
        scheduler.run_until(tidegate::async(scheduler.make_pool(), [&] { scheduler.step(); }));
    };
    CHECK(test::code_thrown_by(misuse) == errc::would_deadlock);
}
