#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "checkpoint_store/fixture.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"

namespace {

/// A store with checkpoints 1 and 2, whose writer is still there, and a job that starts beside it.
struct recovery_rig {
    recovery_rig() {
        live.publish(1);
        live.publish(2);
    }

    /// Logs its name and the checkpoint's id, and then does `work`.
    tidegate::recovery_plan::step step(const std::string& name,
                                       const std::function<void(const std::string&)>& work = {}) {
        return [this, name, work](const tidegate::recovery_point& from) {
            const auto& file =
                std::get<tidegate::whole_file>(from.checkpoint.value().states[0].handles[0]);
            steps.push_back(name + ' ' + std::to_string(from.checkpoint->id));
            if (work) work(file.path);
            return tidegate::make_ready_future();
        };
    }

    /// A state file holds the last part of its own name.
    std::function<void(const std::string&)> read_state() const {
        return [this](const std::string& path) {
            if (path.ends_with('/' + tidegate::read_file(files, path))) return;
            throw tidegate::error(tidegate::errc::damaged, "'" + path + "' is altered");
        };
    }

    tidegate::recovery_plan plan() {
        return {.verify = step("verify", read_state()),
                .accept = step("accept"),
                .restore = step("restore")};
    }

    void alter(const std::string& path) const {
        tidegate::write_file(files, path, "x", {.overwrite = true});
    }

    tidegate::memory_file_system files;
    test::writer live{files};
    const std::string second_file = live.found.state_directory + "/2";
    tidegate::checkpoint_store store{tidegate::inline_executor{}, files, "job"};
    std::vector<std::string> steps;
};

using step_names = std::vector<std::string>;

/// As an object store that ignores If-None-Match.
struct replacing_files : tidegate::memory_file_system {
    [[nodiscard]] auto create(const std::string& path, tidegate::write_options options) const {
        options.overwrite = true;
        return memory_file_system::create(path, options);
    }
};

}  // namespace

TEST_CASE_METHOD(recovery_rig, "a start that is refused changes nothing, and fences nobody") {
    const auto refuse = [](const std::string&) { throw std::runtime_error("not this job's"); };
    tidegate::recovery_plan refused = plan();
    (GENERATE(false, true) ? refused.verify : refused.accept) = step("refuse", refuse);
    const auto before = test::paths_in(files);
    CHECK_THROWS_WITH(store.recover(refused).get(), "not this job's");
    CHECK(test::paths_in(files) == before);
    CHECK(live.publish(3) == test::ids{2, 3});
    CHECK(test::code_of(store.publish({.id = 9})) == tidegate::errc::no_state);
}

TEST_CASE_METHOD(recovery_rig, "only the restore comes after the take-over") {
    tidegate::recovery_plan watched = plan();
    const auto is_fenced = [&] { return !!test::code_thrown_by(live.store.writer_check()); };
    watched.accept = step("accept", [&](const std::string&) { CHECK(!is_fenced()); });
    watched.restore = step("restore", [&](const std::string&) { CHECK(is_fenced()); });
    CHECK(store.recover(watched).get().store_id == live.found.store_id);
    CHECK(steps == step_names{"verify 2", "accept 2", "restore 2"});
    CHECK(store.status().pending_calls == 0);
}

TEST_CASE_METHOD(recovery_rig,
                 "damage inside a state file is passed over, and its files are kept") {
    alter(second_file);
    tidegate::recovery_plan chosen = plan();
    step_names expected{"verify 2", "verify 1", "accept 1", "restore 1"};
    if (GENERATE(false, true)) {  // a back end that finds the damage only when it restores
        chosen.verify = nullptr;
        chosen.restore = step("restore", read_state());
        expected = {"accept 2", "restore 2", "restore 1", "accept 1"};
    }
    const tidegate::recovery_point from = store.recover(chosen).get();
    CHECK(steps == expected);
    CHECK_THAT(from.damaged.at(0).cause, Contains(second_file + "' is altered"));

    test::writer next(files);
    CHECK((next.resumed() == 1 && next.found.damaged.size() == 1));
    CHECK(next.publish(2) == test::ids{1, 2});
    for (const tidegate::checkpoint_id id : test::ids{3, 4, 5}) {
        CHECK(next.publish(id) == test::ids{id - 1, id});
    }
    const std::string note = "job/damaged-000000000003";
    CHECK_THAT(tidegate::read_file(files, note), Contains(second_file));
    CHECK(files.list("").size() == 7);
    CHECK(test::paths_in(files).contains(second_file));
    CHECK(test::writer(files).found.damaged.empty());

    files.remove(note);
    test::writer(files).publish(6);
    CHECK(files.list("").size() == 4);
}

TEST_CASE_METHOD(recovery_rig, "a manifest that cannot be read keeps every file that it may name") {
    alter(test::manifest(3));
    test::writer next(files);
    for (const tidegate::checkpoint_id id : test::ids{2, 3, 4}) next.publish(id);
    next.store.sweep().get();
    CHECK(test::paths_in(files).contains(test::manifest(3)));
    CHECK(test::paths_in(files).contains(second_file));
    CHECK(files.list(next.found.state_directory).size() == 2);
}

TEST_CASE("a crash at any step of a fall-back keeps the damaged checkpoint's files") {
    const test::unread_failures failed_clean_ups;
    for (int steps = 0;; ++steps) {
        CAPTURE(steps);
        recovery_rig rig;
        rig.alter(rig.second_file);
        int left = steps;
        rig.files.set_fault([&](auto, const auto&) {
            if (left-- <= 0) throw std::runtime_error("crash");
        });
        (void)tidegate::result<void>::of([&] { rig.store.recover(rig.plan()).get(); });
        rig.files.set_fault({});

        REQUIRE(rig.store.recover(rig.plan()).get().checkpoint.value().id == 1);
        for (const tidegate::checkpoint_id id : test::ids{2, 3, 4}) rig.store.publish({id}).get();
        REQUIRE(test::paths_in(rig.files).contains(rig.second_file));
        if (left >= 0) break;
    }
}

TEST_CASE_METHOD(recovery_rig, "with no whole state, a start fails and gives no checkpoint up") {
    alter(second_file);
    alter(live.found.state_directory + "/1");
    tidegate::recovery_plan chosen = plan();
    if (GENERATE(false, true)) std::swap(chosen.verify, chosen.restore);
    CHECK_THROWS_WITH(store.recover(chosen).get(), Contains("is whole") && Contains(second_file));
    CHECK(test::code_of(store.publish({.id = 9})) == tidegate::errc::no_state);

    tidegate::write_file(files, second_file, "2", {.overwrite = true});
    CHECK(store.recover(plan()).get().checkpoint.value().id == 2);
}

TEST_CASE_METHOD(recovery_rig,
                 "what a running job retires during a start is not taken for damage") {
    tidegate::checkpoint_id published = 2;
    tidegate::recovery_plan outrun = plan();
    outrun.verify = step("verify", [&](const std::string& path) {
        (void)test::code_thrown_by([&] {
            for (int i = 0; i < 2; ++i) published = live.publish(published + 1).back();
        });
        read_state()(path);
    });
    const tidegate::recovery_point from = store.recover(outrun).get();
    CHECK((from.checkpoint.value().id == published && from.damaged.empty()));
    CHECK(steps == step_names{"verify 2", "verify 4", "verify 6", "accept 6", "verify 8",
                              "restore 8", "accept 8"});
}

TEST_CASE_METHOD(recovery_rig,
                 "a changed type is refused with both shapes, and a wider one is not") {
    CHECK_NOTHROW(store.recover({.shapes = {{"state", tidegate::shape_of<int>()}}}).get());
    store.publish({.id = 3, .shapes = {{"state", tidegate::shape_of<int>()}}}).get();

    tidegate::checkpoint_store other{tidegate::inline_executor{}, files, "job"};
    CHECK_THROWS_WITH(other.recover({.shapes = {{"state", tidegate::shape_of<unsigned>()}}}).get(),
                      Contains("stores its state as int32, and this job's state is uint32"));
    CHECK_NOTHROW(store.writer_check()());
    CHECK_NOTHROW(other.recover({.shapes = {{"state", tidegate::shape_of<long>()}}}).get());
}

TEST_CASE("a file system on which two writers could both win is refused") {
    CHECK_THROWS_WITH(test::writer(replacing_files{}), Contains("If-None-Match"));
}
