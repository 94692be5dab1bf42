#include <atomic>
#include <chrono>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <tidegate/adapters/redis.hpp>

#include "state/relay.hpp"
#include "state/rig.hpp"

namespace state_test {
namespace {

using namespace std::chrono_literals;
namespace redis = detail::redis;

std::string test_server() {
    const char* address = std::getenv("TIDEGATE_TEST_REDIS");
    if (address == nullptr) throw std::runtime_error("run this under .scripts/with_redis");
    return address;
}

state_backend_factory on_redis(const std::string& address = test_server(),
                               std::chrono::milliseconds timeout = 10s) {
    return [=](const any_executor& io, const std::string& job) {
        return redis_backend(io, {address, job, timeout});
    };
}

std::exception_ptr failure_of_starting(const state_backend_factory& make) {
    return failure_of([&] { return job_rig(make).kept; });
}

/// A job on an empty server, and a connection for meddling with it.
struct redis_rig {
    /// The strings of the reply.
    lines ask(std::initializer_list<std::string_view> words) {
        const auto replies = link.call(redis::commands().add(words));
        lines texts;
        for (const auto* item : redis::items_of(*replies[0])) {
            texts.emplace_back(redis::text_of(*item));
        }
        return replies[0]->str != nullptr ? lines{std::string(redis::text_of(*replies[0]))} : texts;
    }

    /// Checkpoints 1 and 2, and writes after them.
    void work() {
        for (checkpoint_id id = 1; id <= 2; ++id) {
            job.change(id);
            job.checkpoint(id);
        }
        job.change(3);
        job.settle();
    }

    const redis::address server{test_server()};
    redis::connection link{server, 10s};
    const lines flushed = ask({"FLUSHALL"});
    job_rig job{on_redis()};
};

TEST_CASE_METHOD(redis_rig, "the Redis back end conforms, and leaves other keys alone", "[redis]") {
    ask({"SET", "key 0", "mine"});
    CHECK(check_state_backend(on_redis(), memory_file_system(), "mem://scratch") == lines{});
    CHECK(ask({"GET", "key 0"}) == lines{"mine"});
    CHECK_THAT(ask({"KEYS", "tidegate:conformance:[^o]*"}),
               UnorderedEquals(lines{"tidegate:conformance:values"}));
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
    for (bool cut = true; cut; ++cuts) {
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
    CHECK(ask({"KEYS", "*"}).size() == 2);
    CHECK(ask({"HKEYS", "tidegate:job:values"}) == lines{""});
}

TEST_CASE_METHOD(redis_rig, "a broken connection is an error, and no signal", "[redis]") {
    work();
    ask({"CLIENT", "KILL", "TYPE", "normal"});
    check_failure(job.failure_of_writing(std::string(8U << 20U, 'k')), errc::io_error, "broke off");
    job.restore(2);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(redis_rig, "a server that may evict state, or is full, says so", "[redis]") {
    ask({"CONFIG", "SET", "maxmemory", "1"});
    check_failure(job.failure_of_writing(), errc::io_error, "OOM");
    ask({"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"});
    check_failure(job.try_restore(0, {}), errc::incompatible, "noeviction");
    ask({"CONFIG", "SET", "maxmemory", "0", "maxmemory-policy", "noeviction"});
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
