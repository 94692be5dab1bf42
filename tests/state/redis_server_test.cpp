// The Redis back end on servers that are set up badly, are full, close connections or restart.
#include <atomic>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <tidegate/adapters/redis.hpp>

#include "state/redis_rig.hpp"
#include "state/relay.hpp"
#include "support/threads.hpp"

namespace state_test {
namespace {

/// Puts the server's settings back afterwards.
struct server_rig : redis_rig {
    server_rig() = default;
    server_rig(const server_rig&) = delete;
    server_rig& operator=(const server_rig&) = delete;
    ~server_rig() {
        for (const auto& [name, value] : before_) ask({"CONFIG", "SET", name, value});
    }

    void configure(const std::string& name, const std::string& value) {
        before_.try_emplace(name, ask({"CONFIG", "GET", name}).at(1));
        ask({"CONFIG", "SET", name, value});
    }

    /// Goes on from checkpoint 2 at another address.
    void resume_at(const std::string& address) {
        job.subtasks = {on_redis(address)(job.loop.get_executor(), "job")};
        job.restore(2);
    }

private:
    std::map<std::string, std::string> before_;
};

std::string bulk_reply(const std::string& text) { return redis::arguments().add(text).bytes; }

std::string before_redis_7_2(std::string_view request) {
    return mentions(request, "WAITAOF") ? "-ERR unknown command 'WAITAOF'\r\n" : "";
}

TEST_CASE_METHOD(server_rig, "a server that may lose a checkpoint is refused, unless allowed",
                 "[redis]") {
    const auto [name, value, why] = GENERATE(table<std::string, std::string, std::string>(
        {{"appendfsync", "no", "its appendfsync is 'no'"},
         {"appendfsync", "everysec", "its appendfsync is 'everysec'"},
         {"no-appendfsync-on-rewrite", "yes", "'no-appendfsync-on-rewrite no'"},
         {"appendonly", "no", "no append-only file"}}));
    configure(name, value);
    const relay between(server.port, {}, before_redis_7_2);
    const lines before = everything();

    redis_options options{between.door.address(), "other"};
    redis_backend strict(inline_executor{}, options);
    check_failure(failure_of([&] { strict.check(0, {}, {}, job.where).get(); }), errc::incompatible,
                  why);
    check_failure(failure_of([&] { strict.restore(0, {}, {}, job.where).get(); }),
                  errc::incompatible, "allow_volatile");
    CHECK(everything() == before);

    options.allow_volatile = true;
    redis_backend lenient(inline_executor{}, options);
    CHECK_NOTHROW(lenient.restore(0, {}, {}, job.where).get());
    CHECK_NOTHROW(lenient.snapshot(1, job.where).get());
}

TEST_CASE_METHOD(server_rig, "a server that is loading is not taken for a volatile one",
                 "[redis]") {
    const relay between(server.port, {}, [](std::string_view request) {
        const std::string info = "# Persistence\r\nloading:1\r\naof_enabled:0\r\n";
        return mentions(request, "INFO") ? bulk_reply(info) : "";
    });
    check_failure(failure_of_starting(on_redis(between.door.address())), errc::io_error,
                  "is still loading its data");
}

TEST_CASE_METHOD(server_rig, "a snapshot waits for a server that syncs later", "[redis]") {
    work();
    configure("appendfsync", "everysec");
    std::atomic<bool> syncs = true;
    std::atomic<int> waits = 0;
    const relay between(server.port, {}, [&](std::string_view request) -> std::string {
        if (!mentions(request, "WAITAOF")) return "";
        if (mentions(request, "WAITAOF\r\n$1\r\n1\r\n")) ++waits;
        return syncs ? "*2\r\n:1\r\n:0\r\n" : "*2\r\n:0\r\n:0\r\n";
    });
    resume_at(between.door.address());
    job.publish(3, job.snapshot(3, [&] { job.change(4); }));
    CHECK(waits == 1);
    CHECK_NOTHROW(job.verify());

    syncs = false;
    check_failure(failure_of([&] { return job.snapshot(4); }), errc::timed_out, "did not sync");
    job.restore(3);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(server_rig, "a user needs no dangerous command but INFO and CONFIG GET",
                 "[redis]") {
    const relay between(server.port, {}, before_redis_7_2);
    const auto make = on_redis("redis://bob:word@" + between.door.address().substr(8));
    ask({"ACL", "SETUSER", "bob", "reset", "on", ">word", "~tidegate:*", "+@all", "-@dangerous"});
    check_failure(failure_of_starting(make), errc::permission_denied, "'info'");
    ask({"ACL", "SETUSER", "bob", "+info"});
    check_failure(failure_of_starting(make), errc::incompatible, "Allow WAITAOF or CONFIG GET");
    ask({"ACL", "SETUSER", "bob", "+config|get"});
    if (test::affordable(false, true)) return;  // the sanitizers see the suite in redis_test.cpp
    CHECK(check_state_backend(make, memory_file_system(), "mem://scratch") == lines{});
}

TEST_CASE_METHOD(server_rig, "a server that quotes a password back does not reveal it", "[redis]") {
    const std::string refusal =
        GENERATE("-ERR unknown command 'AUTH', with args beginning with: 'secret' \r\n",
                 "-ERR unknown command `AUTH`, with args beginning with: `secr\r\n",
                 "-ERR secret is not the password\r\n");
    const relay between(server.port, {}, [&](std::string_view) -> const auto& { return refusal; });
    const auto failure =
        failure_of_starting(on_redis("redis://:secret@" + between.door.address().substr(8)));
    check_failure(failure, errc::io_error, "refused the credentials in its address: ERR");
    CHECK_THAT(describe(failure), !Contains("secr"));
}

TEST_CASE_METHOD(server_rig, "a server that may evict state is refused", "[redis]") {
    configure("maxmemory-policy", "allkeys-lru");
    CHECK_FALSE(failure_of_checking(0));
    configure("maxmemory", "1gb");
    check_failure(job.try_restore(0, {}), errc::incompatible, "noeviction");
}

TEST_CASE_METHOD(server_rig, "a full server gives the ways out, and loses nothing", "[redis]") {
    work();
    configure("maxmemory", "1");
    for (const auto& failure : {job.failure_of_writing(), failure_of_checking(2),
                                job.failure_of_restoring(2), job.try_restore(0, {})}) {
        check_failure(failure, errc::io_error, "is full (OOM); raise its maxmemory");
        check_failure(failure, errc::io_error, "UNLINK the keys 'tidegate:job:'");
    }
    configure("maxmemory", "0");
    job.restore(2);
    CHECK_NOTHROW(job.verify());
}

TEST_CASE_METHOD(server_rig, "a connection that was closed while idle is made again", "[redis]") {
    work();
    const auto close_idle = [&] { ask({"CLIENT", "KILL", "TYPE", "normal"}); };
    close_idle();
    job.send({state_trial::write(std::string(8U << 20U, 'k'), "too long for one send")});
    job.settle();
    close_idle();
    auto taken = job.snapshot(3);
    close_idle();
    job.publish(3, std::move(taken));
    CHECK_NOTHROW(job.verify());
    CHECK(ask({"KEYS", "*undo-1"}).empty());

    close_idle();
    CHECK_FALSE(job.failure_of_restoring(3));
    check_failure(job.failure_of_writing(), errc::fenced, "newer writer");
}

TEST_CASE_METHOD(server_rig, "a job does not go on with a server that has restarted", "[redis]") {
    work();
    std::atomic<bool> restarted = false;
    const relay between(server.port, {}, [&](std::string_view request) {
        return restarted && mentions(request, "INFO") ? bulk_reply("# Server\r\nrun_id:new\r\n")
                                                      : "";
    });
    resume_at(between.door.address());
    restarted = true;
    ask({"CLIENT", "KILL", "TYPE", "normal"});
    check_failure(job.failure_of_writing(), errc::io_error, "has restarted");
}

TEST_CASE_METHOD(server_rig, "a write that was cut off is not sent again", "[redis]") {
    work();
    std::atomic<bool> armed = false;
    const relay between(server.port, [&](std::string_view request) {
        return !mentions(request, "EXEC") || !armed.exchange(false);
    });
    resume_at(between.door.address());
    armed = true;
    check_failure(job.failure_of_writing(), errc::io_error, "broke off");
    check_failure(job.failure_of_writing(), errc::io_error, "broke off");
    job.restore(2);
    CHECK_NOTHROW(job.verify());
}

}  // namespace
}  // namespace state_test
