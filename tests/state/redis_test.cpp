#include <atomic>
#include <chrono>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis.hpp>

#include "state/redis_rig.hpp"
#include "state/relay.hpp"
#include "support/threads.hpp"

namespace state_test {
namespace {

TEST_CASE_METHOD(redis_rig, "the Redis back end conforms, and leaves other keys alone", "[redis]") {
    ask({"SET", "key 0", "mine"});
    CHECK(check_state_backend(on_redis(), memory_file_system(), "mem://scratch") == lines{});
    CHECK(ask({"GET", "key 0"}) == lines{"mine"});
    CHECK_THAT(ask({"KEYS", "tidegate:conformance:[^o]*"}),
               UnorderedEquals(lines{"tidegate:conformance:values", "tidegate:conformance:store"}));
    CHECK(ask({"HKEYS", "tidegate:conformance:values"}) == lines{""});
}

TEST_CASE_METHOD(redis_rig, "Redis keeps old values only for the kept checkpoints", "[redis]") {
    job.resume(0, 3);
    for (checkpoint_id id = 1; id <= 6; ++id) {
        job.change(id, id < 5 ? 60 : 1500);
        job.checkpoint(id);
    }
    job.verify();
    CHECK_THAT(ask({"KEYS", "*undo*"}),
               UnorderedEquals(lines{"tidegate:job:undo-5", "tidegate:job:undo-6"}));
    CHECK(ask({"HKEYS", "tidegate:job:seals"}).size() == std::size_t{2} * state_trial::total);
    job.resume(5, 2);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a key that is erased and written again goes back to its old value",
                 "[redis]") {
    job.send({state_trial::write("key", "old")});
    job.checkpoint(1);
    job.send({state_trial::write("key", std::nullopt)});
    job.send({state_trial::write("key", "new"), state_trial::write("other", "new")});
    job.settle();
    job.resume(1, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a Redis scan gives its own groups, whatever bytes name them",
                 "[redis]") {
    constexpr key_group total = 600;
    const std::vector<key_group_range> ranges{
        {0, 45, total}, {45, 94, total}, {94, 200, total}, {200, 300, total}, {300, total, total}};
    std::vector<any_state_backend> subtasks;
    subtasks.reserve(ranges.size());
    for (const key_group_range& groups : ranges) {
        subtasks.push_back(job.fresh());
        job.wait(subtasks.back().restore(0, groups, {}, job.where));
        state_batch writes(groups.size(), {0, true, "", "value"});
        for (key_group i = 0; i < groups.size(); ++i) writes[i].group = groups.first + i;
        job.wait(subtasks.back().apply(writes));
    }
    for (const any_state_backend& each : subtasks) {
        std::set<key_group> seen;
        state_page page;
        do {
            page = job.wait(each.scan(page.next));
            for (const state_access& entry : page.entries) seen.insert(entry.group);
        } while (!page.next.empty());
        REQUIRE(seen.size() == each.groups().size());
        CHECK(*seen.begin() == each.groups().first);
        CHECK(*seen.rbegin() == each.groups().end - 1);
    }
    check_failure(failure_of([&] { return job.wait(subtasks[0].scan("rubbish")); }),
                  errc::invalid_argument, "cursor");
}

TEST_CASE_METHOD(redis_rig, "any run of checkpoints, aborts and restores leaves the right state",
                 "[redis]") {
    std::minstd_rand random(7);
    checkpoint_id id = 0;
    for (int step = 0; step < 120; ++step) {
        const std::string key = "key " + std::to_string(random() % 24);
        job.send({state_trial::read(key)});
        if (step % 2 == 0) job.send({state_trial::read(key), state_trial::write(key, key)});
        job.change(random() % 100, 12);
        const auto choice = random() % 8;
        if (choice < 3) job.checkpoint(++id);
        if (choice == 3) job.snapshot(++id);
        if (choice != 4 && choice != 5) continue;
        job.settle();
        id = job.kept.empty() ? 0 : (choice == 4 ? job.kept.begin() : --job.kept.end())->first;
        job.resume(id, 1 + random() % 4);
        REQUIRE_NOTHROW(job.verify());
    }
    CHECK(id > 20);
}

TEST_CASE_METHOD(redis_rig, "a restore that is cut off at any request can be made again",
                 "[redis]") {
    const checkpoint_id id = GENERATE(0U, 1U);
    int cuts = 0;
    for (bool cut = true; cut; cuts += test::affordable(1, 3)) {
        job.resume(0, 1);
        work();
        const relay between(server.port,
                            [left = cuts](std::string_view) mutable { return left-- > 0; });
        const any_state_backend doomed =
            on_redis(between.door.address())(job.loop.get_executor(), "job");
        const auto saved = id == 0 ? std::vector<saved_state>{} : job.kept[id].saved;
        cut = failure_of([&] {
                  job.wait(doomed.restore(id, {0, 8, 8}, saved, job.where));
              }) != nullptr;
        // The later checkpoint is whole or refused, and never half undone.
        if (!job.failure_of_restoring(2)) {
            job.resume(2, 1);
            job.verify();
        }
        job.resume(id, 2);
        job.verify();
    }
    CHECK(cuts > 8);
}

TEST_CASE_METHOD(redis_rig, "a write that arrives after a newer restore is refused", "[redis]") {
    work();
    std::atomic<bool> armed = false;
    const any_state_backend next = on_redis()(inline_executor{}, "job");
    const relay between(server.port, [&, saved = job.kept[2].saved](std::string_view request) {
        if (request.find("EXEC") != std::string_view::npos && armed.exchange(false)) {
            next.restore(2, {0, 8, 8}, saved, job.where).get();
        }
        return true;
    });
    job.subtasks = {on_redis(between.door.address())(job.loop.get_executor(), "job")};
    job.restore(2);
    armed = true;
    check_failure(job.failure_of_writing(), errc::fenced, "newer writer");
    job.subtasks = {next};
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a fenced writer changes nothing, even by restoring", "[redis]") {
    work();
    const any_state_backend old = job.subtasks[0];
    job.resume(2, 2);
    job.change(4);
    job.settle();
    old.completed(9, 9);
    check_failure(failure_of([&] { return job.wait(old.snapshot(3, job.where)); }), errc::fenced,
                  "job");
    job.where.confirm_writer = [] { throw error(errc::fenced, "the store has a newer writer"); };
    check_failure(job.failure_of_restoring(1), errc::fenced, "the store");
    job.where.confirm_writer = nullptr;
    CHECK_NOTHROW(job.verify());
    job.resume(1, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a fenced back end stays fenced with no store to ask", "[redis]") {
    work();
    const any_state_backend old = job.subtasks[0];
    job.resume(2, 1);
    job.change(4);
    job.settle();
    for (int attempt = 0; attempt < 2; ++attempt) {
        const auto again = [&] {
            job.wait(old.restore(1, {0, 8, 8}, job.kept[1].saved, job.where));
        };
        check_failure(failure_of(again), errc::fenced, "newer writer");
    }
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a log that a sibling removes during a restore is no loss", "[redis]") {
    const bool only_checks = GENERATE(false, true);
    job.resume(0, 2);
    job.change(1);
    job.checkpoint(1);
    job.change(2);
    job.settle();
    job.wait(job.subtasks[1].snapshot(2, job.where));  // killed before subtask 0 had its barrier

    const auto saved = job.kept[1].saved;
    const any_state_backend sibling = on_redis()(inline_executor{}, "job");
    std::atomic<bool> overtaken = false;
    const relay between(server.port, [&](std::string_view request) {
        if (mentions(request, "undo-2") && !overtaken.exchange(true)) {
            sibling.restore(1, {4, 8, 8}, saved, job.where).get();
        }
        return true;
    });
    const any_state_backend slow = on_redis(between.door.address())(inline_executor{}, "job");
    CHECK_NOTHROW((only_checks ? slow.check(1, {0, 4, 8}, saved, job.where)
                               : slow.restore(1, {0, 4, 8}, saved, job.where))
                      .get());
    CHECK(overtaken);
    CHECK(ask({"KEYS", "*undo*"}) == lines{"tidegate:job:undo-1"});

    if (only_checks) slow.restore(1, {0, 4, 8}, saved, job.where).get();
    job.subtasks = {slow, sibling};
    job.model = job.kept[1].contents;
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a check changes nothing, and fails where a restore would", "[redis]") {
    work();
    const lines before = everything();
    CHECK_FALSE(failure_of_checking(0));
    CHECK_FALSE(failure_of_checking(1));
    CHECK(everything() == before);
    CHECK_NOTHROW(job.verify());

    ask({"DEL", "tidegate:job:undo-1"});
    check_failure(failure_of_checking(1), errc::damaged, "undo-1' is gone");
    CHECK_FALSE(failure_of_checking(2));
}

TEST_CASE_METHOD(redis_rig, "a new job refuses a name that holds another job's state", "[redis]") {
    const std::string holds = GENERATE("values", "checkpoints", "checkpoints of release 0.1.0");
    job.change(1);
    job.settle();
    if (holds != "values") work();
    if (holds.ends_with("0.1.0")) ask({"DEL", "tidegate:job:store"});
    const lines before = everything();

    job.where.store_id = GENERATE("", "another store");
    check_failure(failure_of_checking(0), errc::already_exists, "tidegate:job:");
    check_failure(job.try_restore(0, {}), errc::already_exists, "overwrite");
    CHECK(everything() == before);
    CHECK_NOTHROW(job.verify());

    const any_state_backend forced = redis_backend(
        inline_executor{}, {.address = test_server(), .job = "job", .overwrite = true});
    CHECK_NOTHROW(forced.check(0, {0, 8, 8}, {}, job.where).get());
    CHECK(everything() == before);
    forced.restore(0, {0, 8, 8}, {}, job.where).get();
    CHECK(ask({"HKEYS", "tidegate:job:values"}) == lines{""});
    CHECK(ask({"HKEYS", "tidegate:job:seals"}).empty());
}

TEST_CASE_METHOD(redis_rig, "a job that was killed before its first checkpoint starts again",
                 "[redis]") {
    const std::string got_as_far_as = GENERATE("values", "a snapshot", "values of release 0.1.0");
    job.change(1);
    job.settle();
    if (got_as_far_as == "a snapshot") job.snapshot(1);
    if (got_as_far_as.ends_with("0.1.0")) ask({"DEL", "tidegate:job:store"});
    CHECK_FALSE(failure_of_checking(0));
    job.resume(0, 3);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a quicker sibling's checkpoint does not make a new job's name used",
                 "[redis]") {
    ask({"FLUSHALL"});
    job.where.store_id = GENERATE("", "a store");
    const any_state_backend quick = job.fresh();
    job.wait(quick.restore(0, {0, 4, 8}, {}, job.where));
    job.wait(quick.apply({{0, true, "key", "value"}}));
    job.wait(quick.snapshot(1, job.where));
    CHECK_NOTHROW(job.wait(job.fresh().restore(0, {4, 8, 8}, {}, job.where)));
    CHECK(job.wait(quick.apply({{0, false, "key"}}))[0].value == "value");
}

TEST_CASE_METHOD(redis_rig, "a server that has lost any of the state is refused", "[redis]") {
    const std::string lost = GENERATE("everything", "values", "seals", "undo-1", "undo-2");
    work();
    lost == "everything" ? ask({"FLUSHALL"}) : ask({"DEL", "tidegate:job:" + lost});
    if (lost == "everything" || lost == "values") {
        check_failure(job.failure_of_writing(), errc::damaged, "has lost the state of job 'job'");
    }
    check_failure(job.failure_of_restoring(1), errc::damaged, test_server());
    job.resume(0, 1);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a field that only looks like a seal is refused", "[redis]") {
    const std::string field = GENERATE("7", "07:1");
    work();
    ask({"HSET", "tidegate:job:seals", field, "token"});
    check_failure(job.failure_of_restoring(1), errc::damaged, "a field that is no seal");
}

TEST_CASE_METHOD(redis_rig, "a checkpoint of another run, job or kind is refused", "[redis]") {
    work();
    const auto saved = job.kept[2].saved;
    job.resume(0, 1);
    work();
    check_failure(job.try_restore(2, saved), errc::damaged, "does not have checkpoint 2");
    check_failure(job_rig(on_redis(), "other").try_restore(2, saved), errc::incompatible, "'job'");
    check_failure(job_rig(in_memory).try_restore(2, saved), errc::incompatible,
                  "resume with redis");
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "starting empty clears an earlier run with more key groups",
                 "[redis]") {
    work();
    CHECK(job.try_restore(0, {}, 2) == nullptr);
    CHECK_THAT(
        ask({"KEYS", "*"}),
        UnorderedEquals(lines{"tidegate:job:values", "tidegate:job:owners", "tidegate:job:store"}));
    CHECK(ask({"HKEYS", "tidegate:job:values"}) == lines{""});
}

TEST_CASE_METHOD(redis_rig, "an address can give a user, a password and a database", "[redis]") {
    ask({"ACL", "SETUSER", "ann", "on", ">p@ss:%/", "~*", "+@all"});
    const std::string place = "@127.0.0.1:" + std::to_string(server.port);
    const job_rig other(on_redis("redis://ann:p%40ss:%25%2f" + place + "/3"), "other");
    CHECK(ask({"KEYS", "*other*"}).empty());
    const auto failure = failure_of_starting(on_redis("redis://ann:secret" + place));
    check_failure(failure, errc::permission_denied, test_server());
    CHECK_THAT(describe(failure), !Contains("secret"));
}

TEST_CASE("a server that is not there, or is silent, is named", "[redis]") {
    const loopback_socket door;
    check_failure(failure_of_starting(on_redis(door.address())), errc::io_error,
                  door.address() + " cannot be reached: Connection refused");
    door.listen();
    check_failure(failure_of_starting(on_redis(door.address(), 20ms)), errc::timed_out, "20 ms");
}

TEST_CASE("a bad address is refused with the reason, and without its password", "[redis]") {
    const std::pair<const char*, const char*> cases[] = {{"", "start with"},
                                                         {"h:6379", "start with"},
                                                         {"rediss://h", "TLS"},
                                                         {"redis://", "no host"},
                                                         {"redis://:1", "no host"},
                                                         {"redis://h:", "port"},
                                                         {"redis://h:0", "port"},
                                                         {"redis://u:secret@h:65536", "port"},
                                                         {"redis://h:1x", "port"},
                                                         {"redis://::1", "no host"},
                                                         {"redis://[::1", "no ]"},
                                                         {"redis://h/x", "database"},
                                                         {"redis://h\r", "control"},
                                                         {"redis://h?password=secret", "query"},
                                                         {"redis://:secret%4@h", "%25"}};
    for (const auto& [text, why] : cases) {
        const auto make = on_redis(text);
        const auto failure = failure_of([&] { return make(inline_executor{}, "job"); });
        check_failure(failure, errc::invalid_argument, why);
        CHECK_THAT(describe(failure), !Contains("secret"));
    }
    CHECK_THROWS_WITH(on_redis()(inline_executor{}, ""), Contains("job must be"));
    CHECK(redis::address("redis://[::1]:7/").host == "::1");
    CHECK(redis::address("redis://h").port == 6379);
}

TEST_CASE_METHOD(redis_rig, "the layout on the server stays as it was released", "[redis]") {
    const std::string apple = std::string{0, static_cast<char>(key_group_of("apple", 8))} + "apple";
    job.send(golden_writes());
    job.checkpoint(7);
    job.send({state_trial::write("apple", "green")});
    job.settle();
    CHECK(ask({"HMGET", "tidegate:job:values", "", apple}) ==
          lines{golden("redis.mark"), "\x07green"});
    CHECK(ask({"HGET", "tidegate:job:undo-7", apple}) == lines{std::string("\0red", 4)});
    CHECK(ask({"HGETALL", "tidegate:job:store"}) == lines{"id", job.where.store_id});

    const std::string token = "0123456789abcdef";
    for (int group = 0; group < 8; ++group) {
        ask({"HSET", "tidegate:job:seals", "7:" + std::to_string(group), token});
    }
    const saved_state saved{"keyed state", golden("redis.description"), {}};
    const std::string details = encode(redis::snapshot_details{"job", token});
    CHECK(detail::snapshot_part{"redis", 7, {0, 8, 8}, details}.save() == saved);
    check_golden_restores(job, saved);
}

}  // namespace
}  // namespace state_test
