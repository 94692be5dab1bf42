// Savepoints, looking inside checkpoints, and removing them, on each back end.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "state/account_job.hpp"
#include "support/catch.hpp"
#include "support/failures.hpp"
#include "support/threads.hpp"

namespace accounts {
namespace {

using namespace std::chrono_literals;
using tidegate::errc;
using tidegate::savepoint_in;

tidegate::job_storage storage_of(job& place, const std::string& directory) {
    return {directory, place.files, place.maker(tidegate::inline_executor{})};
}

/// Each file, with its contents.
std::map<std::string, std::string> contents_of(const job& place, const std::string& directory) {
    std::map<std::string, std::string> all;
    for (const auto& file : place.files.list(directory)) {
        all[file.path] = read_file(place.files, file.path);
    }
    return all;
}

/// The number of rounds that every key's state and timers show.
int rounds_in(const tidegate::checkpoint_reader& saved) {
    std::map<int, int> rounds;
    saved.for_each<int, account<old_payment>>("accounts", [&](const auto& each) {
        const auto payments = static_cast<int>(each.state.value().list.size());
        const bool is_right =
            each.state->total() == 2 * (each.key + 100) * payments &&
            std::ssize(each.timers) == payments &&
            each.timers.back() == tidegate::timer_info{closing_time + payments - 1, long_tag};
        rounds[is_right ? payments / payments_in_a_round(each.key) : -1] += 1;
    });
    REQUIRE(rounds.size() == 1);
    CHECK(rounds.begin()->second == keys);
    return rounds.begin()->first;
}

/// Lets a test act when a file is about to be opened.
struct watched_files : tidegate::memory_file_system {
    [[nodiscard]] auto open(const std::string& path, const std::stop_token& stop) const {
        on_open(path);
        return memory_file_system::open(path, stop);
    }

    std::function<void(const std::string&)> on_open;
};

TEST_CASE("a savepoint takes a job from any back end to any other", "[savepoint]") {
    job place("memory");
    const std::vector<std::string> backends{"memory", "rocksdb", "redis", "scan", "memory"};
    tidegate::job_options options;
    for (std::size_t life = 0; life < backends.size(); ++life) {
        CAPTURE(life);
        place.backend = backends[life];
        place.subtasks = 1 + (life + 1) % 3;
        place.directory = "job " + std::to_string(life);
        options.save_to = savepoint_in("saved");
        if (life + 1 == backends.size()) break;
        place.run_round(options);

        // Nothing but the savepoint is left, and that has moved.
        const std::string moved = "moved " + std::to_string(life);
        for (const auto& [path, bytes] : contents_of(place, "saved")) {
            write_file(place.files, moved + path.substr(5), bytes);
            place.files.remove(path);
        }
        tidegate::remove_checkpoints(storage_of(place, place.directory), {.force = true});
        CHECK(place.server.everything().empty());
        options.start_from = savepoint_in(moved);
    }
    const auto before = contents_of(place, "moved 3");
    place.run_to_end(options);
    CHECK(place.rows.rows() == expected_rows(4));
    CHECK(contents_of(place, "moved 3") == before);
    CHECK(place.run_to_end(options).finished);  // as a supervisor might run it again
}

TEST_CASE("a running job makes a savepoint, and goes on meanwhile", "[savepoint]") {
    job place(GENERATE("memory", "rocksdb", "redis"));
    CAPTURE(place.backend);
    place.add_round();
    place.start();
    place.site.pass(500ms);

    // The back end that reads the checkpoint is held up until retention has passed that by.
    tidegate::manual_executor held;
    place.next_io = held.get_executor();
    tidegate::future<tidegate::checkpoint_id> saved = place.flow->save(savepoint_in("saved"));
    place.site.loop.poll();
    for (int round = 0; round < 2; ++round) {
        place.add_round();
        place.site.pass(2s);
    }
    CHECK(place.rows.rows() == expected_rows(3, false));
    CHECK(saved.is_ready() == (place.backend == "memory"));
    while (!saved.is_ready()) {
        held.poll();
        place.site.loop.poll();
    }
    held.poll();
    const tidegate::checkpoint_reader reader({"saved", place.files});
    const tidegate::checkpoint_id id = std::move(saved).get();
    CHECK(reader.info().id == id);
    CHECK(rounds_in(reader) == 1);

    saved = place.flow->save(savepoint_in("saved"));
    place.stop();
    CHECK(test::code_thrown_by([&] { std::move(saved).get(); }) == errc::already_exists);
    CHECK(test::code_thrown_by([&] { place.flow->save(savepoint_in("late")).get(); }) ==
          errc::closed);
}

TEST_CASE("a job goes back to a checkpoint that another directory has kept", "[savepoint]") {
    job place(GENERATE("memory", "redis"));
    const tidegate::checkpoint_id first = place.run_round().checkpoint;
    place.run_round();
    const auto before = contents_of(place, "first");
    const tidegate::job_options back{.start_from = tidegate::checkpoint_in({"first"}, first)};
    CHECK_THROWS_WITH(place.run_to_end(back), Contains("did not start from 'first'"));

    place.directory = "second";
    CHECK_THROWS_WITH(place.run_to_end({.start_from = tidegate::checkpoint_in({"first"}, 77)}),
                      Contains("has no checkpoint 77; it has 2 1"));
    CHECK_THROWS_WITH(place.run_to_end(back), Contains("has 80 rows") && Contains("only 40"));
    CHECK(contents_of(place, "second").empty());

    place.rows = {};
    place.rows.commit(0, expected_rows(1, false));
    place.run_to_end(back);
    CHECK(place.rows.rows() == expected_rows(2));
    CHECK(contents_of(place, "first") == before);
    CHECK(rounds_in(tidegate::checkpoint_reader(storage_of(place, "first"))) == 2);
}

TEST_CASE("a job goes back to its savepoint once, however often it is started", "[savepoint]") {
    job place("memory");
    place.run_round({.save_to = savepoint_in("saved")});
    place.directory = "second";
    const tidegate::job_options from{.start_from = savepoint_in("saved")};
    place.run_round(from);
    place.run_round(from);

    tidegate::remove_checkpoints({"saved", place.files}, {.force = true});
    place.run_round({.start_from = savepoint_in("saved"), .save_to = savepoint_in("saved")});
    CHECK(place.rows.rows() == expected_rows(4, false));
    CHECK_THROWS_WITH(place.run_to_end(from), Contains("did not start from 'saved'"));
}

TEST_CASE("a mistake with a savepoint is refused before anything is changed", "[savepoint]") {
    job place("memory");
    place.run_round({.save_to = savepoint_in("saved")});
    const auto refused = [&](const tidegate::job_options& options, const std::string& text) {
        const auto before = std::pair(contents_of(place, "saved"), contents_of(place, "first"));
        CHECK_THROWS_WITH(place.run_to_end(options), Contains(text));
        CHECK(std::pair(contents_of(place, "saved"), contents_of(place, "first")) == before);
        CHECK(contents_of(place, "second").empty());
    };
    refused({.save_to = savepoint_in("saved")}, "never replaced");
    refused({.save_to = savepoint_in("./first/")}, "a directory of its own");
    place.directory = "saved";
    refused({}, "is a savepoint");
    place.directory = "second";
    refused({.start_from = savepoint_in("missing")}, "'missing' has no checkpoint or savepoint");
    refused({.settings = {{"a", "b"}}, .start_from = savepoint_in("saved")}, "a different job");
    place.stage = "renamed";
    refused({.start_from = savepoint_in("saved")}, "which this flow lacks");
    place.stage = "accounts";
    place.backend = "no scan";
    refused({.save_to = savepoint_in("other")}, "has scan()");

    place.backend = "memory";
    for (auto [path, bytes] : contents_of(place, "saved")) {
        bytes[bytes.size() / 2] ^= 1;
        write_file(place.files, path, bytes, {.overwrite = true});
        refused({.start_from = savepoint_in("saved")}, path);
        bytes[bytes.size() / 2] ^= 1;
        write_file(place.files, path, bytes, {.overwrite = true});
    }
}

TEST_CASE("a start, a save or a removal that is cut off can be done again", "[savepoint]") {
    bool was_cut_off = true;
    for (int steps = 0; was_cut_off; steps += test::affordable(1, 5)) {
        CAPTURE(steps);
        job place("memory");
        place.input.push(5);
        place.start({.save_to = savepoint_in("saved")});
        place.stop();
        place.input.push(5);
        place.directory = "second";
        bool has_finished = false;
        const auto work = [&] {
            has_finished = has_finished || place
                                               .run_to_end({.retry_checkpoints_for = 0s,
                                                            .start_from = savepoint_in("saved"),
                                                            .save_to = savepoint_in("last")})
                                               .finished;
            tidegate::remove_checkpoints({"second", place.files});
        };
        const test::unread_failures of_cleaning_up;
        place.site.files.set_fault([left = std::make_shared<int>(steps)](auto, const auto&) {
            if ((*left)-- <= 0) throw tidegate::error(errc::io_error, "cut off");
        });
        was_cut_off = tidegate::detail::conformance::failure_of(work) != nullptr;
        place.site.files.set_fault({});
        work();
        REQUIRE(place.rows.rows() == std::vector{210, 420, 420});
        REQUIRE(contents_of(place, "second").empty());
        REQUIRE(tidegate::checkpoint_reader({"last", place.files}).info().is_finished);
    }
}

TEST_CASE("a job that has read nothing makes a savepoint too", "[savepoint]") {
    job place("memory");
    place.start({.save_to = savepoint_in("saved")});
    place.stop();
    place.directory = "second";
    place.run_round({.start_from = savepoint_in("saved")});
    CHECK(place.rows.rows() == expected_rows(1, false));
}

TEST_CASE("a checkpoint shows its keys, state and timers, and stays as it is", "[inspect]") {
    job place(GENERATE("memory", "rocksdb", "redis"));
    CAPTURE(place.backend);
    place.add_round();
    place.start();
    place.site.pass(2s);
    place.add_round();
    place.site.pass(2s);
    const tidegate::job_storage storage = storage_of(place, "first");
    const auto before = std::pair(contents_of(place, "first"), place.server.everything());

    const auto listed = tidegate::list_checkpoints(storage);
    REQUIRE(listed.size() == 2);
    CHECK(listed[0].backend == place.backend);
    CHECK(listed[0].sources.at(0).records == std::uint64_t{2} * keys);
    CHECK(listed[0].sinks.at(0).rows == std::uint64_t{2} * keys);
    CHECK(listed[0].stages.at(0).state_shape == tidegate::shape_of<account<old_payment>>());
    CHECK(rounds_in(tidegate::checkpoint_reader(storage, listed[1].id)) == 1);
    const tidegate::checkpoint_reader newest(storage);
    CHECK(rounds_in(newest) == 2);
    CHECK(newest.sizes().at(0).timers ==
          std::uint64_t{2} * (2 * payments_in_a_round(0) + keys - 2));
    CHECK_THROWS_WITH((newest.for_each<int, int>("accounts", [](const auto&) {})),
                      Contains("stores the state of stage \"accounts\" as {list"));
    CHECK_THROWS_WITH(newest.stage("other"), Contains("it has \"accounts\""));
    CHECK(std::pair(contents_of(place, "first"), place.server.everything()) == before);

    place.input.end();
    place.site.finish();
    CHECK(place.rows.rows() == expected_rows(2));
}

TEST_CASE("a reader follows a job that retires the checkpoint under it", "[inspect]") {
    job place(GENERATE("memory", "rocksdb"));
    std::vector<std::map<std::string, std::string>> stages;
    for (int round = 0; round < 5; ++round) {
        place.run_round();
        if (round % 2 == 0) stages.push_back(contents_of(place, "first"));
    }
    std::size_t shown = 0;
    const auto show_next = [&] {
        for (const auto& file : place.files.list("first")) place.files.remove(file.path);
        for (const auto& [path, bytes] : stages[shown++]) write_file(place.files, path, bytes);
    };
    show_next();
    tidegate::job_storage storage = storage_of(place, "first");
    const auto on_open = [&](const std::string& path) {
        if (!path.starts_with("first/state-") || shown == stages.size()) return;
        show_next();
        throw tidegate::error(errc::not_found, "it has gone");
    };
    storage.files = watched_files{place.site.files, on_open};
    tidegate::make_savepoint(tidegate::checkpoint_in(storage), savepoint_in("saved", place.files));
    CHECK(rounds_in(tidegate::checkpoint_reader({"saved", place.files})) == 5);
}

TEST_CASE("a checkpoint that is retired after the listing is not called damaged", "[inspect]") {
    job place("memory");
    for (int round = 0; round < 2; ++round) place.run_round();
    tidegate::job_storage storage = storage_of(place, "first");
    const auto before = tidegate::list_checkpoints(storage);
    REQUIRE(before.size() > 1);
    const auto retire_oldest = [&](const std::string&) { place.files.remove(before.back().path); };
    storage.files = watched_files{place.site.files, retire_oldest};
    const auto after = tidegate::list_checkpoints(storage);
    CHECK(after.size() == before.size() - 1);
    for (const auto& each : after) CHECK(each.damage.empty());
}

TEST_CASE("a view of Redis gives one checkpoint while later ones come and go", "[inspect]") {
    state_test::redis_rig server;
    state_test::job_rig& writer = server.job;
    std::map<std::string, std::string> expected;
    const auto write_all = [&](int first, int step, const std::optional<std::string>& value) {
        tidegate::state_batch batch;
        for (int key = first; key < 20'000; key += step) {
            batch.push_back(writer.write(std::to_string(key), ""));
            batch.back().value = value;
        }
        writer.wait(writer.subtasks[0].apply(batch));
        return batch;
    };
    for (const auto& each : write_all(0, 2, "old")) expected[each.key] = "old";
    const auto snapshot = [&](tidegate::checkpoint_id id) {
        auto saved = writer.wait(writer.subtasks[0].snapshot(id, writer.where));
        writer.subtasks[0].completed(id, id - 1);
        return saved;
    };
    const tidegate::saved_state saved = snapshot(1);
    const tidegate::any_state_backend view = writer.fresh();
    writer.wait(view.view(1, {0, 8, 8}, {saved}, writer.where));

    const bool keeps_up = GENERATE(true, false);
    std::map<std::string, std::string> seen;
    const auto scan = [&] {
        tidegate::state_page page;
        int id = 1;
        for (int step = 0; step == 0 || !page.next.empty(); ++step) {
            for (int more = keeps_up ? step % 6 / 5 : 3; more > 0 && id < 9; --more) {
                ++id;
                write_all(2 * id, 1500,
                          id % 2 == 0 ? std::optional<std::string>("new") : std::nullopt);
                (void)snapshot(static_cast<tidegate::checkpoint_id>(id));
            }
            write_all(step * 11, 20'000, "newer");
            page = writer.wait(view.scan(page.next));
            for (const auto& each : page.entries) seen[each.key] = each.value.value();
        }
        return id;
    };
    if (keeps_up) {
        CHECK(scan() > 2);  // so checkpoint 1 has gone
        CHECK(seen == expected);
    } else {
        CHECK(test::code_thrown_by(scan) == errc::damaged);
    }
}

TEST_CASE("a back end is read beside its job only if that cannot disturb the job", "[inspect]") {
    job place("scan");
    place.run_round();
    CHECK_THROWS_WITH(tidegate::checkpoint_reader(storage_of(place, "first")),
                      Contains("restore_only_reads()"));
    place.backend = "no scan";
    CHECK_THROWS_WITH(tidegate::checkpoint_reader(storage_of(place, "first")), Contains("scan()"));
}

TEST_CASE("the open windows of a stage can be read", "[inspect]") {
    using windows = tidegate::saved_windows<int>;
    tidegate::detail::open_windows<int> open;
    for (const int start : {20, 0, 10}) open.add(start, start + 1);
    const windows expected{{{0, 1}, {10, 11}, {20, 21}}};
    CHECK(tidegate::decode<windows>(tidegate::encode(open)) == expected);
    CHECK(tidegate::encode(expected) == tidegate::encode(open));
    CHECK(tidegate::shape_of<windows>() == tidegate::shape_of<decltype(open)>());
}

TEST_CASE("one call removes a finished job's checkpoints and keys, and no more", "[litter]") {
    job place("redis");
    place.directory = "first:2";  // whose keys begin as the other job's do
    place.run_round();
    const auto others = place.server.everything();
    place.directory = "first";
    place.rows = {};
    place.run_round();
    write_file(place.files, "first/notes", "mine");
    CHECK_THROWS_WITH(tidegate::remove_checkpoints(storage_of(place, "first")),
                      Contains("has not finished"));
    place.run_to_end();
    CHECK_THROWS_WITH(tidegate::remove_checkpoints({"first", place.files}), Contains("in Redis"));

    for (int again = 0; again < 2; ++again) {
        tidegate::remove_checkpoints(storage_of(place, "first"));
        CHECK(place.server.everything() == others);
        CHECK(contents_of(place, "first").size() == 1);
    }
    place.server.ask({"FLUSHALL"});
    tidegate::remove_checkpoints(storage_of(place, "first:2"), {.force = true});
    CHECK(contents_of(place, "first:2").empty());
}

TEST_CASE("no empty folders pile up in a directory of checkpoints", "[litter]") {
    namespace fs = std::filesystem;
    const tidegate::detail::rocks::work_directory folder("");
    job place("memory");
    place.files = tidegate::local_file_system();
    place.directory = folder.path() + "/tidegate-scratch/job";
    fs::create_directories(place.directory + "/mine");
    const auto empty_folders = [&] {
        return std::ranges::count_if(fs::directory_iterator(place.directory),
                                     [](const auto& each) { return fs::is_empty(each); });
    };
    place.run_round();
    place.run_round();
    fs::create_directory(place.directory + "/state-000000000002");
    place.run_to_end();
    CHECK(empty_folders() == 1);
    tidegate::remove_checkpoints({place.directory});
    CHECK(std::ranges::distance(fs::directory_iterator(place.directory)) == 1);
}

}  // namespace
}  // namespace accounts
