#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include <tidegate/executor/manual_executor.hpp>
#include <tidegate/files/local_file_system.hpp>

#include "checkpoint_store/fixture.hpp"
#include "files/local_directory.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

using test::ids;
using test::manifest;
using test::writer;
using tidegate::errc;

namespace {

/// Calls `act` once, before the step with that number.
void before_step(const tidegate::memory_file_system& files, int step, std::function<void()> act) {
    files.set_fault([left = step, act = std::move(act)](auto, const auto&) mutable {
        if (left-- == 0) act();
    });
}

/// Its first listing misses everything, as one can while a writer replaces the only manifest.
struct blinking_files : tidegate::memory_file_system {
    [[nodiscard]] std::vector<tidegate::file_info> list(const std::string& directory,
                                                        const std::stop_token& stop) const {
        if (std::exchange(*blinks, false)) return {};
        return memory_file_system::list(directory, stop);
    }

    bool* blinks;
};

}  // namespace

TEST_CASE("the store keeps two checkpoints with their files, and nothing else of its own") {
    const tidegate::memory_file_system files;
    tidegate::write_file(files, "job/notes.txt", "not ours");
    tidegate::write_file(files, "job/state-000000000002", "nor this");
    writer first(files);
    CHECK(!first.found.checkpoint);
    CHECK(first.publish(1) == ids{1});
    CHECK(first.publish(2) == ids{1, 2});
    (void)first.prepare(3);  // never published

    writer second(files, "job/");
    CHECK(second.resumed() == 2);
    CHECK(second.publish(3) == ids{2, 3});
    CHECK(test::paths_in(files) == std::set<std::string>{manifest(3), manifest(5), "job/notes.txt",
                                                         "job/state-000000000001/2",
                                                         "job/state-000000000002",
                                                         "job/state-000000000004/3"});
}

TEST_CASE("a file stays while a retained checkpoint names it or one in progress may") {
    const tidegate::memory_file_system files;
    writer job(files, "job", {.retention = tidegate::keep_newest{1}});
    auto shared = job.prepare(1);
    job.store.publish(shared).get();
    (void)job.prepare(9);
    shared.id = 2;
    CHECK(job.store.publish(shared).get() == ids{2});
    CHECK(files.list(job.found.state_directory).size() == 2);
    job.store.sweep().get();
    CHECK(files.list(job.found.state_directory).size() == 1);
    CHECK(writer(files).resumed() == 1);
}

TEST_CASE("a retention policy chooses among all but the newest") {
    const auto odd = [](tidegate::checkpoint_id id, std::size_t) { return id % 2 == 1; };
    writer job(tidegate::memory_file_system{}, "job", {.retention = odd});
    for (const tidegate::checkpoint_id id : ids{1, 2, 3}) job.publish(id);
    CHECK(job.publish(4) == ids{1, 3, 4});
}

TEST_CASE("a checkpoint that is not newer, or lacks a file, is not published") {
    const tidegate::memory_file_system files;
    writer job(files);
    job.publish(2);
    CHECK(test::code_of(job.store.publish({.id = 2})) == errc::invalid_argument);
    const auto incomplete = job.prepare(3);
    files.remove(job.found.state_directory + "/3");
    CHECK_THROWS_WITH(job.store.publish(incomplete).get(), Contains("/3' is missing"));
    CHECK(writer(files).resumed() == 2);
}

TEST_CASE("another job's checkpoint is refused with the setting, and its writer goes on") {
    const tidegate::memory_file_system files;
    writer job(files);
    job.store.publish({.id = 1, .settings = {{"window", "1h"}}}).get();
    tidegate::checkpoint_store other(tidegate::inline_executor{}, files, "job");
    CHECK_THROWS_WITH(other.take_over({{"window", "2h"}}).get(),
                      Contains("its window is '1h', and this job's is '2h'"));
    CHECK(test::code_of(other.take_over()) == errc::incompatible);
    CHECK(test::code_of(other.publish({.id = 2})) == errc::no_state);
    CHECK(job.publish(2) == ids{1, 2});
}

TEST_CASE("a crash at any step leaves the last published checkpoint, or the next, whole") {
    const test::unread_failures failed_clean_ups;
    for (int steps = 0;; ++steps) {
        CAPTURE(steps);
        const tidegate::memory_file_system files;
        int left = steps;
        files.set_fault([&](auto, const auto&) {
            if (left-- <= 0) throw std::runtime_error("crash");
        });
        tidegate::checkpoint_id published = 0;
        const auto outcome = tidegate::result<void>::of([&] {
            for (int run = 0; run < 2; ++run) {
                writer job(files);
                for (int i = 0; i < 3; ++i) published = job.publish(published + 1).back();
            }
        });
        files.set_fault({});

        writer next(files);
        REQUIRE(next.found.damaged.empty());
        REQUIRE(next.resumed() - published <= (outcome.has_value() ? 0U : 1U));
        next.publish(8);
        next.publish(9);
        REQUIRE(files.list("").size() == 4);
        if (left >= 0) break;
    }
}

TEST_CASE("a writer that is overtaken at any step is fenced out and harms nothing") {
    // With three checkpoints, the rival has retired the number that the old writer needs.
    const int rival_checkpoints = GENERATE(0, 3);
    for (int step = 0;; ++step) {
        CAPTURE(rival_checkpoints, step);
        const tidegate::memory_file_system files;
        writer old(files);
        old.publish(1);
        old.publish(2);
        const auto third = old.prepare(3);
        std::optional<writer> rival;
        std::optional<tidegate::checkpoint_manifest> in_progress;
        before_step(files, step, [&] {
            rival.emplace(files);
            for (int i = 0; i < rival_checkpoints; ++i) {
                rival->publish(10U + static_cast<unsigned>(i));
            }
            in_progress = rival->prepare(20);
        });
        const std::error_code outcome = test::code_of(old.store.publish(third));
        files.set_fault({});
        if (!rival) break;

        REQUIRE((outcome == errc::fenced || (!outcome && rival->found.checkpoint->id == 3)));
        REQUIRE(test::code_of(old.store.publish({.id = 4})) == errc::fenced);
        REQUIRE(test::code_of(old.store.sweep()) == errc::fenced);
        REQUIRE(test::code_thrown_by(old.store.writer_check()) == errc::fenced);
        REQUIRE(!test::code_thrown_by(rival->store.writer_check()));
        REQUIRE(rival->store.latest().get().damaged.empty());
        rival->store.publish(*in_progress).get();
        REQUIRE(writer(files).resumed() == 20);
    }
}

TEST_CASE("a new writer resumes from what a live one published at any step of its taking over") {
    for (int step = 0;; ++step) {
        CAPTURE(step);
        const tidegate::memory_file_system files;
        writer live(files);
        tidegate::checkpoint_id published = live.publish(1).back();
        bool acted = false;
        before_step(files, step, [&] {
            acted = true;
            (void)test::code_thrown_by([&] {
                while (published < 5) published = live.publish(published + 1).back();
            });
        });
        const writer next(files);
        files.set_fault({});
        REQUIRE(next.resumed() == published);
        REQUIRE(test::code_of(live.store.publish({.id = 9})) == errc::fenced);
        if (!acted) break;
    }
}

TEST_CASE("a writer goes on after a publication whose answer was lost") {
    const tidegate::memory_file_system files;
    writer job(files);
    files.set_fault([&, committed = false](tidegate::file_step step, const auto&) mutable {
        if (std::exchange(committed, step == tidegate::file_step::commit)) {
            throw std::runtime_error("no answer");
        }
    });
    CHECK_THROWS_WITH(job.store.publish({.id = 1}).get(), "no answer");
    files.set_fault({});
    CHECK(job.publish(2) == ids{1, 2});
}

TEST_CASE("a write that lands late passes for a second try only if it is the same checkpoint") {
    const tidegate::memory_file_system elsewhere;
    writer(elsewhere).store.publish({.id = 1, .sources = {{"log", "17"}}}).get();
    const tidegate::memory_file_system files;
    writer job(files);
    before_step(files, 1,
                [&] { write_file(files, manifest(2), read_file(elsewhere, manifest(2))); });
    const std::string position = GENERATE("17", "18");
    CHECK(test::code_of(job.store.publish({.id = 1, .sources = {{"log", position}}})) ==
          (position == "17" ? std::error_code{} : errc::already_exists));
}

TEST_CASE("what a failed clean-up leaves is counted as retained, or removed by the next") {
    const test::unread_failures failures;
    const tidegate::memory_file_system files;
    bool undecided = true;
    writer job(files, "job", {.retention = [&](tidegate::checkpoint_id, std::size_t) {
                   if (std::exchange(undecided, false)) throw std::runtime_error("no decision");
                   return false;
               }});
    job.publish(1);
    CHECK(job.publish(2) == ids{1, 2});
    files.set_fault([](tidegate::file_step step, const std::string& path) {
        if (step == tidegate::file_step::remove && path.ends_with("/1")) {
            throw std::runtime_error("busy");
        }
    });
    CHECK(job.publish(3) == ids{3});
    files.set_fault({});
    job.publish(4);
    CHECK(files.list("").size() == 2);
    CHECK(failures.texts().size() == 2);
}

TEST_CASE("calls run in their order, and those that wait take no place on the executor") {
    tidegate::manual_executor io;
    tidegate::checkpoint_store store(io.get_executor(), tidegate::memory_file_system{}, "job");
    auto taken = store.take_over();
    auto first = store.publish({.id = 1});
    auto second = store.publish({.id = 2});
    CHECK(io.pending() == 1);
    io.poll();
    const auto found = std::move(taken).get();
    const std::vector kept{std::move(first).get(), std::move(second).get()};
    CHECK_FALSE(found.checkpoint);
    CHECK(kept == std::vector{ids{1}, ids{1, 2}});
}

TEST_CASE("the writer check needs no turn, and passes whatever its own store publishes meanwhile") {
    for (int step = 0; step < 12; ++step) {
        CAPTURE(step);
        const tidegate::memory_file_system files;
        writer job(files);
        const auto check = job.store.writer_check();
        before_step(files, step, check);
        CHECK_NOTHROW(job.store.publish({.id = 1}).get());

        before_step(files, step % 2, [&] {
            for (const tidegate::checkpoint_id id : ids{2, 3, 4}) job.publish(id);
        });
        CHECK_NOTHROW(check());
        files.set_fault({});
        const writer next(files);
        CHECK(test::code_thrown_by(check) == errc::fenced);
    }
}

TEST_CASE("a reader beside a live writer does not take a store for empty") {
    bool blinks = false;
    const blinking_files files{{}, &blinks};
    writer job(files);
    job.store.publish({.id = 1}).get();
    blinks = true;
    CHECK(job.store.latest().get().checkpoint.has_value());
}

TEST_CASE("a store's directory may be spelt in any way, but its files only in the store's") {
    const test::local_directory base;
    const tidegate::local_file_system disk;
    std::filesystem::create_directories(base / "a/b");
    std::filesystem::create_directory_symlink("a/b", base / "link");
    const std::string relative = "./" + std::filesystem::relative(base / "a/b").string();
    tidegate::checkpoint_id id = 0;
    for (const std::string& each : {base / "a//b", base / "a/b/.", relative, base / "link//"}) {
        writer job(disk, each);
        REQUIRE(job.resumed() == id);
        job.publish(++id);
    }
    CHECK(disk.list(base / "a").size() == 4);

    writer job(disk, base / "link");
    auto checkpoint = job.prepare(9);
    const std::string directory = job.found.state_directory;
    for (const std::string& path : {directory + "//9", directory + "/./9", '/' + directory + "//9",
                                    std::filesystem::canonical(directory + "/9").string()}) {
        CAPTURE(path);
        checkpoint.states[0].handles = {tidegate::whole_file{path, 1}};
        CHECK(test::code_of(job.store.publish(checkpoint)) == errc::invalid_argument);
    }
}

TEST_CASE("close lets the calls that were made finish, and cancel ends them") {
    tidegate::manual_executor io;
    tidegate::checkpoint_store store(io.get_executor(), tidegate::memory_file_system{}, "job");
    auto before = store.take_over();
    store.close();
    auto after = store.latest();
    const bool cancel = GENERATE(false, true);
    if (cancel) store.cancel();
    CHECK(!before.is_ready());
    io.poll();
    const std::error_code made = test::code_of(std::move(before));
    const std::error_code refused = test::code_of(std::move(after));
    CHECK(made == (cancel ? errc::cancelled : std::error_code{}));
    CHECK(refused == errc::closed);
    CHECK(test::code_of(store.latest()) == (cancel ? errc::cancelled : errc::closed));
}

TEST_CASE("calls that pile up behind a stalled store are counted, and then refused") {
    tidegate::manual_executor io;
    tidegate::checkpoint_store store(io.get_executor(), tidegate::memory_file_system{}, "job");
    for (std::size_t i = 0; i < tidegate::checkpoint_store::max_pending_calls; ++i) {
        (void)store.latest();
    }
    CHECK(test::code_of(store.latest()) == errc::queue_full);
    CHECK(store.status().pending_calls == tidegate::checkpoint_store::max_pending_calls);
    io.poll();
    CHECK(store.status().pending_calls == 0);
}
